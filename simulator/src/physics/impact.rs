//! When, during a step, a moving body first reaches a stretch of ground.

use super::LINEAR_SLOP;
use super::body::{Body, Frame};
use super::collide::{Segment, face_separation, ground_separation};
use super::math::Vec2;

/// The gap between the outlines that counts as impact: deep enough in the skins to make a contact.
const IMPACT_GAP: f32 = LINEAR_SLOP;
const TOLERANCE: f32 = 0.25 * LINEAR_SLOP;
const MAX_ADVANCES: usize = 50;

/// Returns the share of the body's latest move after which it hits `ground`, if it does.
///
/// This is conservative advancement: each pass moves the body as far as it certainly can go.
pub(super) fn time_of_impact(body: &Body, ground: Segment) -> Option<f32> {
    let travel = body.pose.centre - body.previous.centre;
    let swing = (body.pose.angle - body.previous.angle).abs() * body.reach;
    let mut time = 0.0;
    for _ in 0..MAX_ADVANCES {
        // A body that starts the move overlapping is left to the position correction.
        let apart = shortest_gap(body, body.previous.towards(body.pose, time).frame(), ground)?;
        let gap = apart.length();
        if gap < IMPACT_GAP + TOLERANCE {
            // As in Box2D, a move that merely ends at the impact gap is left to the next step.
            let ends_there = |end: Vec2| (end.length() - IMPACT_GAP).abs() < TOLERANCE;
            let arrives = time > 0.0 && shortest_gap(body, body.pose.frame(), ground).is_some_and(ends_there);
            return (!arrives).then_some(time);
        }
        let fastest_approach = swing - travel.dot(apart) / gap;
        if fastest_approach * (1.0 - time) <= gap - IMPACT_GAP {
            return None;
        }
        time += (gap - IMPACT_GAP) / fastest_approach;
    }
    None
}

/// Returns the shortest vector from the ground to the body, unless they overlap.
fn shortest_gap(body: &Body, frame: Frame, ground: Segment) -> Option<Vec2> {
    if ground_separation(body, frame, ground).0 <= 0.0 && face_separation(body, frame, ground).0 <= 0.0 {
        return None;
    }
    let candidates = body.shape.faces().flat_map(|face| {
        let face = face.map(|vertex| frame.place(vertex));
        [offset_from(ground, face[0]), -offset_from(face, ground[0]), -offset_from(face, ground[1])]
    });
    candidates.min_by(|a, b| a.dot(*a).total_cmp(&b.dot(*b)))
}

/// Returns the vector to `point` from the nearest point of a segment.
fn offset_from([start, end]: Segment, point: Vec2) -> Vec2 {
    let along = end - start;
    let share = ((point - start).dot(along) / along.dot(along)).clamp(0.0, 1.0);
    point - (start + along * share)
}
