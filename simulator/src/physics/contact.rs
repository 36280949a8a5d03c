//! The impulses that keep a touching body out of the ground, and its friction there.

use super::body::{Body, Motion};
use super::collide::Manifold;
use super::lanewise::lanewise;
use super::math::{Symmetric, Vec2};
use super::{LINEAR_SLOP, SKIN};
use crate::real::Number;

const MAX_POSITION_CORRECTION: f32 = 0.2;
/// Past this condition number two points say the same thing, and one of them is dropped.
const WORST_CONDITION: f32 = 1000.0;

#[derive(Clone, Copy)]
pub(super) struct Contact {
    pub body: usize,
    pub segment: usize,
    manifold: Manifold,
    pub solver: ContactSolver,
}

/// The part of a contact that a velocity pass works on. Only its points' impulses change during a step.
#[derive(Clone, Copy, Default)]
pub(super) struct ContactSolver<T = f32> {
    friction: T,
    points: [Point<T>; 2],
    /// This is 1 if the second point counts too, and otherwise 0.
    is_pair: T,
    normal: Vec2<T>,
    pair_compliance: Symmetric<T>,
    pair_mass: Symmetric<T>,
}
lanewise!(ContactSolver: friction, points, is_pair, normal, pair_compliance, pair_mass);

#[derive(Clone, Copy, Default)]
pub(super) struct Point<T> {
    normal_impulse: T,
    friction_impulse: T,
    arm: Vec2<T>,
    normal_mass: T,
    friction_mass: T,
}
lanewise!(Point: normal_impulse, friction_impulse, arm, normal_mass, friction_mass);

impl Contact {
    pub(super) fn new(body: usize, segment: usize, manifold: Manifold, friction: f32) -> Self {
        Self { body, segment, manifold, solver: ContactSolver { friction, ..ContactSolver::default() } }
    }

    /// Takes a new manifold. Points that persist keep their impulses.
    pub(super) fn renew(&mut self, manifold: Manifold) {
        let old = *self;
        *self = Self::new(old.body, old.segment, manifold, old.solver.friction);
        for index in 0..manifold.count {
            if let Some(same) =
                (0..old.manifold.count).find(|&i| old.manifold.feature(i) == manifold.feature(index))
            {
                self.solver.points[index] = old.solver.points[same];
            }
        }
    }

    /// Returns a copy of the contact that has forgotten its earlier impulses.
    pub(super) fn cold(&self) -> Self {
        Self::new(self.body, self.segment, self.manifold, self.solver.friction)
    }

