//! `Quadrotor-v0`: the hover task of RLtools 2.2's zoo, exactly, so that trainers can be raced on it.

use std::time::Duration;

use pulp::Simd;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::vehicle::{self, ACTION, ORIENTATION, OUTCOME, POSITION, RATE, ROTATION, VELOCITY, Vehicle};
use super::{ARM, EPISODE_STEPS, INERTIA, TORQUE_CONSTANT, picture};
use crate::envs::arguments::{check_not_negative, check_positive};
use crate::envs::lanes::{Kernel, Lane, Own, Values};
use crate::real::{Number, squared_norm};
use crate::scene::Scene;
use crate::spec::clipped;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Spec, Step};

pub(in crate::envs) const ID: &str = "Quadrotor-v0";

const PERIOD: f64 = 0.02;
/// The vehicle crashes beyond this many metres from the origin, along any axis.
const REACH: f32 = 1.0;
/// The reward favours this rotor speed. It is the stock Crazyflie's, and this vehicle hovers at 0.686.
const FAVOURED_SPEED: f32 = 0.726_139;

/// The options that `--env-arg` sets.
#[derive(Serialize, Deserialize)]
pub(in crate::envs) struct Options {
    mass: f64,
    motor_lag: f64,
    force_disturbance: f64,
    torque_disturbance: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { mass: 0.025, motor_lag: 0.072, force_disturbance: 0.0, torque_disturbance: 0.0 }
    }
}

pub(in crate::envs) fn make(options: &Options, lane: Lane) -> Result<Box<dyn Env>, Error> {
    let &Options { mass, motor_lag, force_disturbance, torque_disturbance } = options;
    check_positive([("mass", mass)])?;
    check_not_negative([
        ("force_disturbance", force_disturbance),
        ("torque_disturbance", torque_disturbance),
    ])?;
    super::check_lag("motor_lag", motor_lag, PERIOD)?;
    let vehicle = Vehicle {
        mass,
        inertia: INERTIA,
        arm: ARM,
        thrust: [0.0, 0.0, 0.1302],
        torque_constant: TORQUE_CONSTANT,
        lags: [motor_lag; 2],
        disturbance: [force_disturbance, torque_disturbance],
    };
    vehicle.check_lift()?;
    Ok(TimeLimit::boxed(Quadrotor { vehicle, lane, latest_action: [0.0; 4] }, EPISODE_STEPS))
}

pub(in crate::envs) struct Quadrotor {
    vehicle: Vehicle,
    lane: Lane,
    latest_action: [f32; 4],
}

impl Kernel for Quadrotor {
    const VALUES: usize = OUTCOME.end();

    /// The reward is for the state before the step.
    #[inline(always)]
    fn advance<S: Simd>(values: &mut Values<S>) {
        let [.., z] = values.get(ORIENTATION);
        // This is no true angle, and it ignores pure tilt.
        let turn = (z.splat(1.0) - z.abs()).acos() * 2.0;
        let mut efforts = values.get(ACTION);
        for effort in &mut efforts {
            *effort = (*effort + 1.0) * 0.5 - FAVOURED_SPEED;
        }
        let distance = squared_norm(&values.get(POSITION)).sqrt();
        let speed = squared_norm(&values.get(VELOCITY)).sqrt();
        let cost = distance * 10.0 + turn * 2.5 + speed + squared_norm(&efforts) * 2.0;
        vehicle::integrate(values, PERIOD as f32);
        vehicle::conclude(values, cost * -0.1 + 1.1, values.get(POSITION), REACH);
    }
}

#[inline]
fn observe(own: &Own, [newer, older]: [[f32; 4]; 2], observation: &mut [f32]) {
    observation[..3].copy_from_slice(&own.get(POSITION));
    observation[3..12].copy_from_slice(&own.get(ROTATION));
    observation[12..15].copy_from_slice(&own.get(VELOCITY));
    observation[15..18].copy_from_slice(&own.get(RATE));
    observation[18..22].copy_from_slice(&newer);
    observation[22..26].copy_from_slice(&older);
    super::write_hidden(own, &mut observation[26..]);
}

impl Env for Quadrotor {
    fn spec(&self) -> Spec {
        let mut observations = super::motion_fields("");
        observations.extend(super::rotor_fields("last"));
        observations.extend(super::rotor_fields("second_last"));
        observations.extend(super::hidden_fields());
        Spec::new(ID, Duration::from_secs_f64(PERIOD), observations, super::rotor_fields("motor").into())
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let mut own = self.lane.restart();
        self.vehicle.start(&mut Pcg64::seed_from_u64(seed), &mut own);
        own.alone::<Self>(vehicle::update_rotation);
        self.latest_action = super::rotors_as_actions(&own);
        observe(&own, [self.latest_action; 2], observation);
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        clipped::<4>(action, 1.0).map(|action| self.lane.step_async(action))
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let action = clipped(action, 1.0)?;
        let own = self.lane.step::<Self, 4>(action);
        observe(&own, [action, std::mem::replace(&mut self.latest_action, action)], observation);
        Ok(super::outcome(&own))
    }

    fn scene(&self) -> Option<Scene> {
        Some(picture::draw(&self.lane.lock(), [0.0; 3]))
    }
}
