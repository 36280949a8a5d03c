//! Tests what the commands' help shows, and their hints for an unknown name.

use end_to_end::Workshop;

const EVERYDAY: [&str; 7] = [
    "trainer",
    "trainer distill",
    "trainer test",
    "trainer sweep",
    "policy import",
    "policy eval",
    "policy stress",
];

#[test]
fn only_help_all_shows_the_research_tasks() {
    let workshop = Workshop::default();
    let words = [
        "overcooked:",
        "babyai",
        "chemistry",
        "grader",
        "cloning",
        "soup",
        "sender",
        "--partner",
        "--shaping-horizon",
        "corpus",
    ];
    let names_a_task = |line: String| {
        let help = workshop.run(&line).to_lowercase();
        words.iter().find(|word| help.contains(*word))
    };
    for command in EVERYDAY {
        for flag in ["-h", "--help"] {
            assert_eq!(names_a_task(format!("{command} {flag}")), None, "{command} {flag}");
        }
        assert!(workshop.run(&format!("{command} --help")).contains("--help-all"), "{command}");
        assert!(workshop.run(&format!("{command} --help-all")).contains("BabyAI"), "{command}");
    }
    let all = workshop.run("trainer --help-all");
    assert!(
        ["corpus", "--len-message", "--grader-model", "--rules", "--split"]
            .iter()
            .all(|word| all.contains(word))
    );
    assert!(workshop.run("trainer corpus --help").contains("--len-message"));
}

#[test]
fn an_unknown_name_gets_the_nearest_few() {
    let workshop = Workshop::default();
    for (flags, hint) in [
        ("--env lander", "are LunarLander-v2, LunarLander-v3, LunarLanderContinuous-v2. `trainer envs`"),
        ("--preset quadrotor", "large-batch-quadrotor"),
        ("--env CartPole-v1 --set rate=1", "_rate"),
        ("--env zzz", "the nearest"),
    ] {
        let error = String::from_utf8(workshop.command(&format!("trainer {flags}")).output().unwrap().stderr)
            .unwrap();
        assert!(error.contains(hint) && error.len() < 250, "{error}");
    }
}

#[test]
fn the_help_gives_the_default_that_a_plain_run_takes() {
    let help = Workshop::default().run("trainer --help").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(help.contains("stepped together [default: 64 in PPO's own preset, and otherwise 8]"), "{help}");
}
