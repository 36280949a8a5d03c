//! The impulses that keep a touching body out of the ground, and its friction there.

use super::body::Body;
use super::collide::Manifold;
use super::math::{Symmetric, Vec2};
use super::{LINEAR_SLOP, SKIN};

const MAX_POSITION_CORRECTION: f32 = 0.2;
/// Past this condition number two points say the same thing, and one of them is dropped.
const WORST_CONDITION: f32 = 1000.0;

#[derive(Clone, Copy)]
pub(super) struct Contact {
    pub body: usize,
    pub segment: usize,
    manifold: Manifold,
    friction: f32,
    points: [Point; 2],
    // Fixed while one step's velocities are solved.
    active_points: usize,
    normal: Vec2,
    pair_compliance: Symmetric,
    pair_mass: Symmetric,
}

#[derive(Clone, Copy, Default)]
struct Point {
    normal_impulse: f32,
    friction_impulse: f32,
    arm: Vec2,
    normal_mass: f32,
    friction_mass: f32,
}

impl Contact {
    pub(super) fn new(body: usize, segment: usize, manifold: Manifold, friction: f32) -> Self {
        Self {
            body,
            segment,
            manifold,
            friction,
            points: Default::default(),
            active_points: 0,
            normal: Vec2::ZERO,
            pair_compliance: Symmetric::default(),
            pair_mass: Symmetric::default(),
        }
    }

    /// Takes a new manifold. Points that persist keep their impulses.
    pub(super) fn renew(&mut self, manifold: Manifold) {
        let old = *self;
        *self = Self::new(old.body, old.segment, manifold, old.friction);
        for index in 0..manifold.count {
            if let Some(same) =
                (0..old.manifold.count).find(|&i| old.manifold.feature(i) == manifold.feature(index))
            {
                self.points[index] = old.points[same];
            }
        }
    }

    /// Returns a copy of the contact that has forgotten its earlier impulses.
    pub(super) fn cold(&self) -> Self {
        Self::new(self.body, self.segment, self.manifold, self.friction)
    }

    /// Readies a step, and repeats the impulses of the last one.
    pub(super) fn warm_start(&mut self, body: &mut Body) {
        let frame = body.pose.frame();
        self.active_points = self.manifold.count;
        for (index, point) in self.points[..self.active_points].iter_mut().enumerate() {
            let placed = self.manifold.place(index, frame);
            self.normal = placed.normal;
            point.arm = placed.midpoint - frame.centre;
            point.normal_mass = 1.0 / body.compliance(point.arm, placed.normal);
            point.friction_mass = 1.0 / body.compliance(point.arm, placed.normal.left());
        }
        if self.active_points == 2 {
            let [first, second] = self.points.map(|point| point.arm);
            let levers = first.cross(self.normal) * second.cross(self.normal);
            let compliance = Symmetric {
                xx: body.compliance(first, self.normal),
                xy: body.inverse_mass + body.inverse_inertia * levers,
                yy: body.compliance(second, self.normal),
            };
            if compliance.xx * compliance.xx < WORST_CONDITION * compliance.determinant() {
                self.pair_compliance = compliance;
                self.pair_mass = compliance.inverse();
            } else {
                self.active_points = 1;
            }
        }
        for point in &self.points[..self.active_points] {
            let impulse = self.normal * point.normal_impulse + self.normal.left() * point.friction_impulse;
            body.push(impulse, point.arm.cross(impulse));
        }
    }

    /// Makes one pass over friction and support, and returns the size of the impulses that it added.
    pub(super) fn solve_velocity(&mut self, body: &mut Body) -> f32 {
        let mut added = 0.0;
        let mut settle = |body: &mut Body, arm: Vec2, direction: Vec2, held: &mut f32, total: f32| {
            let change = total - std::mem::replace(held, total);
            body.push(direction * change, arm.cross(direction) * change);
            added += change.abs();
        };

        let tangent = self.normal.left();
        for point in &mut self.points[..self.active_points] {
            let grip = self.friction * point.normal_impulse;
            let wanted =
                point.friction_impulse - point.friction_mass * body.velocity.at(point.arm).dot(tangent);
            settle(body, point.arm, tangent, &mut point.friction_impulse, wanted.max(-grip).min(grip));
        }
        let support = self.support(body);
        for (point, total) in self.points[..self.active_points].iter_mut().zip(support) {
            settle(body, point.arm, self.normal, &mut point.normal_impulse, total);
        }
        added
    }

    /// Returns the total normal impulses under which no point sinks and none is pulled.
    fn support(&self, body: &Body) -> [f32; 2] {
        let [first, second] = &self.points;
        let rising = |point: &Point| body.velocity.at(point.arm).dot(self.normal);
        if self.active_points == 1 {
            return [(first.normal_impulse - first.normal_mass * rising(first)).max(0.0), 0.0];
        }

        // Solved together, or a flat foot would rock. Each point either bears load or lifts.
        let held = Vec2 { x: first.normal_impulse, y: second.normal_impulse };
        let unsupported = Vec2 { x: rising(first), y: rising(second) } - self.pair_compliance.apply(held);
        let both = -self.pair_mass.apply(unsupported);
        let first_alone = -first.normal_mass * unsupported.x;
        let second_alone = -second.normal_mass * unsupported.y;
        if both.x >= 0.0 && both.y >= 0.0 {
            [both.x, both.y]
        } else if first_alone >= 0.0 && self.pair_compliance.xy * first_alone + unsupported.y >= 0.0 {
            [first_alone, 0.0]
        } else if second_alone >= 0.0 && self.pair_compliance.xy * second_alone + unsupported.x >= 0.0 {
            [0.0, second_alone]
        } else if unsupported.x >= 0.0 && unsupported.y >= 0.0 {
            [0.0, 0.0]
        } else {
            [held.x, held.y]
        }
    }

    /// Lifts the body by the share `rate` of its overlap. Returns the deepest overlap before that.
    pub(super) fn solve_position(&self, body: &mut Body, rate: f32) -> f32 {
        let mut deepest = 0f32;
        for index in 0..self.manifold.count {
            let placed = self.manifold.place(index, body.pose.frame());
            let overlap = SKIN - placed.gap;
            deepest = deepest.max(overlap);
            let arm = placed.point - body.pose.centre;
            let lift = (rate * (overlap - LINEAR_SLOP)).clamp(0.0, MAX_POSITION_CORRECTION);
            let impulse = placed.normal * (lift / body.compliance(arm, placed.normal));
            body.shift(impulse, arm.cross(impulse));
        }
        deepest
    }
}
