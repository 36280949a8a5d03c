//! Gymnasium's `CartPole-v1`: push a cart left or right to keep a pole upright on it.

use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, GREY, ORANGE, PAPER, Scene, towards};
use crate::spec::choice;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

pub(super) const ID: &str = "CartPole-v1";
/// This variant hides the velocities. It has the name that the Stable-Baselines3 Zoo gives it.
pub(super) const BLIND_ID: &str = "CartPoleNoVel-v1";

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
const POLE_HALF_LENGTH: f64 = 0.5;
const PUSH: f64 = 10.0;
const PERIOD: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN: f64 = 12f64.to_radians();

pub(super) fn make() -> Box<dyn Env> {
    TimeLimit::boxed(CartPole::default(), 500)
}

pub(super) fn make_blind() -> Box<dyn Env> {
    TimeLimit::boxed(CartPole { hides_velocities: true, ..CartPole::default() }, 500)
}

#[derive(Default)]
struct CartPole {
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
        let force = if choice(action, 2)? == 1 { PUSH } else { -PUSH };
        let [_, velocity, angle, spin] = self.state;
        let (sin, cos) = libm::sincos(angle);

        let pole_moment = POLE_MASS * POLE_HALF_LENGTH;
        let drive = (force + pole_moment * (spin * spin) * sin) / TOTAL_MASS;
        let effective_length = POLE_HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cos * cos) / TOTAL_MASS);
        let angular_acceleration = (GRAVITY * sin - cos * drive) / effective_length;
        let acceleration = drive - pole_moment * angular_acceleration * cos / TOTAL_MASS;

        for (value, rate) in self.state.iter_mut().zip([velocity, acceleration, spin, angular_acceleration]) {
            *value += PERIOD * rate;
        }
        self.observe(observation);
        let [position, _, angle, _] = self.state;
        Ok(Step::new(1.0, position.abs() > TRACK_END || angle.abs() > FALLEN, false))
    }

    fn scene(&self) -> Option<Scene> {
        let mut scene = Scene::new([[-2.7, -0.6], [2.7, 1.6]], PAPER);
        let [x, _, angle, _] = self.state;
        scene.bar(GREY, [[-TRACK_END, 0.0], [TRACK_END, 0.0]], 0.04);
        scene.bar(BLUE, [[x - 0.25, 0.0], [x + 0.25, 0.0]], 0.28);
        scene.link(ORANGE, [[x, 0.0], towards([x, 0.0], FRAC_PI_2 - angle, 2.0 * POLE_HALF_LENGTH)], 0.09);
        Some(scene)
    }
}
