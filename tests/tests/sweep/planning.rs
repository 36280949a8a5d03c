use end_to_end::Workshop;

fn planned(flags: &str) -> Vec<String> {
    Workshop::default().run(&format!("trainer sweep --dry-run {flags}")).lines().map(str::to_owned).collect()
}

#[test]
fn the_default_sweep_has_49_jobs_a_seed_and_a_dry_run_prints_only_them() {
    let workshop = Workshop::default();
    // With no PATH and no home, nothing could be installed.
    let output = workshop.command("trainer sweep --dry-run").env_clear().output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(0), String::new()));
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(text.lines().count(), 3 * 49);
    for seed in 1..=3 {
        let counts = ["ppo", "a2c", "dqn", "vpg"]
            .map(|algo| text.matches(&format!("--algo {algo} --seed {seed}")).count());
        assert_eq!(counts, [15, 15, 8, 11]);
    }
    assert!(
        text.starts_with("trainer --env CartPole-v1 --algo ppo --seed 1 --preset suite-ppo-CartPole-v1\n")
    );
    assert!(!workshop.path("runs").exists());
}

#[test]
fn the_first_flag_in_the_suites_order_picks_the_tasks() {
    for (flags, count, first) in [
        ("--microrts-ai --no-mask-microrts --microrts --procgen", 4, "procgen-coinrun-easy"),
        ("--microrts-ai --no-mask-microrts --microrts", 3, "MicrortsMining-v1"),
        ("--microrts-ai --no-mask-microrts", 3, "MicrortsMining-v1-NoMask"),
        ("--microrts-ai", 2, "MicrortsDefeatCoacAIShaped-v3"),
        ("", 4, "Acrobot-v1"),
    ] {
        let jobs = planned(&format!("-s 1 -e Acrobot-v1 {flags}"));
        assert!(
            jobs.len() == count && jobs[0].starts_with(&format!("trainer --env {first} --algo ppo")),
            "{jobs:?}"
        );
    }
}

#[test]
fn unsuitable_pairs_are_skipped_with_a_note() {
    let workshop = Workshop::with_python();
    let mut command = workshop.command("trainer sweep --dry-run -s 7 --python ./python");
    let envs = "Pendulum-v1 gym:environments.py:Counter-v0 AntBulletEnv-v0 LunarLander-v3 LunarLander-v2";
    let output = end_to_end::succeed(command.args(["-a", "dqn SAC", "-e", envs]));
    let (jobs, notes) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let pairs: Vec<_> =
        jobs.lines().map(|line| line.split(' ').skip(2).step_by(2).take(2).collect::<Vec<_>>()).collect();
    assert_eq!(
        pairs,
        [
            ["gym:environments.py:Counter-v0", "dqn"],
            ["LunarLander-v2", "dqn"],
            ["Pendulum-v1", "sac"],
            ["gym:environments.py:Counter-v0", "sac"],
            ["AntBulletEnv-v0", "sac"],
            ["LunarLander-v2", "sac"]
        ]
    );
    assert!(notes.contains("skipping dqn on Pendulum-v1, AntBulletEnv-v0:"), "{notes}");
}

#[test]
fn a_grid_multiplies_the_jobs_of_the_algorithms_that_have_its_keys() {
    let jobs =
        planned("-a ppo dqn -e CartPole-v1 -s 1 --preset tuned --set epochs=1,2 --set hidden=[8,8],[16]");
    let settings: Vec<_> =
        jobs.iter().map(|job| job.split_once("--seed 1 ").unwrap().1.replace('\'', "")).collect();
    let expected = [
        "--set epochs=1 --set hidden=[8,8]",
        "--set epochs=1 --set hidden=[16]",
        "--set epochs=2 --set hidden=[8,8]",
        "--set epochs=2 --set hidden=[16]",
        "--set hidden=[8,8]",
        "--set hidden=[16]",
    ];
    assert_eq!(settings, expected);
}

#[test]
fn a_preset_brings_its_algorithm_and_sac_skips_pictures_with_continuous_actions() {
    assert_eq!(planned("-s 1 -e PongNoFrameskip-v4 --preset short-atari").len(), 1);
    assert_eq!(planned("-s 1 -a sac").len(), 14);
    assert!(
        Workshop::default().notes("trainer sweep --dry-run -a sac").contains("skipping sac on CarRacing-v0:")
    );
}

#[test]
fn one_value_of_an_earlier_grid_is_the_same_job() {
    let (workshop, line) = (
        Workshop::default(),
        format!("trainer sweep -a ppo -e CartPole-v1 -s 1 --steps 64 {}", super::QUICK),
    );
    workshop.run(&format!("{line} --set gamma=0.5,0.9"));
    assert!(workshop.notes(&format!("{line} --set gamma=0.9")).contains("1 of 1 jobs are finished"));
    workshop.run(&format!("{line} --set gamma=0.7"));
    assert_eq!(super::sheet(&workshop, "runs/benchmark/report.csv").len(), 3);
}

#[test]
fn bad_input_is_named_before_anything_is_written() {
    let workshop = Workshop::default();
    for (flags, cause) in [
        ("-a ppo,dqn", "choose from ppo, a2c"),
        ("-s 1 x", "cannot hold `x`"),
        ("-e CartPole-v7", "did you mean `CartPole-v1`"),
        ("-a dqn -e Pendulum-v1", "no algorithm suits"),
        ("-j 0", "--jobs"),
        ("-p ../up", "-p cannot be"),
        ("--steps 10,500", "no commas"),
        ("--steps 0", "`steps` must be at least 1"),
        ("--set gama=0.9", "did you mean `gamma`"),
        ("--set gamma=0.9,2", "`gamma` must be from 0 to 1"),
        ("--set gamma=0.9,high", "cannot be \"high\""),
        ("--set seed=1,2", "use -s"),
        ("-a dqn --set epochs=2", "`epochs` means nothing"),
        ("--preset mujoko", "did you mean `mujoco`"),
        ("--config missing.toml", "missing.toml"),
        ("--sbatch --mem=1G", "needs --on slurm"),
    ] {
        workshop.fails(&format!("trainer sweep {flags}"), cause);
    }
    assert!(!workshop.path("runs").exists());
}

#[test]
fn a_setting_must_apply_to_one_of_the_jobs() {
    let workshop = Workshop::default();
    let sweep = "trainer sweep -a ppo -s 1 --steps 256 --set initial_deviation=0.5";
    workshop.fails(&format!("{sweep} -e CartPole-v1"), "none of the jobs: `initial_deviation` does nothing");
    let mixed = format!("{sweep} -e CartPole-v1 Pendulum-v1 {}", super::QUICK);
    let commands = workshop.run(&format!("{mixed} --dry-run"));
    assert!(commands.lines().map(|line| line.contains("initial_deviation")).eq([false, true]), "{commands}");
    let notes = workshop.notes(&mixed);
    assert!(
        notes.contains("only 1 update,") && notes.contains("CartPole-v1-ppo-seed1, and likewise 1 more"),
        "{notes}"
    );
    // The setting is accepted now, as the project was begun with it.
    workshop.run(&format!("{sweep} -e CartPole-v1 {}", super::QUICK));
}
