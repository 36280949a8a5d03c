//! Compares the quadrotors with the `l2f` package, and flies their policies in simulators that other people wrote.

use end_to_end::flight::{Flights, fly, with_both_pilots};
use end_to_end::{Workshop, largest_difference, mean_return, python, repository};
use policy_toolchain::{Actor, PolicyFile};
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use simulator::Step;
use simulator::internal::{Setup, Task};

const FRESH: &str = "--episodes 1000 --seed 1000000";

#[derive(Deserialize)]
struct Theirs {
    motion: Vec<f32>,
    rotors: Vec<f32>,
    reward: f64,
    has_crashed: bool,
}

/// Plays episodes, and returns each step's observation and outcome beside the package's.
///
/// Most have random actions, and crash. In every tenth the shipped policy flies, which keeps to the states near a hover.
fn beside_l2f(id: &str, env_arg: &[&str]) -> Vec<(Vec<f32>, Step, Theirs)> {
    let setup =
        Setup { env_arg: env_arg.iter().map(|&argument| argument.into()).collect(), ..Setup::default() };
    let mut env = Task::native(id, setup).unwrap().make().unwrap();
    let file = PolicyFile::read(repository(&format!("models/{id}.policy"))).unwrap();
    let mut observation = vec![0.0; env.spec().observations.len()];
    let sensed = env.spec().observations.iter().filter(|field| !field.is_privileged).count();
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let (mut asked, mut ours) = (Vec::new(), Vec::new());
    for seed in 0..300 {
        let mut pilot = Actor::new(&file, 1).unwrap();
        env.reset(seed, &mut observation).unwrap();
        let mut step = Step::default();
        while !step.is_last() {
            let mut action = [(); 4].map(|()| rng.random_range(-1.0..1.0));
            if seed % 10 == 0 {
                pilot.act(&observation[..sensed], None, &mut action).unwrap();
            }
            asked.push((observation.clone(), action));
            step = env.step(&action, &mut observation).unwrap();
            ours.push((observation.clone(), step));
        }
    }
    let workshop = Workshop::default();
    workshop.write("steps.json", serde_json::to_string(&asked).unwrap());
    let theirs: Vec<Theirs> = python("l2f_steps.py", [id.as_ref(), workshop.path("steps.json").as_os_str()]);
    assert_eq!(theirs.len(), ours.len());
    ours.into_iter().zip(theirs).map(|((observation, step), theirs)| (observation, step, theirs)).collect()
}

fn largest_state_error(steps: &[(Vec<f32>, Step, Theirs)]) -> f32 {
    let error = |(ours, _, theirs): &(Vec<f32>, Step, Theirs)| {
        largest_difference(&ours[..18], &theirs.motion)
            .max(largest_difference(&ours[ours.len() - 4..], &theirs.rotors))
    };
    steps.iter().map(error).fold(0.0, f32::max)
}

#[test]
fn the_quadrotor_has_the_l2f_packages_steps_rewards_and_crashes() {
    let steps = beside_l2f("Quadrotor-v0", &[]);
    let state = largest_state_error(&steps);
    let reward =
        steps.iter().map(|(_, step, theirs)| (step.reward - theirs.reward).abs()).fold(0.0, f64::max);
    let crashes = steps.iter().filter(|(_, step, _)| step.terminated).count();
    println!(
        "{} steps, {crashes} crashes: the state differs by {state:e}, and the reward by {reward:e}",
        steps.len()
    );
    assert!(state <= 1e-4 && reward <= 1e-4 && crashes >= 250);
    assert!(steps.iter().all(|(_, step, theirs)| step.terminated == theirs.has_crashed));
}

#[test]
fn the_crazyflie_is_the_l2f_packages_stock_vehicle() {
    let calm = ["force_disturbance=0", "torque_disturbance=0", "setpoint_radius=0"];
    let exact = ["position_noise=0", "rotation_noise=0", "velocity_noise=0", "gyro_noise=0"];
    let state = largest_state_error(&beside_l2f("Crazyflie-v0", &[&calm[..], &exact].concat()));
    println!("the state differs by {state:e}");
    assert!(state <= 1e-4);
}

fn assert_flies_well(flights: &[Flights]) {
    assert_eq!(flights.len(), 6);
    for flight in flights {
        assert!(flight.stayed_up >= 95 && flight.median_error.unwrap() < 0.05, "{flight:?}");
    }
}

#[test]
fn the_shipped_crazyflie_and_its_c_source_fly_in_other_simulators_with_another_mass_and_a_delay() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/Crazyflie-v0.policy"), workshop.path("ours.policy")).unwrap();
    assert!(
        workshop.json("policy inspect ours.policy")["instructions"]["cortex-m4"].as_u64().unwrap() <= 10_000
    );
    let flights = fly(&workshop, "ours.policy", 20);
    assert_flies_well(&flights);

    workshop.run("policy export ours.policy --source --name pilot -o lib");
    workshop.run_tool("cc -O2 -shared -fPIC lib/src/pilot.c -o pilot.so");
    assert_eq!(fly(&workshop, "./pilot.so", 20), flights);
}

