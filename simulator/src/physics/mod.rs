//! Jointed convex bodies over fixed ground, in two dimensions.
//!
//! Gymnasium's lander is defined by what Box2D 2.3 makes of it, soft spots included, so this follows
//! the same method with the same tolerances: sequential impulses with warm starting, a separate
//! position correction, and sub-steps at the time of impact. Bodies collide with the ground only.

mod body;
mod collide;
mod contact;
mod hinge;
mod impact;
mod lanewise;
mod leap;
mod math;
mod polygon;
mod velocities;
mod world;

pub(crate) use body::Body;
pub(crate) use hinge::{Hinge, HingeSpec};
pub(crate) use math::Vec2;
pub(crate) use polygon::Polygon;
pub(crate) use velocities::Queue;
pub(crate) use world::{Listener, Touch, World};

/// Each hinge joins the first body to another, so there is one more body.
const HINGES: usize = 2;
/// The overlap that is left uncorrected so that resting contacts do not flicker, in metres.
const LINEAR_SLOP: f32 = 0.005;
const ANGULAR_SLOP: f32 = 2f32.to_radians();
/// Two shapes touch when their outlines are this near: each wears a skin of half of it.
const SKIN: f32 = 4.0 * LINEAR_SLOP;
