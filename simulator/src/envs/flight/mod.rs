//! Two tasks for a quadrotor, whose copies step in SIMD batches.

pub(super) mod crazyflie;
mod picture;
pub(super) mod quadrotor;
mod vehicle;

use super::lanes::Own;
use crate::{Error, Field, Step};
use vehicle::OUTCOME;

const EPISODE_STEPS: u32 = 500;
const ROTOR_NAMES: [&str; 4] = ["front_right", "back_right", "back_left", "front_left"];
/// The stock Crazyflie's, in kg m².
const INERTIA: [f64; 3] = [9.416557e-6, 9.644052e-6, 17.45952e-6];
const ARM: f64 = 0.028;
const TORQUE_CONSTANT: f64 = 0.004665;

fn vector_fields(name: &str, unit: &str) -> [Field; 3] {
    ["x", "y", "z"]
        .map(|axis| Field::continuous(&format!("{name}_{axis}"), unit, f32::NEG_INFINITY, f32::INFINITY))
}

fn rotor_fields(name: &str) -> [Field; 4] {
    ROTOR_NAMES.map(|rotor| Field::continuous(&format!("{name}_{rotor}"), "", -1.0, 1.0))
}

/// Returns the 18 fields that both tasks begin with. `suffix` ends the names of the position and of the velocity.
fn motion_fields(suffix: &str) -> Vec<Field> {
    let entry = |index| Field::continuous(&format!("rotation_{}{}", index / 3, index % 3), "", -1.0, 1.0);
    [
        &vector_fields(&format!("position{suffix}"), "m")[..],
        &std::array::from_fn::<_, 9, _>(entry),
        &vector_fields(&format!("velocity{suffix}"), "m/s"),
        &vector_fields("angular_velocity", "rad/s"),
    ]
    .concat()
}

/// Returns the ten privileged fields that both tasks end with.
fn hidden_fields() -> impl Iterator<Item = Field> {
    let disturbance = [vector_fields("force", "N"), vector_fields("torque", "N m")].into_iter().flatten();
    disturbance.chain(rotor_fields("rotor")).map(Field::privileged)
}

#[inline]
fn write_hidden(own: &Own, hidden: &mut [f32]) {
    hidden[..6].copy_from_slice(&own.get(vehicle::DISTURBANCE));
    hidden[6..].copy_from_slice(&rotors_as_actions(own));
}

/// Returns the actions that would keep the rotors at their speeds.
#[inline]
fn rotors_as_actions(own: &Own) -> [f32; 4] {
    own.get(vehicle::ROTORS).map(|speed| 2.0 * speed - 1.0)
}

#[inline]
fn outcome(own: &Own) -> Step {
    let [reward, crash] = own.get(OUTCOME);
    Step::new(reward.into(), crash != 0.0, false)
}

/// Fails if a motor is so quick that one Runge-Kutta step of this period could not follow it.
fn check_lag(name: &str, lag: f64, period: f64) -> Result<(), Error> {
    match lag >= period / 2.0 {
        true => Ok(()),
        false => Err(Error::option(format!("`{name}` must be at least {} s, and is {lag}", period / 2.0))),
    }
}
