//! Gymnasium's two mountain cars: rock a car that is too weak to climb, until it reaches the top.

use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, GREY, INK, Legend, ORANGE, PAPER, Point, Scene, towards};
use crate::spec::{choice, clipped};
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

const LEGEND: Legend = Legend {
    goal: "Reach the flag. The engine is too weak to climb the hill directly, so the car must rock back and forth.",
    key: &[(BLUE, "the car"), (ORANGE, "the flag")],
    if_terminated: "The car reached the flag.",
    if_truncated: "The time ran out before the car reached the flag.",
};

pub(super) const ID: &str = "MountainCar-v0";
pub(super) const CONTINUOUS_ID: &str = "MountainCarContinuous-v0";

const LEFT_END: f64 = -1.2;
const RIGHT_END: f64 = 0.6;
const TOP_SPEED: f64 = 0.07;

/// The options of the car with three choices, under Gymnasium's names. Both are speeds that are gained in one step.
#[derive(Serialize, Deserialize)]
pub(super) struct Options {
    gravity: f64,
    force: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { gravity: 0.0025, force: 0.001 }
    }
}

/// The same for the continuous car.
#[derive(Serialize, Deserialize)]
pub(super) struct ContinuousOptions {
    gravity: f64,
    power: f64,
}

impl Default for ContinuousOptions {
    fn default() -> Self {
        Self { gravity: 0.0025, power: 0.0015 }
    }
}

pub(super) fn make(&Options { gravity, force }: &Options) -> Result<Box<dyn Env>, Error> {
    Ok(TimeLimit::boxed(MountainCar { gravity, power: force, ..MountainCar::default() }, 200))
}

pub(super) fn make_continuous(
    &ContinuousOptions { gravity, power }: &ContinuousOptions,
) -> Result<Box<dyn Env>, Error> {
    Ok(TimeLimit::boxed(MountainCar { gravity, power, is_continuous: true, ..MountainCar::default() }, 999))
}

#[derive(Default)]
struct MountainCar {
    gravity: f64,
    power: f64,
    is_continuous: bool,
    position: f64,
    velocity: f64,
}

impl MountainCar {
    fn goal(&self) -> f64 {
        if self.is_continuous { 0.45 } else { 0.5 }
    }

    /// Returns whether the car is at the goal.
    fn drive(&mut self, push: f64, observation: &mut [f32]) -> bool {
        // Gymnasium keeps the continuous car in single precision.
        let is_single = self.is_continuous;
        let round = |value: f64| if is_single { f64::from(value as f32) } else { value };
        let pull = round(self.gravity * libm::cos(round(3.0 * self.position)));
        self.velocity = round((self.velocity + round(push - pull)).clamp(-TOP_SPEED, TOP_SPEED));
        let position = (self.position + self.velocity).clamp(LEFT_END, RIGHT_END);
        if position == LEFT_END {
            self.velocity = self.velocity.max(0.0);
        }
        self.position = round(position);
        observation.copy_from_slice(&[self.position as f32, self.velocity as f32]);
        self.position >= round(self.goal()) && self.velocity >= 0.0
    }
}

fn road(x: f64) -> Point {
    [x, 0.45 * libm::sin(3.0 * x)]
}

impl Env for MountainCar {
    fn spec(&self) -> Spec {
        let observations = vec![
            Field::continuous("position", "m", LEFT_END as f32, RIGHT_END as f32),
            Field::continuous("velocity", "m/step", -TOP_SPEED as f32, TOP_SPEED as f32),
        ];
        let (id, action) = match self.is_continuous {
            true => (CONTINUOUS_ID, Field::continuous("force", "", -1.0, 1.0)),
            false => (ID, Field::discrete("push", 3)),
        };
        Spec::new(id, Duration::ZERO, observations, vec![action])
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.position = NumpyRng::new(seed).uniform(-0.6, -0.4);
        self.velocity = 0.0;
        observation.copy_from_slice(&[self.position as f32, 0.0]);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        if !self.is_continuous {
            let push = self.power * (f64::from(choice(action, 3)?) - 1.0);
            return Ok(Step::new(-1.0, self.drive(push, observation), false));
        }
        let [force] = clipped(action, 1.0)?;
        let has_arrived = self.drive(f64::from(self.power as f32 * force), observation);
        // Fuel is charged for what was asked, before the clip.
        let asked = f64::from(action[0]);
        Ok(Step::new(100.0 * f64::from(has_arrived) - 0.1 * (asked * asked), has_arrived, false))
    }

    fn scene(&self) -> Option<Scene> {
        let [low, high] = [[LEFT_END - 0.1, -0.55], [RIGHT_END + 0.1, 0.7]];
        let mut scene = Scene::new([low, high], PAPER).explained(LEGEND);
        let surface = (0..=100).map(|percent| road(low[0] + (high[0] - low[0]) * f64::from(percent) / 100.0));
        scene.polygon(GREY, surface.chain([[high[0], low[1]], low]));
        scene.flag(INK, road(self.goal()), 0.16);

        let wheels = [-1.0, 1.0].map(|side| {
            let slope = |x: f64| libm::atan(1.35 * libm::cos(3.0 * x));
            let x = self.position + side * 0.04 * libm::cos(slope(self.position));
            move |height| towards(road(x), slope(x) + FRAC_PI_2, height)
        });
        scene.bar(BLUE, wheels.map(|above| above(0.05)), 0.05);
        wheels.into_iter().for_each(|above| scene.disc(INK, above(0.02), 0.02));
        Some(scene)
    }
}
