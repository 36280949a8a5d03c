//! Gymnasium's two landers: fire three engines to bring a two-legged craft to rest on a pad.

mod craft;
mod picture;

use std::f32::consts::TAU;
use std::time::Duration;

use super::arguments::check_positive;
use crate::numpy_rng::NumpyRng;
use crate::physics::{Queue, Vec2, World};
use crate::scene::Scene;
use crate::spec::{choice, clipped};
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};
use craft::{Craft, LEG_DROP, Options, PIXEL, Throttle};

pub(super) const ID: &str = "LunarLander-v2";
pub(super) const CONTINUOUS_ID: &str = "LunarLanderContinuous-v2";

const STEPS_PER_SECOND: f64 = 50.0;
const PERIOD: f64 = 1.0 / STEPS_PER_SECOND;
const WIDTH: f64 = 600.0 * PIXEL;
const HEIGHT: f64 = 400.0 * PIXEL;
const PAD_HEIGHT: f64 = HEIGHT / 4.0;
const TERRAIN_POINTS: usize = 11;
const MAX_INITIAL_FORCE: f64 = 1000.0;

/// What each action fires: nothing, the left engine, the main one, the right one.
const THROTTLES: [Throttle; 4] = [
    Throttle { main: 0.0, side: 0.0 },
    Throttle { main: 0.0, side: -1.0 },
    Throttle { main: 1.0, side: 0.0 },
    Throttle { main: 0.0, side: 1.0 },
];

pub(super) fn make(options: &Options, queue: Queue) -> Result<Box<dyn Env>, Error> {
    build(*options, false, queue)
}

pub(super) fn make_continuous(options: &Options, queue: Queue) -> Result<Box<dyn Env>, Error> {
    build(*options, true, queue)
}

fn build(options: Options, is_continuous: bool, queue: Queue) -> Result<Box<dyn Env>, Error> {
    check_positive([("hull_density", options.hull_density)])?;
    Ok(TimeLimit::boxed(LunarLander::new(0, is_continuous, options, queue), 1000))
}

/// Converts a continuous action to throttles. No engine runs below half power.
fn continuous_throttle([main, side]: [f64; 2]) -> Throttle {
    Throttle {
        main: if main > 0.0 { (main + 1.0) / 2.0 } else { 0.0 },
        side: if side.abs() > 0.5 { side } else { 0.0 },
    }
}

struct LunarLander {
    is_continuous: bool,
    rng: NumpyRng,
    terrain: [Vec2; TERRAIN_POINTS],
    craft: Craft,
    throttle: Throttle,
    /// This is the shaping potential of the last state. A step is paid the change in it.
    potential: f64,
    queue: Queue,
    /// Whether `step_async` has done the first half of the next step.
    has_begun: bool,
}

impl LunarLander {
    fn new(seed: u64, is_continuous: bool, options: Options, queue: Queue) -> Self {
        let mut rng = NumpyRng::new(seed);
        let terrain = draw_terrain(&mut rng);
        let [x, y] = [(); 2].map(|()| rng.uniform(-MAX_INITIAL_FORCE, MAX_INITIAL_FORCE));
        let craft = Craft::new(&terrain, [WIDTH / 2.0, HEIGHT], Vec2::rounded(x, y), options);
        Self {
            is_continuous,
            rng,
            terrain,
            craft,
            throttle: THROTTLES[0],
            potential: 0.0,
            queue,
            has_begun: false,
        }
    }

    fn begin_step(&mut self, throttle: Throttle) {
        // Drawn whether or not an engine fires, as Gymnasium does.
        let dispersion = [(); 2].map(|()| self.rng.uniform(-1.0, 1.0) * PIXEL);
        self.throttle = throttle;
        self.craft.fire(throttle, dispersion);
        self.craft.advance(World::begin_step, PERIOD as f32, &self.queue);
        self.has_begun = true;
    }

