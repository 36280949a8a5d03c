//! The lander's machinery: a hull, two sprung legs and three engines.

use serde::{Deserialize, Serialize};

use crate::physics::{Body, Hinge, HingeSpec, Listener, Polygon, Queue, Touch, Vec2, World};

/// Gymnasium states the craft's dimensions in pixels. This is one, in metres.
pub(super) const PIXEL: f64 = 1.0 / 30.0;
pub(super) const LEG_DROP: f64 = 18.0 * PIXEL;
const LEG_SPREAD: f64 = 20.0 * PIXEL;

const HULL_OUTLINE: [[f64; 2]; 6] =
    [[17.0, -10.0], [17.0, 0.0], [14.0, 17.0], [-14.0, 17.0], [-17.0, 0.0], [-17.0, -10.0]];
const LEG_OUTLINE: [[f64; 2]; 4] = [[-2.0, -8.0], [2.0, -8.0], [2.0, 8.0], [-2.0, 8.0]];

const GROUND_FRICTION: f32 = 0.1;

/// The options that `--env-arg` sets.
#[derive(Serialize, Deserialize, Clone, Copy)]
pub(in crate::envs) struct Options {
    /// Gravity is negative, as Gymnasium has it, in metres per second squared.
    gravity: f64,
    /// The main engine's kick is in proportion to this.
    main_engine_power: f64,
    /// A side engine's kick is in proportion to this.
    side_engine_power: f64,
    /// The hull has this many kilograms in a square metre.
    pub(super) hull_density: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { gravity: -10.0, main_engine_power: 13.0, side_engine_power: 0.6, hull_density: 5.0 }
    }
}

/// The hull's place among the bodies. The legs follow it.
const HULL: usize = 0;

#[derive(Clone, Copy)]
pub(super) struct Throttle {
    /// The main engine's throttle is from 0 to 1.
    pub main: f64,
    /// The side throttle is from -1 to 1, and its sign picks the engine.
    pub side: f64,
}

pub(super) struct Craft {
    pub options: Options,
    world: World,
    crashed: bool,
    legs_down: [bool; 2],
}

impl Craft {
    /// Builds a craft at `[x, y]`, whose first step is pushed by `force`.
    pub(super) fn new(terrain: &[Vec2], [x, y]: [f64; 2], force: Vec2, options: Options) -> Self {
        let mut hull =
            Body::new(outline(&HULL_OUTLINE), options.hull_density as f32, 0.1, Vec2::rounded(x, y), 0.0);
        hull.force = force;
        let mut bodies = vec![hull];
        let mut hinges = [(-1.0, [0.4, 0.9]), (1.0, [-0.9, -0.4])].map(|(side, limits)| {
            let origin = Vec2::rounded(x - side * LEG_SPREAD, y);
            bodies.push(Body::new(outline(&LEG_OUTLINE), 1.0, 0.2, origin, (side * 0.05) as f32));
            let spec = HingeSpec {
                bodies: [HULL, bodies.len() - 1],
                anchors: [Vec2::ZERO, Vec2::rounded(side * LEG_SPREAD, LEG_DROP)],
                limits,
                motor_speed: (0.3 * side) as f32,
                motor_torque: 40.0,
            };
            Hinge::new(spec, &bodies)
        });
        // Box2D solves the newest joint first, and the first step's large correction shows it.
        hinges.reverse();
        let world = World::new(Vec2::rounded(0.0, options.gravity), terrain, GROUND_FRICTION, bodies, hinges);
        Self { options, world, crashed: false, legs_down: [false; 2] }
    }

    /// Kicks the hull with each running engine. `dispersion` moves the point and the line of thrust.
    pub(super) fn fire(&mut self, throttle: Throttle, dispersion: [f64; 2]) {
        if throttle.main == 0.0 && throttle.side == 0.0 {
            return;
        }
        let hull = &mut self.world.bodies[HULL];
        let (sin, cos) = libm::sincos(f64::from(hull.pose.angle));
        let origin = hull.origin();
        let mut kick = |down: f64, across: f64, mount: [f64; 2], power: f64| {
            let nozzle = [sin * down - cos * across, -cos * down - sin * across];
            let point = Vec2::rounded(
                f64::from(origin.x) + nozzle[0] + mount[0],
                f64::from(origin.y) + nozzle[1] + mount[1],
            );
            hull.kick(Vec2::rounded(-nozzle[0] * power, -nozzle[1] * power), point);
        };
        if throttle.main > 0.0 {
            let down = 4.0 * PIXEL + 2.0 * dispersion[0];
            kick(down, dispersion[1], [0.0; 2], self.options.main_engine_power * throttle.main);
        }
        if throttle.side != 0.0 {
            let across = 3.0 * dispersion[1] + throttle.side.signum() * 12.0 * PIXEL;
            // 17 against 14 is Gymnasium's own asymmetry, and so part of the task.
            let mount = [-sin * 17.0 * PIXEL, cos * 14.0 * PIXEL];
            kick(dispersion[0], across, mount, self.options.side_engine_power * throttle.side.abs());
        }
    }

    /// Runs one half of the world's step, which is [`World::begin_step`] or [`World::finish_step`].
    pub(super) fn advance(
        &mut self,
        half: fn(&mut World, f32, &Queue, &mut Listener),
        seconds: f32,
        queue: &Queue,
    ) {
        // As in Gymnasium, a leg that leaves one stretch of ground reads as lifted even if it still
        // touches the next.
        half(&mut self.world, seconds, queue, &mut |body, touch| match body {
            HULL => self.crashed |= touch == Touch::Began,
            leg => self.legs_down[leg - 1] = touch == Touch::Began,
        });
    }

    pub(super) fn hull(&self) -> &Body {
        &self.world.bodies[HULL]
    }

    /// Returns the hull, and then the legs.
    pub(super) fn bodies(&self) -> &[Body] {
        &self.world.bodies
    }

    pub(super) fn legs_down(&self) -> [bool; 2] {
        self.legs_down
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.crashed
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.world.is_asleep()
    }
}

fn outline(pixels: &[[f64; 2]]) -> Polygon {
    Polygon::new(pixels.iter().map(|[x, y]| Vec2::rounded(x * PIXEL, y * PIXEL)).collect())
}
