//! Gymnasium's `CartPole-v1`: push a cart left or right to keep a pole upright on it.

use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arguments::check_positive;
use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, GREY, Legend, ORANGE, PAPER, Scene, towards};
use crate::spec::choice;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

const LEGEND: Legend = Legend {
    goal: "Keep the pole upright by pushing the cart left or right.",
    key: &[(BLUE, "the cart"), (ORANGE, "the pole"), (GREY, "the track")],
    if_terminated: "The pole fell, or the cart left the track.",
    if_truncated: "The pole stayed up until the time limit.",
};

pub(super) const ID: &str = "CartPole-v1";
/// This variant hides the velocities. It has the name that the Stable-Baselines3 Zoo gives it.
pub(super) const BLIND_ID: &str = "CartPoleNoVel-v1";

const PERIOD: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN: f64 = 12f64.to_radians();

/// The options that `--env-arg` sets, under Gymnasium's names.
#[derive(Serialize, Deserialize, Clone, Copy)]
pub(super) struct Options {
    /// Gravity accelerates at this many metres per second squared.
    gravity: f64,
    /// The cart has this mass, in kilograms.
    masscart: f64,
    /// The pole has this mass.
    masspole: f64,
    /// The pole is twice this long, in metres.
    length: f64,
    /// A push has this many newtons.
    force_mag: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { gravity: 9.8, masscart: 1.0, masspole: 0.1, length: 0.5, force_mag: 10.0 }
    }
}

pub(super) fn make(options: &Options) -> Result<Box<dyn Env>, Error> {
    build(*options, false)
}

pub(super) fn make_blind(options: &Options) -> Result<Box<dyn Env>, Error> {
    build(*options, true)
}

fn build(options: Options, hides_velocities: bool) -> Result<Box<dyn Env>, Error> {
    check_positive([
        ("masscart", options.masscart),
        ("masspole", options.masspole),
        ("length", options.length),
    ])?;
    Ok(TimeLimit::boxed(CartPole { options, state: [0.0; 4], hides_velocities }, 500))
}

struct CartPole {
    options: Options,
    /// The state is the position, the velocity, the angle and the angular velocity.
    state: [f64; 4],
    hides_velocities: bool,
}

impl CartPole {
    fn shown<T>(&self, all: [T; 4]) -> impl Iterator<Item = T> + use<T> {
        all.into_iter().step_by(1 + usize::from(self.hides_velocities))
    }

    fn observe(&self, observation: &mut [f32]) {
        observation.iter_mut().zip(self.shown(self.state)).for_each(|(field, value)| *field = value as f32);
    }
}

impl Env for CartPole {
    fn spec(&self) -> Spec {
        let within = |name, unit, bound: f64| Field::continuous(name, unit, -bound as f32, bound as f32);
        let fields = [
            within("position", "m", 2.0 * TRACK_END),
            within("velocity", "m/s", f64::INFINITY),
            within("angle", "rad", 2.0 * FALLEN),
            within("angular_velocity", "rad/s", f64::INFINITY),
        ];
        let id = if self.hides_velocities { BLIND_ID } else { ID };
        Spec::new(
            id,
            Duration::from_secs_f64(PERIOD),
            self.shown(fields).collect(),
            vec![Field::discrete("push", 2)],
        )
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let mut rng = NumpyRng::new(seed);
        self.state = std::array::from_fn(|_| rng.uniform(-0.05, 0.05));
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let Options { gravity, masscart, masspole, length, force_mag } = self.options;
        let total_mass = masscart + masspole;
        let force = if choice(action, 2)? == 1 { force_mag } else { -force_mag };
        let [_, velocity, angle, spin] = self.state;
        let (sin, cos) = libm::sincos(angle);

        let pole_moment = masspole * length;
        let drive = (force + pole_moment * (spin * spin) * sin) / total_mass;
        let effective_length = length * (4.0 / 3.0 - masspole * (cos * cos) / total_mass);
        let angular_acceleration = (gravity * sin - cos * drive) / effective_length;
        let acceleration = drive - pole_moment * angular_acceleration * cos / total_mass;

        for (value, rate) in self.state.iter_mut().zip([velocity, acceleration, spin, angular_acceleration]) {
            *value += PERIOD * rate;
        }
        self.observe(observation);
        let [position, _, angle, _] = self.state;
        Ok(Step::new(1.0, position.abs() > TRACK_END || angle.abs() > FALLEN, false))
    }

    fn scene(&self) -> Option<Scene> {
        let mut scene = Scene::new([[-2.7, -0.6], [2.7, 1.6]], PAPER).explained(LEGEND);
        let [x, _, angle, _] = self.state;
        scene.bar(GREY, [[-TRACK_END, 0.0], [TRACK_END, 0.0]], 0.04);
        scene.bar(BLUE, [[x - 0.25, 0.0], [x + 0.25, 0.0]], 0.28);
        scene.link(ORANGE, [[x, 0.0], towards([x, 0.0], FRAC_PI_2 - angle, 2.0 * self.options.length)], 0.09);
        Some(scene)
    }
}
