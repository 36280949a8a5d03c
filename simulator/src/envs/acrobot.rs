//! Gymnasium's `Acrobot-v1`: swing two hanging links above a line, with a motor only between them.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::time::Duration;

use crate::numpy_rng::NumpyRng;
use crate::scene::{BLUE, GREY, ORANGE, PAPER, Scene, towards};
use crate::spec::choice;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Field, Spec, Step};

pub(super) const ID: &str = "Acrobot-v1";

const GRAVITY: f64 = 9.8;
const PERIOD: f64 = 0.2;
const MAX_SPEEDS: [f64; 2] = [4.0 * PI, 9.0 * PI];
/// Each link is 1 m and 1 kg, with an inertia of 1 kg m² about its middle. This is its inertia about its joint.
const LINK_INERTIA: f64 = 1.25;
const GOAL_HEIGHT: f64 = 1.0;

/// The shoulder's angle from hanging, the elbow's from straight, and their rates.
type State = [f64; 4];

pub(super) fn make() -> Box<dyn Env> {
    TimeLimit::boxed(Acrobot::default(), 500)
}

#[derive(Default)]
struct Acrobot(State);

impl Acrobot {
    fn observe(&self, observation: &mut [f32]) {
        let [shoulder, elbow, shoulder_spin, elbow_spin] = self.0;
        let [shoulder, elbow] = [shoulder, elbow].map(libm::sincos);
        let values = [shoulder.1, shoulder.0, elbow.1, elbow.0, shoulder_spin, elbow_spin];
        observation.copy_from_slice(&values.map(|value| value as f32));
    }
}

/// Solves the two links' equations of motion, as Sutton and Barto's book has them.
fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: State, torque: f64) -> State {
    let (sin, cos) = libm::sincos(elbow);
    let whole_inertia = 2.0 * LINK_INERTIA + 1.0 + cos;
    let shared_inertia = LINK_INERTIA + 0.5 * cos;
    let outer_weight = 0.5 * GRAVITY * libm::sin(shoulder + elbow);
    let coriolis = 0.5 * sin * elbow_spin * (elbow_spin + 2.0 * shoulder_spin);
    let at_shoulder = coriolis - 1.5 * GRAVITY * libm::sin(shoulder) - outer_weight;
    let at_elbow = torque - 0.5 * sin * shoulder_spin * shoulder_spin - outer_weight;
    let determinant = whole_inertia * LINK_INERTIA - shared_inertia * shared_inertia;
    [
        shoulder_spin,
        elbow_spin,
        (LINK_INERTIA * at_shoulder - shared_inertia * at_elbow) / determinant,
        (whole_inertia * at_elbow - shared_inertia * at_shoulder) / determinant,
    ]
}

/// Advances the state by one step of the classic Runge-Kutta method.
fn advance(start: State, torque: f64) -> State {
    let (mut end, mut slope) = (start, [0.0; 4]);
    for (reach, weight) in [(0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)] {
        slope = rates(std::array::from_fn(|index| start[index] + reach * PERIOD * slope[index]), torque);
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
        self.0 = advance(self.0, f64::from(choice(action, 3)?) - 1.0);
        for (joint, fastest) in MAX_SPEEDS.into_iter().enumerate() {
            self.0[joint] -= TAU * (self.0[joint] / TAU).round();
            self.0[2 + joint] = self.0[2 + joint].clamp(-fastest, fastest);
        }
        self.observe(observation);
        let is_up = -libm::cos(self.0[0]) - libm::cos(self.0[0] + self.0[1]) > GOAL_HEIGHT;
        Ok(Step::new(f64::from(is_up) - 1.0, is_up, false))
    }

    fn scene(&self) -> Option<Scene> {
        let mut scene = Scene::new([[-3.3, -2.2], [3.3, 2.2]], PAPER);
        scene.bar(GREY, [[-3.3, GOAL_HEIGHT], [3.3, GOAL_HEIGHT]], 0.04);
        let elbow = towards([0.0; 2], self.0[0] - FRAC_PI_2, 1.0);
        scene.link(BLUE, [[0.0; 2], elbow], 0.2);
        scene.link(ORANGE, [elbow, towards(elbow, self.0[0] + self.0[1] - FRAC_PI_2, 1.0)], 0.2);
        Some(scene)
    }
}
