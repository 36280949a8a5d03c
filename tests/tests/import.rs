//! Tests `policy import`.

use std::collections::HashMap;

use end_to_end::{Workshop, largest_difference, networks, python, repository};
use policy_toolchain::export_onnx;
use policy_toolchain::internal::OnnxModel;
use policy_toolchain::{Activation, FloatPolicy, Head};
use simulator::Field;

const INPUTS: usize = 5;

/// Returns a workshop with `states.csv` to calibrate on, and the rows that it wrote to `fresh.csv`.
fn workshop() -> (Workshop, Vec<Vec<f32>>) {
    let (workshop, fresh) = (Workshop::default(), networks::observations(200, INPUTS, 2));
    workshop.write("states.csv", networks::csv(&networks::observations(2000, INPUTS, 1)));
    workshop.write("fresh.csv", networks::csv(&fresh));
    (workshop, fresh)
}

fn imported_actions(workshop: &Workshop, name: &str) -> Vec<f32> {
    workshop.run(&format!("policy import {name}.onnx --calibration states.csv -o {name}.policy"));
    let actions = workshop.run(&format!("policy run {name}.policy --input fresh.csv"));
    actions.split_terminator([',', '\n']).map(|value| value.parse().unwrap()).collect()
}

#[test]
fn every_activation_and_head_comes_back_from_onnx() {
    use Activation::*;
    let (workshop, fresh) = workshop();
    let continuous = [Field::continuous("a", "", -1.0, 3.0), Field::continuous("b", "", -2.0, 2.0)];
    let discrete = [Field::discrete("a", 3), Field::discrete("b", 4)];
    let heads = [
        (Head::Clip, &continuous[..]),
        (Head::Tanh, &continuous),
        (Head::Argmax, &discrete[..1]),
        (Head::Argmax, &discrete),
    ];
    for activation in [Relu, LeakyRelu(0.1), Tanh, Sigmoid, Elu(1.0), Swish, Softplus, Mish, Gelu] {
        for (head, actions) in heads {
            let policy =
                networks::network(networks::spec(INPUTS, actions.into()), &[17, 9], activation, head);
            workshop.write("net.onnx", export_onnx(&policy).unwrap());
            let graph = OnnxModel::load(&workshop.read("net.onnx"), INPUTS).unwrap();
            let expected: Vec<f32> = fresh.iter().flat_map(|row| graph.run(row).unwrap().remove(0)).collect();
            let found = imported_actions(&workshop, "net");
            assert_eq!(found.len(), expected.len());
            let misses = found
                .iter()
                .zip(&expected)
                .filter(|(found, expected)| (*found - *expected).abs() > 0.04)
                .count();
            assert!(misses <= expected.len() / 50, "{activation:?} and {head:?}: {misses} misses");
        }
    }
}

#[test]
fn other_exporters_graphs_import_or_say_why_not() {
    let (workshop, fresh) = workshop();
    let expected: HashMap<String, Vec<f32>> =
        python("foreign_graphs.py", [workshop.path(""), format!("{fresh:?}").into()]);
    for name in ["pytorch", "keras", "normalised", "residual", "sine"] {
        let largest = expected[name].iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
        assert!(
            largest_difference(&imported_actions(&workshop, name), &expected[name]) < 0.02 * largest,
            "{name}"
        );
    }
    workshop.fails(
        "policy import keras.onnx --calibration states.csv -o out.policy --head argmax",
        "its own Tanh head",
    );
    assert!(!workshop.path("out.policy").exists());

    workshop.run("policy import pytorch.onnx --calibration states.csv -o out.policy --head argmax");
    assert!(workshop.run("policy inspect out.policy").contains("Policy<5, 1,"));
}

#[test]
fn each_librarys_export_gives_its_deterministic_action() {
    let (workshop, fresh) = workshop();
    let expected: HashMap<String, Vec<f32>> =
        python("exporters.py", [workshop.path(""), format!("{fresh:?}").into()]);
    assert_eq!(expected.len(), 22);
    for (name, expected) in &expected {
        let found = imported_actions(&workshop, name);
        assert_eq!(found.len(), expected.len(), "{name}");
        let range = largest_difference(expected, &vec![expected[0]; expected.len()]);
        let misses = found
            .iter()
            .zip(expected)
            .filter(|(found, expected)| (*found - *expected).abs() > 0.02 * range)
            .count();
        assert!(range > 0.0 && misses <= expected.len() / 50, "{name}: {misses} misses");
    }
    let import =
        |arguments: &str| format!("policy import {arguments} --calibration states.csv -o out.policy");
    assert!(workshop.notes(&import("godot.onnx")).contains("dropping the input `state_ins`"));
    workshop.fails(&import("twins.onnx"), "one of `left` [1, 2], `right` [1, 3] with --output");
    workshop.fails(
        &import("tangent.onnx"),
        "at the Tan node `/1/Tan`: the operator is not supported here. The supported ones are Abs, Add,",
    );
    workshop.fails(&import("doubtful.onnx"), "not clear which output");
    workshop.fails(&import("softmax.onnx"), "pass --head argmax");
    for (arguments, cause) in [
        ("squashed.onnx", "pass --head tanh"),
        ("forbidding.onnx", "forbid choices instead of allowing them"),
        ("forgetful.onnx", "no input holds its state"),
        ("masked_sensors.onnx --observation-history 5", "pass --history-terms"),
    ] {
        workshop.fails(&import(arguments), cause);
    }
    for (arguments, action) in [
        ("squashed.onnx --head tanh", "action_1             Q16.16, -1 to 1"),
        ("masked_sensors.onnx", "Policy<5, 2,"),
        ("twins.onnx --output right", "action_2             Q16.16, -inf to inf"),
        ("twins.onnx --output left --head clip", "action_1             Q16.16, -1 to 1"),
        ("twins.onnx --output left --head tanh", "action_1             Q16.16, -1 to 1"),
        ("softmax.onnx --head argmax", "one of 3"),
    ] {
        workshop.run(&import(&format!("{arguments} --force")));
        assert!(workshop.run("policy inspect out.policy").contains(action), "{arguments}");
    }
}