#[test]
fn raptor_imports_and_flies_as_its_own_package_does() {
    let (workshop, imported) = with_both_pilots();
    assert_eq!(imported["gate"], "passed");
    let score = workshop.json("policy eval raptor.policy");
    assert!(score["full_episodes"].as_u64().unwrap() >= 90, "{score}");
    for (ours, theirs) in fly(&workshop, "raptor.policy", 0).iter().zip(fly(&workshop, "raptor", 0)) {
        let gap = ours.median_error.unwrap() - theirs.median_error.unwrap();
        assert!(
            ours.stayed_up.abs_diff(theirs.stayed_up) <= 2 && gap.abs() < 0.003,
            "{ours:?} against {theirs:?}"
        );
    }
}

fn assert_default_hovers(seed: u32) {
    let workshop = Workshop::default();
    assert_eq!(
        workshop.json(&format!("trainer --env Quadrotor-v0 --seed {seed} --out run"))["gate"],
        "passed"
    );
    let score = workshop.json(&format!("policy eval run {FRESH}"));
    assert!(mean_return(&score) >= 440.0 && score["full_episodes"].as_u64().unwrap() >= 980, "{score}");
}

#[test]
fn the_default_quadrotor_run_hovers() {
    assert_default_hovers(1);
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn the_default_runs_fly_on_other_seeds_too() {
    [2, 3].into_iter().for_each(assert_default_hovers);
    let workshop = Workshop::default();
    assert_eq!(workshop.json("trainer --env Crazyflie-v0 --seed 2 --out run")["gate"], "passed");
    assert_flies_well(&fly(&workshop, "run/model.policy", 20));
}

#[test]
fn the_race_with_rltools_does_all_of_its_updates() {
    let workshop = Workshop::default();
    workshop.run("trainer --preset rltools-l2f --out run");
    let checkpoint = workshop.read("run/checkpoints/step-0000280000.safetensors");
    let (_, metadata) = safetensors::SafeTensors::read_metadata(&checkpoint).unwrap();
    let steps = ["critic0", "critic1", "actor"]
        .map(|name| &metadata.metadata().as_ref().unwrap()[&format!("{name}.adam_steps")]);
    assert_eq!(steps, ["17400", "17400", "8700"]);
}

#[test]
fn the_tuned_ranges_apply_beneath_the_users_and_a_resumed_run_keeps_its_own() {
    const MASS: &str = "mass=0.0235..0.038";
    const DELAY: &str = "action_delay=0..3";
    let workshop = Workshop::default();
    workshop.write("plain.toml", "randomize = []");
    let ranges = |run: &str| {
        PolicyFile::read(workshop.path(&format!("{run}/model.policy"))).unwrap().setup().unwrap().randomize
    };
    let cases: [(&str, &[&str]); 8] = [
        ("", &[MASS, DELAY]),
        ("--randomize arm=0.02..0.03", &[MASS, DELAY, "arm=0.02..0.03"]),
        ("--env-arg mass=0.033", &[DELAY]),
        ("--preset ppo-Crazyflie-v0 --action-delay 1", &[MASS]),
        ("--randomize none", &[]),
        ("--randomize none --randomize action_delay=0..3", &[DELAY]),
        ("--config plain.toml", &[]),
        ("--preset ppo", &[]),
    ];
    for (index, (flags, expected)) in cases.into_iter().enumerate() {
        let run = &format!("run{index}");
        workshop.run(&format!("trainer --env Crazyflie-v0 --steps 2048 --scored-episodes 1 --gate-steps 1000 --force {flags} --out {run}"));
        assert_eq!(ranges(run), expected, "{flags}");
        workshop.run(&format!("trainer --resume {run} --steps 4096 --force"));
        assert_eq!(ranges(run), expected, "{flags}, resumed");
    }
}

#[test]
fn a_flag_adds_to_a_files_arguments_and_fine_tuning_keeps_what_the_critic_read() {
    const BRIEF: &str =
        "trainer --env Crazyflie-v0 --steps 2048 --scored-episodes 1 --gate-steps 1000 --force";
    let workshop = Workshop::default();
    let setup =
        |run: &str| PolicyFile::read(workshop.path(&format!("{run}/model.policy"))).unwrap().setup().unwrap();
    workshop.write("own.toml", r#"env_arg = ["arm=0.04", "motor_lag_down=0.2"]"#);
    workshop.run(&format!(
        "{BRIEF} --config own.toml --env-arg motor_lag_down=0.1 --privileged arm,inertia_z --out first"
    ));
    assert_eq!(setup("first").env_arg, ["arm=0.04", "motor_lag_down=0.1"]);
    workshop.run(&format!("{BRIEF} --init-from first --out second"));
    assert_eq!(setup("second").privileged, setup("first").privileged);
}
