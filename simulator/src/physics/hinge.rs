//! A pin joint with a motor and two stops.

use super::body::{Body, Motion, Velocity};
use super::lanewise::lanewise;
use super::math::{Rotation, Symmetric, Vec2};
use super::{ANGULAR_SLOP, LINEAR_SLOP};
use crate::real::Number;

const MAX_ANGLE_CORRECTION: f32 = 8f32.to_radians();

/// The impulses of the motor, of the stop, and of the pin along x and y.
pub(super) type Impulses<T = f32> = [T; 4];

pub(crate) struct HingeSpec {
    pub bodies: [usize; 2],
    /// The pin, seen from the origin of each body's outline.
    pub anchors: [Vec2; 2],
    /// The stops, measured from the angle at which the bodies were joined.
    pub limits: [f32; 2],
    pub motor_speed: f32,
    pub motor_torque: f32,
}

pub(crate) struct Hinge {
    spec: HingeSpec,
    joined_angle: f32,
    pub(super) solver: HingeSolver,
}

/// The part of a hinge that a velocity pass works on. Only its three impulses change during a step.
#[derive(Clone, Copy, Default)]
pub(super) struct HingeSolver<T = f32> {
    // The impulses of the last step are the first guess for the next.
    pin_impulse: Vec2<T>,
    stop_impulse: T,
    motor_impulse: T,
    motor_speed: T,
    strongest_motor_impulse: T,
    /// The inertia against turning one body on the other, each about its own centre.
    axial_mass: T,
    /// The direction in which a stop pushes: 1 at the lower, -1 at the upper, 0 between them.
    stop: T,
    arms: [Vec2<T>; 2],
    pin_mass: Symmetric<T>,
    /// The pin impulse that undoes the slip caused by a unit angular impulse, negated.
    coupling: Vec2<T>,
    /// The inertia against turning one body on the other while the pin holds.
    pinned_mass: T,
}
lanewise!(HingeSolver: pin_impulse, stop_impulse, motor_impulse, motor_speed, strongest_motor_impulse, axial_mass, stop,
    arms, pin_mass, coupling, pinned_mass);

impl<T: Number> HingeSolver<T> {
    /// Makes one pass over the motor, the stop and the pin, and returns the impulses that it added.
    #[inline(always)]
    pub(super) fn solve(&mut self, a: &mut Motion<T>, b: &mut Motion<T>) -> Impulses<T> {
        let Self { arms, pin_mass, coupling, stop, strongest_motor_impulse: most, .. } = *self;
        let zero = stop.splat(0.0);

        let lag = self.motor_speed - (b.velocity.angular - a.velocity.angular);
        let motor_total = (self.motor_impulse + self.axial_mass * lag).at_least(-most).at_most(most);
        let motor = motor_total - std::mem::replace(&mut self.motor_impulse, motor_total);
        a.velocity.angular = a.velocity.angular - motor * a.inverse_inertia;
        b.velocity.angular = b.velocity.angular + motor * b.inverse_inertia;

        let slip = b.velocity.at(arms[1]) - a.velocity.at(arms[0]);
        let mut twist = zero;
        if zero.any_below(stop.abs()) {
            let turning = b.velocity.angular - a.velocity.angular;
            twist = zero.if_below(stop.abs(), self.pinned_mass * (coupling.dot(slip) - turning), zero);
            // A stop can only push.
            twist = ((self.stop_impulse + twist) * stop).if_below(zero, -self.stop_impulse, twist);
        }
        let pin = -(pin_mass.apply(slip) + coupling * twist);
        self.pin_impulse += pin;
        self.stop_impulse = self.stop_impulse + twist;
        let [on_a, on_b] = self.moments(pin, twist);
        a.push(-pin, on_a);
        b.push(pin, on_b);
        [motor, twist, pin.x, pin.y]
    }

    /// Returns the angular impulse on each body.
    #[inline(always)]
    fn moments(&self, pin: Vec2<T>, twist: T) -> [T; 2] {
        [-(self.arms[0].cross(pin) + twist), self.arms[1].cross(pin) + twist]
    }
}

impl Hinge {
    pub(crate) fn new(spec: HingeSpec, bodies: &[Body]) -> Self {
        let [a, b] = spec.bodies.map(|index| &bodies[index]);
        let axial_mass = 1.0 / (a.inverse_inertia + b.inverse_inertia);
        let solver = HingeSolver { axial_mass, motor_speed: spec.motor_speed, ..HingeSolver::default() };
        Self { spec, joined_angle: b.pose.angle - a.pose.angle, solver }
    }

    pub(super) fn bodies(&self) -> [usize; 2] {
        self.spec.bodies
    }

    /// Readies a step, and repeats the impulses of the last one.
    pub(super) fn warm_start(&mut self, bodies: &mut [Body], seconds: f32) {
        let [a, b] = self.pair(bodies);
        let arms = self.arms(a, b);
        let pin_mass = pin_compliance(a, b, arms).inverse();
        let slip_per_twist = arms[0].left() * a.inverse_inertia + arms[1].left() * b.inverse_inertia;
        let coupling = pin_mass.apply(slip_per_twist);
        self.solver = HingeSolver {
            arms,
            pin_mass,
            coupling,
            pinned_mass: 1.0 / (a.inverse_inertia + b.inverse_inertia - slip_per_twist.dot(coupling)),
            strongest_motor_impulse: seconds * self.spec.motor_torque,
            ..self.solver
        };

        let angle = self.angle(a, b);
        let [lower, upper] = self.spec.limits;
        let stop = f32::from(angle <= lower) - f32::from(angle >= upper);
        if stop != self.solver.stop {
            self.solver.stop = stop;
            self.solver.stop_impulse = 0.0;
        }
        self.apply(a, b, self.solver.pin_impulse, self.solver.motor_impulse + self.solver.stop_impulse);
    }

