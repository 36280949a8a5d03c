//! Tests the default for an environment that has no preset, and what a run says when it falls short.

use end_to_end::{Workshop, mean_return, repository};

fn counts(workshop: &Workshop, flags: &str) -> [i64; 3] {
    let out = flags.replace(' ', "");
    let stop = "--stop-at-return -1e9 --evaluate-every 1 --gate-steps 200 --scored-episodes 1 --force";
    workshop.run(&format!("trainer --env Pendulum-v1 --preset ppo {flags} {stop} --out run{out}"));
    let config = workshop.text(&format!("run{out}/config.toml"));
    let count =
        |key: &str| config.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(" = ")?.parse().ok());
    ["envs", "rollout_steps", "batch_size"].map(|key| count(key).unwrap())
}

#[test]
fn a_shorter_run_keeps_its_updates_and_fewer_copies_keep_the_samples() {
    let workshop = Workshop::default();
    assert_eq!(counts(&workshop, ""), [64, 128, 1024]);
    assert_eq!(counts(&workshop, "--steps 1e6"), [32, 128, 512]);
    assert_eq!(counts(&workshop, "--steps 5e4"), [16, 128, 256]);
    assert_eq!(counts(&workshop, "--envs 4"), [4, 2048, 1024]);
}

#[test]
fn an_actuator_in_watts_needs_no_wrapper() {
    let workshop = Workshop::with_python();
    let oven = repository("tests/machines/plants.py");
    let outcome = workshop.json(&format!(
        "trainer --env gym:{}:Oven --python ./python --steps 3e5 --gate-steps 10000 --force --out run",
        oven.display()
    ));
    // A heater that stays near 0 W returns about -30,000.
    assert!(mean_return(&outcome) > -4000.0, "{outcome}");
    assert_eq!(workshop.json("policy inspect run")["actions"][0]["high"], 1500.0);
}

#[test]
fn held_noise_finds_a_goal_that_takes_a_long_push_and_a_run_without_it_says_that_it_did_not_learn() {
    let workshop = Workshop::default();
    let car = "trainer --env MountainCarContinuous-v0 --preset ppo --gate-steps 10000 --force";
    let notes = workshop.notes(&format!("{car} --out run"));
    assert!(mean_return(&workshop.json("policy eval run")) > 85.0 && !notes.contains("warning"), "{notes}");
    let notes = workshop.notes(&format!("{car} --held-noise-share 0 --initial-deviation 0.3"));
    assert!(
        notes.contains("did not learn") && notes.contains("doing nothing") && notes.contains("--curriculum"),
        "{notes}"
    );
}

#[test]
fn a_run_that_is_cut_short_says_how_to_train_on() {
    let notes = Workshop::default().notes(
        "trainer --env LunarLanderContinuous-v2 --preset ppo --steps 2e5 --gate-steps 10000 --force --out run",
    );
    assert!(notes.contains("still improving") && notes.contains("--resume run --steps 600000"), "{notes}");
}
