//! A rigid quadrotor with lagging motors, as the `l2f` simulator has it (Eschmann, Albani and Loianno, 2024).
//!
//! The world's z points up. The body's x points forward, its y left and its z up. The rotors are front right, back
//! right, back left and front left. There is no drag and no ground.

use std::f32::consts::TAU;

use pulp::Simd;
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::Error;
use crate::draws::normal;
use crate::envs::lanes::{Own, Slot, Values};
use crate::real::{Number, Real, max_norm, squared_norm};

const GRAVITY: f32 = 9.81;
const MAX_SPEED: f32 = 10.0;
const MAX_RATE: f32 = 35.0;

/// The four motors' commands, from -1 to 1.
pub(super) const ACTION: Slot<4> = Slot::FIRST;
pub(super) const POSITION: Slot<3> = ACTION.then();
/// The quaternion that turns the body's axes into the world's, with its real part first.
pub(super) const ORIENTATION: Slot<4> = POSITION.then();
pub(super) const VELOCITY: Slot<3> = ORIENTATION.then();
/// The angular velocity about the body's axes.
pub(super) const RATE: Slot<3> = VELOCITY.then();
/// The rotors' speeds, from 0 to 1.
pub(super) const ROTORS: Slot<4> = RATE.then();
const STATE: Slot<17> = POSITION.resized();
/// The constants, as [`Vehicle::start`] lists them.
const CONSTANTS: Slot<14> = ROTORS.then();
/// A force along the world's axes, and then a torque about the body's.
pub(super) const DISTURBANCE: Slot<6> = CONSTANTS.then();
/// The orientation as a matrix, row by row.
pub(super) const ROTATION: Slot<9> = DISTURBANCE.then();
/// A step's reward, and then 1 if it ended in a crash.
pub(super) const OUTCOME: Slot<2> = ROTATION.then();

/// A vehicle's constants, in SI units.
#[derive(Clone, Copy)]
pub(super) struct Vehicle {
    pub mass: f64,
    pub inertia: [f64; 3],
    /// A rotor is this far from the centre along the body's x, and as far along its y.
    pub arm: f64,
    /// A rotor's thrust is this polynomial of its speed, from the constant term on.
    pub thrust: [f64; 3],
    /// A rotor's torque is its thrust times this.
    pub torque_constant: f64,
    /// A motor's time constant while it speeds up, and while it slows down.
    pub lags: [f64; 2],
    /// The standard deviations of the force and of the torque that are drawn for each episode.
    pub disturbance: [f64; 2],
}

impl Vehicle {
    /// Fails if the rotors come nowhere near lifting the vehicle, as when its mass is in grams. One that is only a little
    /// too heavy is allowed, since ranges may meet there.
    pub(super) fn check_lift(&self) -> Result<(), Error> {
        let thrust = 4.0 * self.thrust.iter().sum::<f64>();
        let weight = f64::from(GRAVITY) * self.mass;
        match thrust >= 0.5 * weight {
            true => Ok(()),
            false => Err(Error::option(format!(
                "the rotors' full thrust of {thrust:.3} N cannot lift a `mass` of {} kg, which weighs {weight:.3} N",
                self.mass
            ))),
        }
    }

    /// Draws an episode's first state and its disturbance.
    pub(super) fn start(&self, rng: &mut Pcg64, own: &mut Own) {
        let Self { mass, inertia: [jx, jy, jz], arm, thrust: [t0, t1, t2], torque_constant, lags, .. } =
            *self;
        let [per_mass, per_jx, per_jy, per_jz, rising, falling] =
            [mass, jx, jy, jz, lags[0], lags[1]].map(f64::recip);
        let constants = [
            per_mass,
            per_jx,
            per_jy,
            per_jz,
            jz - jy,
            jx - jz,
            jy - jx,
            arm,
            t0,
            t1,
            t2,
            torque_constant,
            rising,
            falling,
        ];
        own.set(CONSTANTS, constants.map(|constant| constant as f32));

        let mut within = |bound: f32| [(); 3].map(|()| rng.random_range(-bound..bound));
        own.set(POSITION, within(0.5));
        own.set(VELOCITY, within(1.0));
        own.set(RATE, within(1.0));
        own.set(ROTORS, rng.random());
        // The axis is uniform on the sphere, and the angle is up to one radian.
        let height: f32 = rng.random_range(-1.0..1.0);
        let radius = (1.0 - height * height).sqrt();
        let (north, east) = libm::sincosf(TAU * rng.random::<f32>());
        let (sine, cosine) = libm::sincosf(0.5 * rng.random::<f32>());
        own.set(ORIENTATION, [cosine, sine * radius * east, sine * radius * north, sine * height]);

        // The rotors can resist far less torque about z than about the other axes.
        let [force, torque] = self.disturbance;
        let deviations = [force, force, force, torque, torque, 0.1 * torque];
        own.set(DISTURBANCE, deviations.map(|std| if std > 0.0 { normal(rng, std) as f32 } else { 0.0 }));
    }
}