    fn finish_step(&mut self, observation: &mut [f32]) -> Step {
        self.craft.advance(World::finish_step, PERIOD as f32, &self.queue);
        self.has_begun = false;
        let state = self.state();
        observation.copy_from_slice(&state.map(|value| value as f32));
        let [x, y, vx, vy, angle, _, first_leg, second_leg] = state;
        let distance_from_rest = (x * x + y * y).sqrt() + (vx * vx + vy * vy).sqrt() + angle.abs();
        let potential = 10.0 * (first_leg + second_leg) - 100.0 * distance_from_rest;
        let progress = potential - std::mem::replace(&mut self.potential, potential);

        if self.craft.is_asleep() {
            Step::new(100.0, true, false)
        } else if self.craft.has_crashed() || x.abs() >= 1.0 {
            Step::new(-100.0, true, false)
        } else {
            Step::new(progress - 0.3 * self.throttle.main - 0.03 * self.throttle.side.abs(), false, false)
        }
    }

    fn state(&self) -> [f64; 8] {
        let hull = self.craft.hull();
        let position = hull.origin();
        let velocity = hull.velocity;
        let [first_leg, second_leg] = self.craft.legs_down().map(f64::from);
        [
            (f64::from(position.x) - WIDTH / 2.0) / (WIDTH / 2.0),
            (f64::from(position.y) - (PAD_HEIGHT + LEG_DROP)) / (HEIGHT / 2.0),
            f64::from(velocity.linear.x) * (WIDTH / 2.0) / STEPS_PER_SECOND,
            f64::from(velocity.linear.y) * (HEIGHT / 2.0) / STEPS_PER_SECOND,
            f64::from(hull.pose.angle),
            20.0 * f64::from(velocity.angular) / STEPS_PER_SECOND,
            first_leg,
            second_leg,
        ]
    }
}

/// Draws random hills around a flat pad, and averages each point with its neighbours.
fn draw_terrain(rng: &mut NumpyRng) -> [Vec2; TERRAIN_POINTS] {
    const DRAWS: usize = TERRAIN_POINTS + 1;
    let mut heights = [(); DRAWS].map(|()| rng.uniform(0.0, HEIGHT / 2.0));
    heights[TERRAIN_POINTS / 2 - 2..=TERRAIN_POINTS / 2 + 2].fill(PAD_HEIGHT);
    std::array::from_fn(|i| {
        // The first point's left neighbour wraps around, as Python's index -1 does.
        let sum = heights[(i + DRAWS - 1) % DRAWS] + heights[i] + heights[i + 1];
        Vec2::rounded(WIDTH / (TERRAIN_POINTS - 1) as f64 * i as f64, 0.33 * sum)
    })
}

impl Env for LunarLander {
    fn spec(&self) -> Spec {
        // Gymnasium scales each quantity; a unit here is what the value 1 stands for.
        let within = |name, unit, bound: f32| Field::continuous(name, unit, -bound, bound);
        let observations = vec![
            within("x", "10 m", 2.5),
            within("y", "20/3 m", 2.5),
            within("vx", "5 m/s", 10.0),
            within("vy", "7.5 m/s", 10.0),
            within("angle", "rad", TAU),
            within("angular_velocity", "2.5 rad/s", 10.0),
            Field::continuous("right_leg_contact", "", 0.0, 1.0),
            Field::continuous("left_leg_contact", "", 0.0, 1.0),
        ];
        let period = Duration::from_secs_f64(PERIOD);
        if self.is_continuous {
            let actions = vec![within("main_engine", "", 1.0), within("side_engines", "", 1.0)];
            return Spec::new(CONTINUOUS_ID, period, observations, actions);
        }
        Spec::new(ID, period, observations, vec![Field::discrete("engine", THROTTLES.len() as u32)])
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        *self = Self::new(seed, self.is_continuous, self.craft.options, self.queue.clone());
        self.begin_step(THROTTLES[0]);
        self.finish_step(observation);
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        let throttle = match self.is_continuous {
            true => continuous_throttle(clipped(action, 1.0)?.map(f64::from)),
            false => THROTTLES[choice(action, THROTTLES.len() as u32)? as usize],
        };
        self.begin_step(throttle);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        if !self.has_begun {
            self.step_async(action)?;
        }
        Ok(self.finish_step(observation))
    }

    fn scene(&self) -> Option<Scene> {
        Some(picture::draw(self))
    }
}
