//! `Crazyflie-v0`: the stock vehicle follows a setpoint at 100 Hz, with noisy sensors, in a steady wind.

use std::f32::consts::TAU;
use std::time::Duration;

use pulp::Simd;
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::vehicle::{
    self, ACTION, ORIENTATION, OUTCOME, POSITION, RATE, ROTATION, ROTORS, VELOCITY, Vehicle,
};
use super::{ARM, EPISODE_STEPS, INERTIA, TORQUE_CONSTANT, picture};
use crate::envs::arguments::{check_not_negative, check_positive};
use crate::envs::lanes::{Kernel, Lane, Own, Slot, Values};
use crate::real::{Number, Real, squared_norm};
use crate::scene::Scene;
use crate::spec::clipped;
use crate::wrappers::time_limit::TimeLimit;
use crate::{Env, Error, Info, Spec, Step};

pub(in crate::envs) const ID: &str = "Crazyflie-v0";

const PERIOD: f64 = 0.01;
/// The vehicle crashes beyond this many metres from its setpoint, along any axis.
const REACH: f32 = 1.5;
/// The setpoint swings along each axis at up to this many radians a second.
const MAX_FREQUENCY: f32 = 1.5;

const SETPOINT: Slot<3> = OUTCOME.then();
const SETPOINT_VELOCITY: Slot<3> = SETPOINT.then();
const SQUARED_FREQUENCIES: Slot<3> = SETPOINT_VELOCITY.then();
const PREVIOUS_ACTION: Slot<4> = SQUARED_FREQUENCIES.then();
const POSITION_ERROR: Slot<3> = PREVIOUS_ACTION.then();
const VELOCITY_ERROR: Slot<3> = POSITION_ERROR.then();

/// The options that `--env-arg` sets. docs/research/flight.md gives their units.
#[derive(Serialize, Deserialize)]
pub(in crate::envs) struct Options {
    mass: f64,
    inertia_x: f64,
    inertia_y: f64,
    inertia_z: f64,
    arm: f64,
    thrust_constant: f64,
    thrust_linear: f64,
    thrust_quadratic: f64,
    torque_constant: f64,
    motor_lag_up: f64,
    motor_lag_down: f64,
    force_disturbance: f64,
    torque_disturbance: f64,
    position_noise: f64,
    rotation_noise: f64,
    velocity_noise: f64,
    gyro_noise: f64,
    setpoint_radius: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mass: 0.0306,
            inertia_x: INERTIA[0],
            inertia_y: INERTIA[1],
            inertia_z: INERTIA[2],
            arm: ARM,
            thrust_constant: 0.00352526,
            thrust_linear: 0.01437313,
            thrust_quadratic: 0.09223048,
            torque_constant: TORQUE_CONSTANT,
            motor_lag_up: 0.0554545,
            motor_lag_down: 0.249394,
            force_disturbance: 0.0132,
            torque_disturbance: 2.65e-5,
            position_noise: 0.002,
            rotation_noise: 0.002,
            velocity_noise: 0.01,
            gyro_noise: 0.02,
            setpoint_radius: 0.5,
        }
    }
}

pub(in crate::envs) fn make(options: &Options, lane: Lane) -> Result<Box<dyn Env>, Error> {
    macro_rules! named {
        ($($field:ident),*) => { [$((stringify!($field), options.$field)),*] };
    }
    check_positive(named!(mass, inertia_x, inertia_y, inertia_z, arm, torque_constant))?;
    check_not_negative(named!(force_disturbance, torque_disturbance, setpoint_radius))?;
    let noise = named!(position_noise, rotation_noise, velocity_noise, gyro_noise);
    check_not_negative(noise)?;
    let lags = named!(motor_lag_up, motor_lag_down);
    lags.into_iter().try_for_each(|(name, lag)| super::check_lag(name, lag, PERIOD))?;
    let vehicle = Vehicle {
        mass: options.mass,
        inertia: [options.inertia_x, options.inertia_y, options.inertia_z],
        arm: options.arm,
        thrust: [options.thrust_constant, options.thrust_linear, options.thrust_quadratic],
        torque_constant: options.torque_constant,
        lags: lags.map(|(_, lag)| lag),
        disturbance: [options.force_disturbance, options.torque_disturbance],
    };
    vehicle.check_lift()?;
    let sensors = Sensors { noise: noise.map(|(_, std)| std as f32), rng: Pcg64::seed_from_u64(0) };
    let setpoint_radius = options.setpoint_radius as f32;
    Ok(TimeLimit::boxed(Crazyflie { vehicle, setpoint_radius, sensors, lane, distance: 0.0 }, EPISODE_STEPS))
}

pub(in crate::envs) struct Crazyflie {
    vehicle: Vehicle,
    setpoint_radius: f32,
    sensors: Sensors,
    lane: Lane,
    /// The true distance from the setpoint after the latest step.
    distance: f32,
}

impl Kernel for Crazyflie {
    const VALUES: usize = VELOCITY_ERROR.end();

