//! Tests `policy stress`, on a task whose answer is known and on a real one.

use end_to_end::corners::{MACHINES, survival};
use end_to_end::{Workshop, repository};
use serde_json::{Value, json};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value}"))
}

fn sweep<'a>(found: &'a Value, key: &str) -> &'a Value {
    found["alone"]
        .as_array()
        .unwrap()
        .iter()
        .find(|sweep| sweep["key"] == key)
        .unwrap_or_else(|| panic!("{key} in {found}"))
}

fn trained(env: &str, flags: &str) -> Workshop {
    let workshop = Workshop::with_python();
    workshop.run(&format!("trainer --env gym:varied.py:{env} --python ./python {flags} --steps 1 --gate-steps 100 --force --out run"));
    workshop
}

#[test]
fn a_return_that_is_in_proportion_to_a_mass_is_kept_down_to_95_percent_of_it() {
    let workshop = trained("Scales", "");
    let found = workshop.json("policy stress run --episodes 5");
    let mass = sweep(&found, "mass");
    let [low, high] = [0, 1].map(|side| number(&mass["kept"][side]));
    assert!((0.95..0.99).contains(&low) && (2.8..3.5).contains(&high), "{mass}");
    assert_eq!(mass["refused"], json!([[4.0, "ValueError: too heavy"]]));
    assert!(
        sweep(&found, "legs")["points"]
            .as_array()
            .unwrap()
            .iter()
            .all(|point| number(&point["value"]).fract() == 0.0)
    );
    for key in [
        "action_delay",
        "action_lag",
        "action_gain",
        "observation_dropout",
        "observation_noise.observation_0",
        "observation_bias.observation_0",
    ] {
        assert!(sweep(&found, key)["points"].as_array().unwrap().len() > 3);
    }
    let figure = workshop.text("run/model.stress.svg");
    assert!(
        figure.starts_with("<svg")
            && ["mass", "survival", "together"].iter().all(|word| figure.contains(word))
    );
    workshop.fails("policy stress run --vary mass=1..4", "with `mass` at 4");
}

#[test]
fn the_corners_are_those_of_training_unless_others_are_asked_for() {
    let workshop = trained("Scales", "--randomize mass=2..3 --randomize legs=2..4");
    let found = workshop.json("policy stress run --episodes 5");
    assert_eq!(sweep(&found, "mass")["nominal"], 2.5);
    let corners = found["together"]["corners"].as_array().unwrap();
    let values: Vec<_> = corners.iter().map(|corner| corner["values"].clone()).collect();
    assert_eq!(json!(values), json!([[2.0, 2.0], [2.0, 4.0], [3.0, 2.0], [3.0, 4.0]]));
    assert!(
        corners
            .iter()
            .all(|corner| (number(&corner["mean_return"]) - 50.0 * number(&corner["values"][0])).abs() < 0.1)
    );
    let found = workshop.json("policy stress run --episodes 5 --vary mass=1..2 --vary action_delay=0..1");
    assert_eq!(found["together"]["keys"], json!(["mass", "action_delay"]));
}

#[test]
fn a_batched_simulator_has_each_argument_varied_alone_even_one_that_all_its_copies_share() {
    let found = trained("ManyScales", "")
        .json("policy stress run --episodes 8 --vary tare=0..1 --vary mass=0.5..2 --vary height=0..1");
    for (key, expected) in [
        ("tare", (|tare| 5.0 * (1.0 - tare)) as fn(f64) -> f64),
        ("mass", |mass| 5.0 * (mass - 0.5)),
        ("height", |_| 2.5),
    ] {
        for point in sweep(&found, key)["points"].as_array().unwrap() {
            assert!(
                (number(&point["mean_return"]) - expected(number(&point["value"]))).abs() < 1e-9,
                "{key}: {point}"
            );
        }
    }
}

#[test]
fn corners_that_change_nothing_keep_the_return_though_the_starts_differ_much() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/Pendulum-v1.policy"), workshop.path("rod.policy")).unwrap();
    let found =
        workshop.json("policy stress rod.policy --vary g=9.9999..10.0001 --vary observation_noise=0..1e-6");
    let corners = &found["together"]["corners"];
    assert!((0..4).all(|corner| corners[corner]["is_kept"] == true), "{corners}");
    let [nominal, pooled] = [&found["nominal"], &found["together"]["margins"][4]]
        .map(|trial| number(&trial["return_interval"][0]));
    assert!((nominal - pooled).abs() < 1.0, "{nominal} and {pooled}");
}

#[test]
fn a_point_is_what_eval_finds_there() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/CartPole-v1.policy"), workshop.path("pole.policy")).unwrap();
    let command = "policy stress pole.policy --vary action_delay=0..4 -o delay.svg";
    let found = workshop.json(command);
    for point in sweep(&found, "action_delay")["points"].as_array().unwrap() {
        let score = workshop.json(&format!(
            "policy eval pole.policy --episodes 50 --action-delay {}",
            number(&point["value"])
        ));
        assert_eq!(point["mean_return"], score["mean_return"]);
        assert_eq!(number(&point["survival"]), number(&score["full_episodes"]) / 50.0);
    }
    assert!(workshop.run(command).contains("action_delay  alone from 0 to 2"));

    workshop.write("notes.svg", "my notes");
    for (flags, cause) in [
        ("--vary lenght=1..2", "did you mean `length`?"),
        ("--vary length=2..1", "is empty"),
        ("--episodes 2", "from 5"),
        ("-o notes.svg", "notes.svg"),
        ("-o figure.png", "must end in .svg"),
    ] {
        workshop.fails(&format!("policy stress pole.policy {flags}"), cause);
    }
    assert_eq!(workshop.text("notes.svg"), "my notes");
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn a_randomised_policy_survives_the_corners_where_a_nominal_one_falls() {
    for machine in MACHINES {
        let [[nominal, _], [randomised, _]] =
            machine.stress_both(&Workshop::with_examples(), 1).each_ref().map(survival);
        assert!(nominal < 0.5 && randomised >= 0.9, "{}: {nominal} and {randomised}", machine.name);
    }
}