    /// Readies a step, and repeats the impulses of the last one.
    pub(super) fn warm_start(&mut self, body: &mut Body) {
        let frame = body.pose.frame();
        let solver = &mut self.solver;
        let mut active_points = self.manifold.count;
        for (index, point) in solver.points[..active_points].iter_mut().enumerate() {
            let placed = self.manifold.place(index, frame);
            solver.normal = placed.normal;
            point.arm = placed.midpoint - frame.centre;
            point.normal_mass = 1.0 / body.compliance(point.arm, placed.normal);
            point.friction_mass = 1.0 / body.compliance(point.arm, placed.normal.left());
        }
        if active_points == 2 {
            let [first, second] = solver.points.map(|point| point.arm);
            let levers = first.cross(solver.normal) * second.cross(solver.normal);
            let compliance = Symmetric {
                xx: body.compliance(first, solver.normal),
                xy: body.inverse_mass + body.inverse_inertia * levers,
                yy: body.compliance(second, solver.normal),
            };
            if compliance.xx * compliance.xx < WORST_CONDITION * compliance.determinant() {
                solver.pair_compliance = compliance;
                solver.pair_mass = compliance.inverse();
            } else {
                active_points = 1;
            }
        }
        solver.is_pair = f32::from(active_points == 2);
        for point in &solver.points[..active_points] {
            let impulse =
                solver.normal * point.normal_impulse + solver.normal.left() * point.friction_impulse;
            body.push(impulse, point.arm.cross(impulse));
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

impl<T: Number> ContactSolver<T> {
    /// Makes one pass over friction and support, and returns the size of the impulses that it added.
    #[inline(always)]
    pub(super) fn solve(&mut self, body: &mut Motion<T>) -> T {
        let zero = self.is_pair.splat(0.0);
        let has_pair = zero.any_below(self.is_pair);
        let tangent = self.normal.left();
        let [first, second] = &mut self.points;

        let total = first.grip(self.friction, tangent, body);
        let mut added = settle(body, first.arm, tangent, &mut first.friction_impulse, total);
        if has_pair {
            let total = zero.if_below(
                self.is_pair,
                second.grip(self.friction, tangent, body),
                second.friction_impulse,
            );
            added = added + settle(body, second.arm, tangent, &mut second.friction_impulse, total);
        }

        let alone =
            (first.normal_impulse - first.normal_mass * first.speed(self.normal, body)).at_least(zero);
        if !has_pair {
            return added + settle(body, first.arm, self.normal, &mut first.normal_impulse, alone);
        }
        let unpaired = Vec2 { x: alone, y: second.normal_impulse };
        let support = choose(zero, self.is_pair, self.support_of_pair(body), unpaired);
        let [first, second] = &mut self.points;
        added = added + settle(body, first.arm, self.normal, &mut first.normal_impulse, support.x);
        added + settle(body, second.arm, self.normal, &mut second.normal_impulse, support.y)
    }

    /// Returns the total normal impulses under which neither point sinks and neither is pulled.
    ///
    /// They are solved together, or a flat foot would rock. Each point either bears load or lifts.
    #[inline(always)]
    fn support_of_pair(&self, body: &Motion<T>) -> Vec2<T> {
        let [first, second] = &self.points;
        let zero = self.is_pair.splat(0.0);
        let held = Vec2 { x: first.normal_impulse, y: second.normal_impulse };
        let rising = Vec2 { x: first.speed(self.normal, body), y: second.speed(self.normal, body) };
        let unsupported = rising - self.pair_compliance.apply(held);
        let both = -self.pair_mass.apply(unsupported);
        let first_alone = -first.normal_mass * unsupported.x;
        let second_alone = -second.normal_mass * unsupported.y;
        let coupling = self.pair_compliance.xy;
        // A case holds if neither of its two numbers is negative, and the last that holds wins.
        let cases = [
            ([unsupported.x, unsupported.y], Vec2 { x: zero, y: zero }),
            ([second_alone, coupling * second_alone + unsupported.x], Vec2 { x: zero, y: second_alone }),
            ([first_alone, coupling * first_alone + unsupported.y], Vec2 { x: first_alone, y: zero }),
            ([both.x, both.y], both),
        ];
        let mut support = held;
        for ([one, other], impulses) in cases {
            support = choose(one.at_most(other), zero, support, impulses);
        }
        support
    }
}

impl<T: Number> Point<T> {
    #[inline(always)]
    fn speed(&self, direction: Vec2<T>, body: &Motion<T>) -> T {
        body.velocity.at(self.arm).dot(direction)
    }

    /// Returns the total friction impulse that stops the point from sliding, as far as its load allows.
    #[inline(always)]
    fn grip(&self, friction: T, tangent: Vec2<T>, body: &Motion<T>) -> T {
        let most = friction * self.normal_impulse;
        (self.friction_impulse - self.friction_mass * self.speed(tangent, body)).at_least(-most).at_most(most)
    }
}

/// Brings an impulse that is `held` to its new `total`, and returns the size of the change.
#[inline(always)]
fn settle<T: Number>(body: &mut Motion<T>, arm: Vec2<T>, direction: Vec2<T>, held: &mut T, total: T) -> T {
    let change = total - std::mem::replace(held, total);
    body.push(direction * change, arm.cross(direction) * change);
    change.abs()
}

#[inline(always)]
fn choose<T: Number>(value: T, limit: T, below: Vec2<T>, otherwise: Vec2<T>) -> Vec2<T> {
    Vec2 { x: value.if_below(limit, below.x, otherwise.x), y: value.if_below(limit, below.y, otherwise.y) }
}
