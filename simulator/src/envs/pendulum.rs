//! Gymnasium's `Pendulum-v1`: swing a pendulum up with a weak motor, and hold it there.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, PAPER, Scene, towards};
use crate::spec::clipped;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

pub(super) const ID: &str = "Pendulum-v1";

/// A rod of 1 kg and 1 m has a third of a kg m² of inertia about its end.
const INVERSE_INERTIA: f32 = 3.0;
const MAX_TORQUE: f32 = 2.0;
const MAX_SPEED: f64 = 8.0;
const PERIOD: f64 = 0.05;

/// The options that `--env-arg` sets, under Gymnasium's names.
#[derive(Serialize, Deserialize)]
pub(super) struct Options {
    /// Gravity accelerates at this many metres per second squared.
    g: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { g: 10.0 }
    }
}

pub(super) fn make(options: &Options) -> Result<Box<dyn Env>, Error> {
    Ok(TimeLimit::boxed(Pendulum { gravity: options.g, ..Pendulum::default() }, 200))
}

#[derive(Default)]
struct Pendulum {
    gravity: f64,
    /// The angle is measured from upright, and is not wrapped.
    angle: f64,
    sine: f64,
    spin: f64,
}

impl Pendulum {
    fn turn_to(&mut self, angle: f64, observation: &mut [f32]) {
        let (sine, cosine) = libm::sincos(angle);
        self.angle = angle;
        self.sine = sine;
        observation.copy_from_slice(&[cosine, sine, self.spin].map(|value| value as f32));
    }
}

impl Env for Pendulum {
    fn spec(&self) -> Spec {
        let within = |name, unit, bound: f32| Field::continuous(name, unit, -bound, bound);
        let observations = vec![
            within("cos_angle", "", 1.0),
            within("sin_angle", "", 1.0),
            within("angular_velocity", "rad/s", MAX_SPEED as f32),
        ];
        Spec::new(
            ID,
            Duration::from_secs_f64(PERIOD),
            observations,
            vec![within("torque", "N m", MAX_TORQUE)],
        )
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let mut rng = NumpyRng::new(seed);
        let angle = rng.uniform(-PI, PI);
        self.spin = rng.uniform(-1.0, 1.0);
        self.turn_to(angle, observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let [torque] = clipped(action, MAX_TORQUE)?;
        let lean = (self.angle + PI).rem_euclid(TAU) - PI;
        // NumPy keeps the terms of the torque in single precision.
        let cost = lean * lean + 0.1 * (self.spin * self.spin) + f64::from(0.001 * (torque * torque));
        let acceleration = 1.5 * self.gravity * self.sine + f64::from(INVERSE_INERTIA * torque);
        self.spin = (self.spin + acceleration * PERIOD).clamp(-MAX_SPEED, MAX_SPEED);
        self.turn_to(self.angle + self.spin * PERIOD, observation);
        Ok(Step::new(-cost, false, false))
    }

    fn scene(&self) -> Option<Scene> {
        let mut scene = Scene::new([[-1.8, -1.2], [1.8, 1.2]], PAPER);
        scene.link(BLUE, [[0.0; 2], towards([0.0; 2], FRAC_PI_2 + self.angle, 1.0)], 0.16);
        Some(scene)
    }
}