    #[inline(always)]
    fn advance<S: Simd>(values: &mut Values<S>) {
        vehicle::integrate(values, PERIOD as f32);
        let mut setpoint = values.get(SETPOINT);
        let mut velocity = values.get(SETPOINT_VELOCITY);
        for ((place, speed), stiffness) in
            setpoint.iter_mut().zip(&mut velocity).zip(values.get(SQUARED_FREQUENCIES))
        {
            *speed = *speed - *place * stiffness * PERIOD as f32;
            *place = *place + *speed * PERIOD as f32;
        }
        values.set(SETPOINT, setpoint);
        values.set(SETPOINT_VELOCITY, velocity);
        update_errors(values);

        let offset = values.get(POSITION_ERROR);
        // This is the sine of half the true angle from level flight along x, whatever its axis.
        let turn = squared_norm(&values.get(ORIENTATION)[1..]).sqrt();
        let jerk = squared_norm(&difference(values.get(ACTION), values.get(PREVIOUS_ACTION)));
        let cost = squared_norm(&offset).sqrt() * 3.0
            + turn
            + squared_norm(&values.get(VELOCITY_ERROR)).sqrt() * 0.2
            + squared_norm(&values.get(RATE)).sqrt() * 0.02
            + jerk * 0.1;
        values.set(PREVIOUS_ACTION, values.get(ACTION));
        // No state is worse than a crash, or the policy would learn to end a bad start early.
        vehicle::conclude(values, cost.splat(1.0) / (cost + 1.0), offset, REACH);
    }
}

#[inline(always)]
fn difference<S: Simd, const N: usize>(mut left: [Real<S>; N], right: [Real<S>; N]) -> [Real<S>; N] {
    for (left, right) in left.iter_mut().zip(right) {
        *left = *left - right;
    }
    left
}

#[inline(always)]
fn update_errors<S: Simd>(values: &mut Values<S>) {
    values.set(POSITION_ERROR, difference(values.get(POSITION), values.get(SETPOINT)));
    values.set(VELOCITY_ERROR, difference(values.get(VELOCITY), values.get(SETPOINT_VELOCITY)));
}

struct Sensors {
    /// The standard deviations for the position, the rotation, the velocity and the angular velocity.
    noise: [f32; 4],
    rng: Pcg64,
}

impl Sensors {
    fn observe(&mut self, own: &Own, observation: &mut [f32]) {
        let [position, rotation, velocity, gyro] = self.noise;
        observation[..3].copy_from_slice(&self.read(own.get(POSITION_ERROR), position));
        observation[3..12]
            .copy_from_slice(&self.read(own.get(ROTATION), rotation).map(|entry| entry.clamp(-1.0, 1.0)));
        observation[12..15].copy_from_slice(&self.read(own.get(VELOCITY_ERROR), velocity));
        observation[15..18].copy_from_slice(&self.read(own.get(RATE), gyro));
        super::write_hidden(own, &mut observation[18..]);
    }

    /// Adds noise that is a sum of eight random bytes. That is close to normal, at a tenth of the cost of an exact draw.
    #[inline]
    fn read<const N: usize>(&mut self, mut values: [f32; N], std: f32) -> [f32; N] {
        const MEAN: f32 = 1020.0;
        const STD: f32 = 209.021_53;
        for value in &mut values {
            let sum = self
                .rng
                .next_u64()
                .to_le_bytes()
                .into_iter()
                .fold(0, |sum: u32, byte| sum.wrapping_add(byte.into()));
            *value += (sum as f32 - MEAN) * (std / STD);
        }
        values
    }
}

impl Env for Crazyflie {
    fn spec(&self) -> Spec {
        let observations = super::motion_fields("_error").into_iter().chain(super::hidden_fields()).collect();
        Spec::new(ID, Duration::from_secs_f64(PERIOD), observations, super::rotor_fields("motor").into())
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let rng = &mut self.sensors.rng;
        *rng = Pcg64::seed_from_u64(seed);
        let mut own = self.lane.restart();
        self.vehicle.start(rng, &mut own);
        // These motors slow down so gradually that rotors far apart would flip the vehicle, whatever it did.
        let slowest = rng.random_range(0.0..0.5);
        own.set(ROTORS, own.get(ROTORS).map(|speed| slowest + 0.5 * speed));
        // Half of the episodes hover. In the others the setpoint sets out from the origin, and swings about it.
        let radius = if rng.random() { self.setpoint_radius } else { 0.0 };
        let frequencies = [(); 3].map(|()| rng.random_range(0.0..MAX_FREQUENCY));
        let velocity =
            frequencies.map(|frequency| frequency * radius * libm::sinf(TAU * rng.random::<f32>()));
        own.set(SETPOINT, [0.0; 3]);
        own.set(SETPOINT_VELOCITY, velocity);
        own.set(SQUARED_FREQUENCIES, frequencies.map(|frequency| frequency * frequency));
        own.set(PREVIOUS_ACTION, super::rotors_as_actions(&own));
        own.alone::<Self>(|values| {
            vehicle::update_rotation(values);
            update_errors(values);
        });
        self.sensors.observe(&own, observation);
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        clipped::<4>(action, 1.0).map(|action| self.lane.step_async(action))
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let own = self.lane.step::<Self, 4>(clipped(action, 1.0)?);
        self.sensors.observe(&own, observation);
        self.distance = own.get(POSITION_ERROR).map(|error| error * error).into_iter().sum::<f32>().sqrt();
        Ok(super::outcome(&own))
    }

    fn info(&self, info: &mut Info) {
        info.add("distance", self.distance);
    }

    fn scene(&self) -> Option<Scene> {
        let own = self.lane.lock();
        Some(picture::draw(&own, own.get(SETPOINT)))
    }
}