/// Takes one classical Runge-Kutta step of this many seconds, with the action held.
#[inline(always)]
pub(super) fn integrate<S: Simd>(values: &mut Values<S>, period: f32) {
    let start = values.get(STATE);
    let mut slope = derivative(values, start);
    let mut total = slope;
    for (reach, weight) in [(0.5, 2.0), (0.5, 2.0), (1.0, 1.0)] {
        slope = derivative(values, add_scaled(start, slope, reach * period));
        total = add_scaled(total, slope, weight);
    }
    values.set(STATE, add_scaled(start, total, period / 6.0));

    let mut orientation = values.get(ORIENTATION);
    let mut rotors = values.get(ROTORS);
    let norm = squared_norm(&orientation).sqrt();
    for (part, speed) in orientation.iter_mut().zip(&mut rotors) {
        *part = *part / norm;
        *speed = speed.clamp(0.0, 1.0);
    }
    values.set(ORIENTATION, orientation);
    values.set(ROTORS, rotors);
    update_rotation(values);
}

#[inline(always)]
fn add_scaled<S: Simd>(mut state: [Real<S>; 17], slope: [Real<S>; 17], scale: f32) -> [Real<S>; 17] {
    for (value, slope) in state.iter_mut().zip(slope) {
        *value = *value + slope * scale;
    }
    state
}

#[inline(always)]
fn derivative<S: Simd>(values: &Values<S>, state: [Real<S>; 17]) -> [Real<S>; 17] {
    let [_, _, _, w, x, y, z, vx, vy, vz, p, q, r, speeds @ ..] = state;
    let [per_mass, per_jx, per_jy, per_jz, jz_less_jy, jx_less_jz, jy_less_jx, rotor @ ..] =
        values.get(CONSTANTS);
    let [arm, t0, t1, t2, torque_constant, rising, falling] = rotor;
    let [force_x, force_y, force_z, torque_x, torque_y, torque_z] = values.get(DISTURBANCE);

    let mut thrusts = speeds;
    let mut spin_up = values.get(ACTION);
    for ((thrust, change), speed) in thrusts.iter_mut().zip(&mut spin_up).zip(speeds) {
        let target = (*change + 1.0) * 0.5;
        *change = (target - speed) * target.if_below(speed, falling, rising);
        *thrust = (t2 * speed + t1) * speed + t0;
    }
    let [front_right, back_right, back_left, front_left] = thrusts;
    let lift = (front_right + back_right) + (back_left + front_left);
    let roll = ((back_left + front_left) - (front_right + back_right)) * arm + torque_x;
    let pitch = ((back_right + back_left) - (front_right + front_left)) * arm + torque_y;
    let yaw = ((back_right + front_left) - (front_right + back_left)) * torque_constant + torque_z;
    let twice_lift = lift + lift;
    [
        vx,
        vy,
        vz,
        (x * p + y * q + z * r) * -0.5,
        (w * p + y * r - z * q) * 0.5,
        (w * q + z * p - x * r) * 0.5,
        (w * r + x * q - y * p) * 0.5,
        ((x * z + w * y) * twice_lift + force_x) * per_mass,
        ((y * z - w * x) * twice_lift + force_y) * per_mass,
        (lift - (x * x + y * y) * twice_lift + force_z) * per_mass - GRAVITY,
        (roll - q * r * jz_less_jy) * per_jx,
        (pitch - r * p * jx_less_jz) * per_jy,
        (yaw - p * q * jy_less_jx) * per_jz,
        spin_up[0],
        spin_up[1],
        spin_up[2],
        spin_up[3],
    ]
}

#[inline(always)]
pub(super) fn update_rotation<S: Simd>(values: &mut Values<S>) {
    let [w, x, y, z] = values.get(ORIENTATION);
    let half = w.splat(0.5);
    let mut matrix = [
        half - (y * y + z * z),
        x * y - w * z,
        x * z + w * y,
        x * y + w * z,
        half - (x * x + z * z),
        y * z - w * x,
        x * z - w * y,
        y * z + w * x,
        half - (x * x + y * y),
    ];
    for entry in &mut matrix {
        *entry = (*entry * 2.0).clamp(-1.0, 1.0);
    }
    values.set(ROTATION, matrix);
}

/// Stores a step's outcome. The vehicle has crashed, and earns nothing, if it is too fast, or if its `offset` from
/// where it should be is over `reach` along any axis.
#[inline(always)]
pub(super) fn conclude<S: Simd>(values: &mut Values<S>, reward: Real<S>, offset: [Real<S>; 3], reach: f32) {
    let excess = (max_norm(offset) - reach)
        .at_least(max_norm(values.get(VELOCITY)) - MAX_SPEED)
        .at_least(max_norm(values.get(RATE)) - MAX_RATE);
    let zero = reward.splat(0.0);
    values.set(OUTCOME, [zero.if_below(excess, zero, reward), zero.if_below(excess, zero + 1.0, zero)]);
}
