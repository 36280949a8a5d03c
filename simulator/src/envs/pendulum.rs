//! Gymnasium's `Pendulum-v1`: swing a pendulum up with a weak motor, and hold it there.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arguments::check_positive;
use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, INK, Legend, PAPER, Scene, towards};
use crate::spec::clipped;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

const LEGEND: Legend = Legend {
    goal: "Swing the pendulum up and hold it there, with a motor that is too weak to lift it directly.",
    key: &[(BLUE, "the pendulum"), (INK, "the pivot, where the motor is")],
    if_terminated: "",
    if_truncated: "The episode reached its time limit, as this task always does.",
};

pub(super) const ID: &str = "Pendulum-v1";

const MAX_TORQUE: f32 = 2.0;
const MAX_SPEED: f64 = 8.0;
const PERIOD: f64 = 0.05;

/// The options that `--env-arg` sets, under Gymnasium's names.
#[derive(Serialize, Deserialize, Clone, Copy)]
pub(super) struct Options {
    /// Gravity accelerates at this many metres per second squared.
    g: f64,
    /// The rod has this mass, in kilograms.
    m: f64,
    /// The rod has this length, in metres.
    l: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { g: 10.0, m: 1.0, l: 1.0 }
    }
}

pub(super) fn make(&Options { g, m, l }: &Options) -> Result<Box<dyn Env>, Error> {
    check_positive([("m", m), ("l", l)])?;
    // A rod has an inertia of a third of m l² about its end.
    let inverse_inertia = (3.0 / (m * l * l)) as f32;
    Ok(TimeLimit::boxed(Pendulum { toppling: 1.5 * g / l, inverse_inertia, ..Pendulum::default() }, 200))
}

#[derive(Default)]
struct Pendulum {
    /// Gravity gives the rod this angular acceleration when it is level.
    toppling: f64,
    inverse_inertia: f32,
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
        let acceleration = self.toppling * self.sine + f64::from(self.inverse_inertia * torque);
        self.spin = (self.spin + acceleration * PERIOD).clamp(-MAX_SPEED, MAX_SPEED);
        self.turn_to(self.angle + self.spin * PERIOD, observation);
        Ok(Step::new(-cost, false, false))
    }

    fn scene(&self) -> Option<Scene> {
        let mut scene = Scene::new([[-1.8, -1.2], [1.8, 1.2]], PAPER).explained(LEGEND);
        scene.link(BLUE, [[0.0; 2], towards([0.0; 2], FRAC_PI_2 + self.angle, 1.0)], 0.16);
        Some(scene)
    }
}