    /// Returns how a change in the bodies' velocities changes a pass, while [`Self::stays_linear`].
    #[inline(always)]
    pub(super) fn linear_pass(&self, bodies: &[Body], changes: &mut [Velocity]) -> Impulses {
        let HingeSolver { arms, pin_mass, coupling, pinned_mass, .. } = self.solver;
        let [a, b] = self.spec.bodies;
        let turning = |changes: &[Velocity]| changes[b].angular - changes[a].angular;
        let motor = -self.solver.axial_mass * turning(changes);
        changes[a].angular -= motor * bodies[a].inverse_inertia;
        changes[b].angular += motor * bodies[b].inverse_inertia;

        let slip = changes[b].at(arms[1]) - changes[a].at(arms[0]);
        let is_stopped = self.solver.stop_impulse != 0.0;
        let twist = if is_stopped { pinned_mass * (coupling.dot(slip) - turning(changes)) } else { 0.0 };
        let pin = -(pin_mass.apply(slip) + coupling * twist);
        self.push(bodies, changes, [0.0, twist, pin.x, pin.y]);
        [motor, twist, pin.x, pin.y]
    }

    /// Adds what the impulses would do to the bodies' velocities to `changes`.
    #[inline(always)]
    pub(super) fn push(&self, bodies: &[Body], changes: &mut [Velocity], [motor, twist, x, y]: Impulses) {
        let pin = Vec2 { x, y };
        for ((index, arm), sign) in self.spec.bodies.into_iter().zip(self.solver.arms).zip([-1.0, 1.0]) {
            changes[index].linear += pin * (sign * bodies[index].inverse_mass);
            changes[index].angular +=
                (arm.cross(pin) + motor + twist) * (sign * bodies[index].inverse_inertia);
        }
    }

    /// Returns whether, from now until these impulses are added, the motor has torque to spare and a stop that
    /// is reached keeps pushing.
    pub(super) fn stays_linear(&self, [motor, twist, ..]: Impulses) -> bool {
        let most = self.solver.motor_impulse.abs().max((self.solver.motor_impulse + motor).abs());
        most < self.solver.strongest_motor_impulse
            && (self.solver.stop == 0.0
                || (self.solver.stop_impulse + twist) * self.solver.stop_impulse > 0.0)
    }

    pub(super) fn add(&mut self, bodies: &mut [Body], [motor, twist, x, y]: Impulses) {
        let [a, b] = self.pair(bodies);
        self.solver.motor_impulse += motor;
        self.solver.stop_impulse += twist;
        self.solver.pin_impulse += Vec2 { x, y };
        self.apply(a, b, Vec2 { x, y }, motor + twist);
    }

    /// Makes one pass of position correction, and returns whether the joint was already within tolerance.
    pub(super) fn solve_position(&self, bodies: &mut [Body]) -> bool {
        let [a, b] = self.pair(bodies);
        let mut overshoot = 0.0;
        if self.solver.stop != 0.0 {
            let limit = self.spec.limits[usize::from(self.solver.stop < 0.0)];
            overshoot = (limit - self.angle(a, b)) * self.solver.stop;
            let correction = (overshoot - ANGULAR_SLOP).clamp(0.0, MAX_ANGLE_CORRECTION);
            let twist = self.solver.axial_mass * correction * self.solver.stop;
            a.shift(Vec2::ZERO, -twist);
            b.shift(Vec2::ZERO, twist);
        }

        let arms = self.arms(a, b);
        let gap = b.pose.centre + arms[1] - a.pose.centre - arms[0];
        let impulse = -pin_compliance(a, b, arms).inverse().apply(gap);
        a.shift(-impulse, -arms[0].cross(impulse));
        b.shift(impulse, arms[1].cross(impulse));
        gap.length() <= LINEAR_SLOP && overshoot <= ANGULAR_SLOP
    }

    fn pair<'b>(&self, bodies: &'b mut [Body]) -> [&'b mut Body; 2] {
        bodies.get_disjoint_mut(self.spec.bodies).expect("a hinge joins two different bodies")
    }

    fn angle(&self, a: &Body, b: &Body) -> f32 {
        b.pose.angle - a.pose.angle - self.joined_angle
    }

    fn arms(&self, a: &Body, b: &Body) -> [Vec2; 2] {
        let arm = |body: &Body, anchor: Vec2| Rotation::new(body.pose.angle).apply(anchor - body.centroid);
        [arm(a, self.spec.anchors[0]), arm(b, self.spec.anchors[1])]
    }

    fn apply(&self, a: &mut Body, b: &mut Body, pin: Vec2, twist: f32) {
        let [on_a, on_b] = self.solver.moments(pin, twist);
        a.push(-pin, on_a);
        b.push(pin, on_b);
    }
}

/// Returns the slip at the pin that a unit impulse there causes.
fn pin_compliance(a: &Body, b: &Body, [arm_a, arm_b]: [Vec2; 2]) -> Symmetric {
    let mass = a.inverse_mass + b.inverse_mass;
    let spin_a = a.inverse_inertia;
    let spin_b = b.inverse_inertia;
    Symmetric {
        xx: mass + spin_a * arm_a.y * arm_a.y + spin_b * arm_b.y * arm_b.y,
        xy: -spin_a * arm_a.x * arm_a.y - spin_b * arm_b.x * arm_b.y,
        yy: mass + spin_a * arm_a.x * arm_a.x + spin_b * arm_b.x * arm_b.x,
    }
}
