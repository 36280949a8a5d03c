//! Checks the quadrotors against their own definitions. The `tests` package compares the physics with the `l2f` package's.

use simulator::internal::{Setup, Task};
use simulator::{Env, Info};

const CRAZYFLIE: &str = "Crazyflie-v0";
const QUADROTOR: &str = "Quadrotor-v0";
const STILL: [&str; 7] = [
    "force_disturbance=0",
    "torque_disturbance=0",
    "position_noise=0",
    "rotation_noise=0",
    "velocity_noise=0",
    "gyro_noise=0",
    "setpoint_radius=0",
];

fn open(id: &str, arguments: &[&str]) -> Result<Box<dyn Env>, simulator::Error> {
    let env_arg = arguments.iter().map(|&argument| argument.into()).collect();
    Task::native(id, Setup { env_arg, ..Setup::default() })?.make()
}

/// Returns the first observation of each of many episodes of `Crazyflie-v0`.
fn starts(arguments: &[&str]) -> Vec<[f32; 28]> {
    let mut env = open(CRAZYFLIE, &[&STILL, arguments].concat()).unwrap();
    let start = |seed| {
        let mut observation = [0.0; 28];
        env.reset(seed, &mut observation).unwrap();
        observation
    };
    (0..40_000).map(start).collect()
}

#[test]
fn the_noise_and_the_disturbances_have_the_deviations_that_their_arguments_give() {
    let still = starts(&[]);
    for (argument, field, std) in [
        ("position_noise=0.1", 1, 0.1),
        ("rotation_noise=0.001", 4, 0.001),
        ("velocity_noise=0.2", 14, 0.2),
        ("gyro_noise=0.3", 15, 0.3),
        ("force_disturbance=0.01", 20, 0.01),
        ("torque_disturbance=1e-4", 21, 1e-4),
        ("torque_disturbance=1e-4", 23, 1e-5),
    ] {
        let errors: Vec<f32> =
            starts(&[argument]).iter().zip(&still).map(|(one, other)| one[field] - other[field]).collect();
        let mean = errors.iter().sum::<f32>() / errors.len() as f32;
        let found = (errors.iter().map(|error| error * error).sum::<f32>() / errors.len() as f32).sqrt();
        assert!(mean.abs() < 0.02 * std && (found / std - 1.0).abs() < 0.02, "{argument}: {mean}, {found}");
    }
}

#[test]
fn the_setpoint_moves_in_half_of_the_episodes_and_stays_within_its_radius() {
    let mut envs = ["setpoint_radius=0", "setpoint_radius=0.1"]
        .map(|radius| open(CRAZYFLIE, &[&STILL[..], &[radius]].concat()).unwrap());
    let mut moved = 0;
    for seed in 0..200 {
        let mut seen = [[0.0; 28]; 2];
        envs.iter_mut().zip(&mut seen).for_each(|(env, seen)| env.reset(seed, seen).unwrap());
        let mut furthest = 0f32;
        for _ in 0..300 {
            envs.iter_mut().zip(&mut seen).for_each(|(env, seen)| _ = env.step(&[0.5; 4], seen).unwrap());
            furthest = (0..3).map(|axis| (seen[0][axis] - seen[1][axis]).abs()).fold(furthest, f32::max);
        }
        assert!(furthest < 0.101, "{furthest}");
        moved += u32::from(furthest > 0.0);
    }
    assert!((80..120).contains(&moved), "{moved}");
}

#[test]
fn the_crazyflies_reward_counts_the_true_angle_about_any_axis() {
    let mut env = open(CRAZYFLIE, &STILL).unwrap();
    let norm = |values: &[f32]| values.iter().map(|value| value * value).sum::<f32>().sqrt();
    for seed in 0..100 {
        let mut seen = [0.0; 28];
        env.reset(seed, &mut seen).unwrap();
        env.step(&[0.2; 4], &mut seen).unwrap();
        let step = env.step(&[0.2, 0.2, 0.2, 0.7], &mut seen).unwrap();
        let angle = ((seen[3] + seen[7] + seen[11] - 1.0) / 2.0).acos();
        let cost = 3.0 * norm(&seen[..3])
            + (angle / 2.0).sin()
            + 0.2 * norm(&seen[12..15])
            + 0.02 * norm(&seen[15..18])
            + 0.1 * 0.25;
        assert!((step.reward as f32 - 1.0 / (1.0 + cost)).abs() < 1e-4, "{seed}");
        let mut info = Info::default();
        env.info(&mut info);
        assert!(
            info.iter().map(|(name, tally)| (name, tally.last as f32)).eq([("distance", norm(&seen[..3]))])
        );
    }
}

#[test]
fn a_constant_that_makes_no_sense_is_refused_by_name() {
    for (id, argument, cause) in [
        (QUADROTOR, "mass=0", "`mass` must be positive"),
        (QUADROTOR, "motor_lag=0.001", "`motor_lag` must be at least 0.01 s"),
        (CRAZYFLIE, "mass=45", "cannot lift a `mass` of 45 kg"),
        (CRAZYFLIE, "thrust_quadratic=-1", "cannot lift"),
        (CRAZYFLIE, "inertia_y=-1", "`inertia_y` must be positive"),
        (CRAZYFLIE, "gyro_noise=-1", "`gyro_noise` must not be negative"),
        (CRAZYFLIE, "motor_lag_down=0", "`motor_lag_down` must be at least 0.005 s"),
    ] {
        let error = open(id, &[argument]).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