#[test]
fn a_calibration_header_names_the_fields_and_a_range_can_be_given() {
    let (workshop, _) = workshop();
    let actions = vec![Field::continuous("a", "", -9.0, 9.0)];
    let network = networks::network(networks::spec(INPUTS, actions), &[8], Activation::Relu, Head::Clip);
    workshop.write("net.onnx", export_onnx(&network).unwrap());
    let import = |flags: &str| {
        workshop.json(&format!("policy import net.onnx -o net.policy {flags}"))["report"].clone()
    };
    let (rows, plain) = (workshop.text("states.csv"), import("--calibration states.csv"));

    let reversed = rows.lines().map(|row| format!("0;{}\n", row.rsplit(',').collect::<Vec<_>>().join(";")));
    workshop.write(
        "numbered.csv",
        format!("reward;obs_4;obs_3;obs_2;obs_1;obs_0\n{}", reversed.collect::<String>()),
    );
    let bounds = |report: &serde_json::Value| {
        (0..INPUTS).map(|input| report["inputs"][input]["low"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(bounds(&import("--calibration numbered.csv")), bounds(&plain));

    workshop.write(
        "named.csv",
        format!(
            "Time (ms),tilt [rad],b,c,d,e\n{}",
            rows.lines().map(|row| format!("5,{row}\n")).collect::<String>()
        ),
    );
    workshop.write("ranges.csv", "max,field,min,note\n40,Tilt,-30,x\n");
    let tilt = &import("--calibration named.csv --input-range ranges.csv")["inputs"][0];
    assert_eq!(
        *tilt,
        serde_json::json!({ "name": "tilt", "low": -30.0, "high": 40.0, "source": "--input-range" })
    );
    assert!(workshop.run("policy inspect net.policy").contains("in units of rad"));
}

#[test]
fn a_tanh_is_stretched_to_the_environments_bounds_unless_a_clip_is_asked_for() {
    let workshop = Workshop::default();
    let spec = networks::spec(3, vec![Field::continuous("a", "", -1.0, 1.0)]);
    let network = FloatPolicy::new(spec, Head::Tanh).dense(vec![0.0; 3], vec![0.5], Activation::Identity);
    workshop.write("net.onnx", export_onnx(&network).unwrap());
    workshop.write("input.csv", "1,0,0");
    for (flags, stretch) in [("", 2.0), ("--head clip", 1.0)] {
        let notes =
            workshop.notes(&format!("policy import net.onnx --env Pendulum-v1 -o net.policy {flags}"));
        let torque: f32 = workshop.run("policy run net.policy --input input.csv").trim().parse().unwrap();
        assert!((torque - stretch * 0.5f32.tanh()).abs() < 1e-3, "{flags}: {torque}");
        assert_eq!(notes.contains("is stretched"), flags.is_empty());
    }
}

#[test]
fn a_history_is_read_in_the_order_that_is_given_and_the_import_says_which() {
    let (workshop, fresh) = workshop();
    let spec = networks::spec(3 * INPUTS, vec![Field::continuous("a", "", -9.0, 9.0)]);
    let means = (0..3 * INPUTS).map(|input| input as f32 / 20.0).collect();
    let network = networks::network(spec, &[16], Activation::Tanh, Head::Clip);
    workshop.write(
        "net.onnx",
        export_onnx(&network.normalize(means, vec![0.8; 3 * INPUTS], f32::INFINITY)).unwrap(),
    );
    let graph = OnnxModel::load(&workshop.read("net.onnx"), 3 * INPUTS).unwrap();
    let import = |flags: &str| {
        format!("policy import net.onnx --calibration states.csv --weights int16 -o net.policy {flags}")
    };
    for (flags, terms, note) in [
        ("", vec![(0, 5)], "as whole observations"),
        ("--history-terms 2,1,2", vec![(0, 2), (2, 3), (3, 5)], "for terms of 2,1,2 values"),
    ] {
        assert!(workshop.notes(&import(&format!("--observation-history 3 {flags}"))).contains(note));
        let expected = |step: usize| {
            let frames = [2, 1, 0].map(|age| &fresh[step.saturating_sub(age)]);
            let inputs: Vec<_> =
                terms.iter().flat_map(|&(start, end)| frames.map(|frame| &frame[start..end])).collect();
            graph.run(&inputs.concat()).unwrap()[0][0]
        };
        let found: Vec<f32> = workshop
            .run("policy run net.policy --input fresh.csv")
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        let error = largest_difference(&found, &(0..fresh.len()).map(expected).collect::<Vec<_>>());
        assert!(error < 0.01, "{flags}: {error}");
    }
    for (flags, cause) in [
        ("--observation-history 3 --history-terms 2,2", "add up to 5"),
        ("--observation-history 3 --history-terms 5,0", "add up to 5"),
        ("--observation-history 4", "15 inputs cannot hold"),
        ("--history-terms 5,10", "pass --observation-history too"),
        ("--history-padding zeros", "pass --observation-history too"),
    ] {
        workshop.fails(&import(flags), cause);
    }
}

#[test]
fn a_flag_that_needs_an_environment_is_refused_without_one() {
    let (workshop, _) = workshop();
    let spec = networks::spec(INPUTS, vec![Field::continuous("a", "", -9.0, 9.0)]);
    workshop.write(
        "net.onnx",
        export_onnx(&networks::network(spec, &[8], Activation::Relu, Head::Clip)).unwrap(),
    );
    let import = "policy import net.onnx --calibration states.csv -o net.policy";
    for flag in [
        "--action-repeat 2",
        "--action-delay 1",
        "--observation-noise 0.1",
        "--env-arg g=9",
        "--allow-wrapper Mine",
        "--python python3",
        "--env-timeout 30",
        "--sample-actions true",
        "--rules old",
        "--no-comm",
        "--objects 3",
        "--max-loss 1",
        "--gate-steps 100",
    ] {
        let name = flag.split(' ').next().unwrap();
        workshop.fails(&format!("{import} {flag}"), &format!("without an environment, {name} cannot apply"));
    }
    assert!(!workshop.path("net.policy").exists());
    workshop.run(&format!("{import} --period 0.004"));
    assert!(workshop.run("policy inspect net.policy").contains("period       0.004 s"));
}

#[test]
fn a_wrappers_statistics_are_not_applied_twice() {
    let workshop = Workshop::with_python();
    let spec = networks::spec(3, vec![Field::continuous("a", "", -2.0, 2.0)]);
    let network = networks::network(spec, &[8], Activation::Tanh, Head::Clip);
    let play = "policy eval net.onnx --episodes 1 --python ./python --env gym:environments.py:Wrapped-v0 --env-arg by=rescale";
    for (mean, is_the_wrappers) in [(vec![-1.0, -1.0, -8.0], true), (vec![0.5; 3], false)] {
        let mut graph = export_onnx(&network.clone().normalize(mean, vec![2.0, 2.0, 16.0], 9.0)).unwrap();
        // Our own graphs are known to hold their wrappers, so this one gets another producer's name.
        let producer = graph.windows(16).position(|name| name == b"policy-toolchain").unwrap();
        graph[producer] = b'x';
        workshop.write("net.onnx", graph);
        match is_the_wrappers {
            true => workshop.fails(play, "would do just the same again"),
            false => _ = workshop.run(play),
        }
    }
}

#[test]
fn the_imported_lander_lands() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/LunarLander-v2.onnx"), workshop.path("lander.onnx")).unwrap();
    assert_eq!(
        workshop.json("policy import lander.onnx --env LunarLander-v2 -o again.policy")["gate"],
        "passed"
    );
    assert!(workshop.json("policy eval again.policy")["mean_return"].as_f64().unwrap() >= 270.0);
}

#[test]
fn mistakes_are_named() {
    let (workshop, _) = workshop();
    std::fs::copy(repository("models/LunarLander-v2.onnx"), workshop.path("lander.onnx")).unwrap();
    workshop.write("short.onnx", &workshop.read("lander.onnx")[..5000]);
    let cases = [
        ("lander.onnx --calibration states.csv", "5 columns"),
        ("lander.onnx --env CartPole-v1", "takes 8 inputs, and CartPole-v1 observes 4"),
        ("lander.onnx --env LunarLander-v2 --output actoin", "did you mean `action`?"),
        ("lander.onnx --state action", "IN=OUT"),
        ("lander.onnx --env LunarLander-v2 --output action,action", "twice"),
        ("short.onnx --env LunarLander-v2", "cut short"),
        ("states.csv --env LunarLander-v2", "not an ONNX, TorchScript or TFLite file"),
    ];
    for (arguments, cause) in cases {
        workshop.fails(&format!("policy import {arguments} -o out.policy"), cause);
    }
    workshop.fails("policy import lander.onnx --env LunarLander-v2 -o lander.onnx", "is an input");
}
