//! Gymnasium's `Acrobot-v1`: swing two hanging links above a line, with a motor only between them.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arguments::check_positive;
use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, GREY, Legend, ORANGE, PAPER, Scene, towards};
use crate::spec::choice;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

const LEGEND: Legend = Legend {
    goal: "Swing the free end above the line, as soon as possible.",
    key: &[
        (BLUE, "the upper link, which hangs from a free joint"),
        (ORANGE, "the lower link, which the motor turns"),
        (GREY, "the height to reach"),
    ],
    if_terminated: "The free end rose above the line.",
    if_truncated: "The time ran out before the free end reached the line.",
};

pub(super) const ID: &str = "Acrobot-v1";

const PERIOD: f64 = 0.2;
const MAX_SPEEDS: [f64; 2] = [4.0 * PI, 9.0 * PI];
const GOAL_HEIGHT: f64 = 1.0;

/// The shoulder's angle from hanging, the elbow's from straight, and their rates.
type State = [f64; 4];

/// The options that `--env-arg` sets. Each link is 1 m long.
#[derive(Serialize, Deserialize, Clone, Copy)]
pub(super) struct Options {
    /// Gravity accelerates at this many metres per second squared.
    gravity: f64,
    /// The inner link has this mass, in kilograms.
    link_mass_1: f64,
    /// The outer link has this mass.
    link_mass_2: f64,
    /// Each link has this inertia about its middle, in kg m².
    link_moi: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { gravity: 9.8, link_mass_1: 1.0, link_mass_2: 1.0, link_moi: 1.0 }
    }
}

pub(super) fn make(options: &Options) -> Result<Box<dyn Env>, Error> {
    let Options { link_mass_1, link_mass_2, link_moi, .. } = *options;
    check_positive([("link_mass_1", link_mass_1), ("link_mass_2", link_mass_2), ("link_moi", link_moi)])?;
    Ok(TimeLimit::boxed(Acrobot(State::default(), *options), 500))
}

struct Acrobot(State, Options);

impl Acrobot {
    fn observe(&self, observation: &mut [f32]) {
        let [shoulder, elbow, shoulder_spin, elbow_spin] = self.0;
        let [shoulder, elbow] = [shoulder, elbow].map(libm::sincos);
        let values = [shoulder.1, shoulder.0, elbow.1, elbow.0, shoulder_spin, elbow_spin];
        observation.copy_from_slice(&values.map(|value| value as f32));
    }
}

/// Solves the two links' equations of motion, as Sutton and Barto's book has them.
fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: State, torque: f64, options: &Options) -> State {
    let Options { gravity, link_mass_1: inner_mass, link_mass_2: outer_mass, link_moi } = *options;
    let [inner_inertia, outer_inertia] = [inner_mass, outer_mass].map(|mass| link_moi + 0.25 * mass);
    let (sin, cos) = libm::sincos(elbow);
    let whole_inertia = inner_inertia + outer_inertia + outer_mass + outer_mass * cos;
    let moment = 0.5 * outer_mass;
    let shared_inertia = outer_inertia + moment * cos;
    let outer_weight = moment * gravity * libm::sin(shoulder + elbow);
    let coriolis = moment * sin * elbow_spin * (elbow_spin + 2.0 * shoulder_spin);
    let at_shoulder =
        coriolis - (0.5 * inner_mass + outer_mass) * gravity * libm::sin(shoulder) - outer_weight;
    let at_elbow = torque - moment * sin * shoulder_spin * shoulder_spin - outer_weight;
    let determinant = whole_inertia * outer_inertia - shared_inertia * shared_inertia;
    [
        shoulder_spin,
        elbow_spin,
        (outer_inertia * at_shoulder - shared_inertia * at_elbow) / determinant,
        (whole_inertia * at_elbow - shared_inertia * at_shoulder) / determinant,
    ]
}

/// Advances the state by one step of the classic Runge-Kutta method.
fn advance(start: State, torque: f64, options: &Options) -> State {
    let (mut end, mut slope) = (start, [0.0; 4]);
    for (reach, weight) in [(0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)] {
        slope =
            rates(std::array::from_fn(|index| start[index] + reach * PERIOD * slope[index]), torque, options);
        end.iter_mut().zip(slope).for_each(|(value, slope)| *value += weight * PERIOD / 6.0 * slope);
    }
    end
}

impl Env for Acrobot {
    fn spec(&self) -> Spec {
        let within = |name, unit, bound: f64| Field::continuous(name, unit, -bound as f32, bound as f32);
        let observations = vec![
            within("cos_shoulder", "", 1.0),
            within("sin_shoulder", "", 1.0),
            within("cos_elbow", "", 1.0),
            within("sin_elbow", "", 1.0),
            within("shoulder_velocity", "rad/s", MAX_SPEEDS[0]),
            within("elbow_velocity", "rad/s", MAX_SPEEDS[1]),
        ];
        Spec::new(ID, Duration::from_secs_f64(PERIOD), observations, vec![Field::discrete("torque", 3)])
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let mut rng = NumpyRng::new(seed);
        self.0 = std::array::from_fn(|_| f64::from(rng.uniform(-0.1, 0.1) as f32));
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.0 = advance(self.0, f64::from(choice(action, 3)?) - 1.0, &self.1);
        for (joint, fastest) in MAX_SPEEDS.into_iter().enumerate() {
            self.0[joint] -= TAU * (self.0[joint] / TAU).round();
            self.0[2 + joint] = self.0[2 + joint].clamp(-fastest, fastest);
        }
        self.observe(observation);
        let is_up = -libm::cos(self.0[0]) - libm::cos(self.0[0] + self.0[1]) > GOAL_HEIGHT;
        Ok(Step::new(f64::from(is_up) - 1.0, is_up, false))
    }

    fn scene(&self) -> Option<Scene> {
        let mut scene = Scene::new([[-3.3, -2.2], [3.3, 2.2]], PAPER).explained(LEGEND);
        scene.bar(GREY, [[-3.3, GOAL_HEIGHT], [3.3, GOAL_HEIGHT]], 0.04);
        let elbow = towards([0.0; 2], self.0[0] - FRAC_PI_2, 1.0);
        scene.link(BLUE, [[0.0; 2], elbow], 0.2);
        scene.link(ORANGE, [elbow, towards(elbow, self.0[0] + self.0[1] - FRAC_PI_2, 1.0)], 0.2);
        Some(scene)
    }
}
