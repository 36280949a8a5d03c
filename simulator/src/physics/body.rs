//! A rigid body, with its pose and its velocity.

use std::f32::consts::FRAC_PI_2;

use super::lanewise::lanewise;
use super::math::{Rotation, Vec2};
use super::polygon::Polygon;
use crate::real::Number;

const MAX_MOVE_PER_STEP: f32 = 2.0;
const MAX_TURN_PER_STEP: f32 = FRAC_PI_2;

/// Where a body's centre of mass is, and how it is turned.
#[derive(Clone, Copy)]
pub(crate) struct Pose {
    pub centre: Vec2,
    pub angle: f32,
}

impl Pose {
    pub(super) fn towards(self, end: Self, fraction: f32) -> Self {
        Self {
            centre: self.centre + (end.centre - self.centre) * fraction,
            angle: self.angle + (end.angle - self.angle) * fraction,
        }
    }

    pub(super) fn frame(self) -> Frame {
        Frame { centre: self.centre, rotation: Rotation::new(self.angle) }
    }
}

/// A pose made ready to place points.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub centre: Vec2,
    pub rotation: Rotation,
}

impl Frame {
    pub(super) fn place(self, local: Vec2) -> Vec2 {
        self.centre + self.rotation.apply(local)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Velocity<T = f32> {
    pub linear: Vec2<T>,
    pub angular: T,
}
lanewise!(Velocity: linear, angular);

impl<T: Number> Velocity<T> {
    /// Returns the velocity of the point that lies `arm` from the centre of mass.
    #[inline(always)]
    pub(super) fn at(self, arm: Vec2<T>) -> Vec2<T> {
        self.linear + arm.left() * self.angular
    }
}

/// The part of a body that an impulse works on.
#[derive(Clone, Copy, Default)]
pub(super) struct Motion<T = f32> {
    pub velocity: Velocity<T>,
    pub inverse_mass: T,
    pub inverse_inertia: T,
}
lanewise!(Motion: velocity, inverse_mass, inverse_inertia);

impl<T: Number> Motion<T> {
    #[inline(always)]
    pub(super) fn push(&mut self, impulse: Vec2<T>, angular_impulse: T) {
        self.velocity.linear += impulse * self.inverse_mass;
        self.velocity.angular = self.velocity.angular + angular_impulse * self.inverse_inertia;
    }
}

pub(crate) struct Body {
    pub pose: Pose,
    pub velocity: Velocity,
    /// This force acts through the centre of mass, during the next step only.
    pub force: Vec2,
    /// The shape is centred on the centre of mass.
    pub(super) shape: Polygon,
    /// The centre of mass, seen from the origin of the outline.
    pub(super) centroid: Vec2,
    /// The distance from the centre of mass to the furthest vertex.
    pub(super) reach: f32,
    pub(super) friction: f32,
    pub(super) inverse_mass: f32,
    pub(super) inverse_inertia: f32,
    /// The pose before the latest move.
    pub(super) previous: Pose,
}

impl Body {
    pub(crate) fn outline(&self) -> impl Iterator<Item = Vec2> {
        let frame = self.pose.frame();
        self.shape.vertices.iter().map(move |&vertex| frame.place(vertex))
    }

    pub(crate) fn new(mut shape: Polygon, density: f32, friction: f32, origin: Vec2, angle: f32) -> Self {
        let moments = shape.moments();
        shape.vertices.iter_mut().for_each(|vertex| *vertex += -moments.centroid);
        let pose = Pose { centre: origin + Rotation::new(angle).apply(moments.centroid), angle };
        Self {
            pose,
            velocity: Velocity::default(),
            force: Vec2::ZERO,
            centroid: moments.centroid,
            reach: shape.vertices.iter().map(|vertex| vertex.length()).fold(0.0, f32::max),
            shape,
            friction,
            inverse_mass: 1.0 / (density * moments.area),
            inverse_inertia: 1.0 / (density * moments.inertia),
            previous: pose,
        }
    }

    /// Returns where the origin of the outline is now.
    pub(crate) fn origin(&self) -> Vec2 {
        self.pose.frame().place(-self.centroid)
    }

    /// Applies an impulse at a point of the world.
    pub(crate) fn kick(&mut self, impulse: Vec2, point: Vec2) {
        self.push(impulse, (point - self.pose.centre).cross(impulse));
    }

    pub(super) fn motion(&self) -> Motion {
        Motion {
            velocity: self.velocity,
            inverse_mass: self.inverse_mass,
            inverse_inertia: self.inverse_inertia,
        }
    }

    pub(super) fn push(&mut self, impulse: Vec2, angular_impulse: f32) {
        let mut motion = self.motion();
        motion.push(impulse, angular_impulse);
        self.velocity = motion.velocity;
    }

    /// Moves the body as [`Self::push`] would speed it up, to correct a position without adding energy.
    pub(super) fn shift(&mut self, impulse: Vec2, angular_impulse: f32) {
        self.pose.centre += impulse * self.inverse_mass;
        self.pose.angle += angular_impulse * self.inverse_inertia;
    }

    /// Returns how fast a unit impulse along `direction` at `arm` makes that point move that way.
    pub(super) fn compliance(&self, arm: Vec2, direction: Vec2) -> f32 {
        let lever = arm.cross(direction);
        self.inverse_mass + self.inverse_inertia * lever * lever
    }

    pub(super) fn drift(&mut self, seconds: f32) {
        let Velocity { linear, angular } = &mut self.velocity;
        *linear = *linear * (MAX_MOVE_PER_STEP / (linear.length() * seconds)).min(1.0);
        *angular *= (MAX_TURN_PER_STEP / (angular.abs() * seconds)).min(1.0);
        self.previous = self.pose;
        self.pose.centre += *linear * seconds;
        self.pose.angle += *angular * seconds;
    }
}
