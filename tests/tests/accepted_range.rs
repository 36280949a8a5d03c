//! Tests what the commands say about a policy's ranges and scales, and about values beyond them.

use end_to_end::support;
use end_to_end::{Workshop, networks, repository};
use policy_runtime::internal::{DenseRow, Field as StoredField, Operation, Scale, Width};
use policy_toolchain::export_onnx;
use policy_toolchain::{Activation, FloatPolicy, Head};
use simulator::Field;

const SLIDER: &str =
    "trainer --env gym:battery.py:Slider --python ./python --steps 2048 --gate-steps 800 --scored-episodes 2";

fn with_slider() -> Workshop {
    let workshop = Workshop::with_python();
    std::fs::copy(repository("tests/python/battery.py"), workshop.path("battery.py")).unwrap();
    workshop
}

#[test]
fn a_field_that_hardly_varied_in_training_has_no_effect_and_is_named() {
    let workshop = with_slider();
    workshop.write("usual.csv", "0.5,12,25\n-0.5,12,25\n0.1,12,25\n");
    workshop.write("unusual.csv", "0.5,12.001,25.01\n-0.5,9,60\n0.1,13,0\n");
    for (run, flags) in [
        ("plain", ""),
        ("padded", "--observation-history 2 --history-padding zeros"),
        ("raw", "--normalize-observations false"),
    ] {
        let notes = workshop.notes(&format!("{SLIDER} {flags} --out {run}"));
        assert!(
            notes.contains("ignores what hardly varied in training, or never: volts, celsius"),
            "{notes}"
        );
        let [usual, unusual] =
            ["usual", "unusual"].map(|rows| workshop.run(&format!("policy run {run} --input {rows}.csv")));
        assert_eq!(usual, unusual, "{run}");
        assert_ne!(usual.lines().next(), usual.lines().nth(1), "{run} must still read its place");
        assert_eq!(workshop.json(&format!("policy check unusual.csv {run}"))["rows_outside"], 0);
    }
}

#[test]
fn a_field_that_hardly_varies_is_still_read_if_the_return_needs_it() {
    let workshop = with_slider();
    let flags = "--env-arg offset=300 --observation-noise 0,0.03,0 --steps 8192 --out run";
    let notes = workshop.notes(&format!("{} {flags}", SLIDER.replace("--steps 2048", "")));
    assert!(notes.contains("or never: volts, celsius\n"), "{notes}");
    workshop.write("rows.csv", "300.5,12,25\n300.5,11.5,25\n299.5,12,25\n");
    let actions: Vec<f32> =
        workshop.run("policy run run --input rows.csv").lines().map(|line| line.parse().unwrap()).collect();
    assert!(actions[0] == actions[1] && actions[0] < 0.0 && actions[2] > 0.0, "{actions:?}");
}

#[test]
fn a_small_action_gets_a_finer_scale_unless_one_is_declared() {
    let workshop = with_slider();
    let notes = workshop.notes(&format!("{SLIDER} --env-arg size=1e-4 --out run"));
    assert!(notes.contains("Q8.24 for action_0"), "{notes}");
    assert!(workshop.run("policy export run --c").contains("_FRACTION_BITS_OUT_ACTION_0 24"));
    let notes = workshop.notes(&format!("{SLIDER} --env-arg size=1e-4 --env-arg bits=16 --force"));
    assert!(notes.contains("scale of `action_0` is too coarse"), "{notes}");
}

#[test]
fn inspect_and_the_header_give_the_range_at_which_an_input_is_clamped() {
    let workshop = Workshop::default();
    let lander = workshop.json("policy inspect lander.policy");
    workshop.write("log.csv", "0,0,0,0,0,0,0,0\n");
    let checked = workshop.json("policy check log.csv lander.policy");
    let header = workshop.run("policy export lander.policy --c");
    let fields = lander["observations"].as_array().unwrap();
    assert!(fields.iter().any(|field| field["high"].as_f64() < field["space"][1].as_f64()), "{lander}");
    for (index, field) in fields.iter().enumerate() {
        let (name, high) = (field["name"].as_str().unwrap(), field["high"].as_f64().unwrap() as f32);
        assert_eq!(field["high"], checked["fields"][index]["high"]);
        assert!(header.contains(&format!("_HIGH_IN_{} ({high:?}f)", name.to_uppercase())), "{header}");
        let row = |value: f32| Vec::from_iter((0..8).map(|column| if column == index { value } else { 0.0 }));
        workshop.write("log.csv", networks::csv(&[row(high), row(high + 1e-4)]));
        assert!(workshop.notes("policy run lander.policy --input log.csv").contains("1 of 2 rows"), "{name}");
    }
}

#[test]
fn an_input_range_is_honoured_or_refused() {
    let workshop = Workshop::default();
    let spec = networks::spec(2, vec![Field::continuous("valve", "", -1.0, 1.0)]);
    let policy = FloatPolicy::new(spec, Head::Tanh).dense(vec![1e-5, 1.0], vec![0.0], Activation::Identity);
    workshop.write("valve.onnx", export_onnx(&policy).unwrap());
    let rows: Vec<_> =
        networks::observations(200, 2, 0).iter().map(|row| vec![9000.0 * row[0], row[1]]).collect();
    workshop.write("log.csv", "pressure (Pa),tilt (rad)\n".to_owned() + &networks::csv(&rows));
    let import = "policy import valve.onnx --calibration log.csv --input-range ranges.csv -o valve.policy";

    workshop.write("ranges.csv", "pressure,-100000,100000\ntilt (radians),-2,2\n");
    workshop.run(import);
    let fields = &workshop.json("policy inspect valve.policy")["observations"];
    assert_eq!([&fields[0]["low"], &fields[0]["high"], &fields[1]["high"]], [-1e5, 1e5, 2.0]);
    workshop.fails(&format!("{import} --fraction-bits 16"), "`pressure` has an --input-range to 100000");
    for ranges in
        ["tilt (deg),-30,30", "name,low (deg),high (deg)\ntilt,-30,30", "name,unit,low,high\ntilt,deg,-30,30"]
    {
        workshop.write("ranges.csv", ranges);
        workshop.fails(import, "`tilt` is in deg, and the policy takes it in rad");
    }
}

/// Returns a workshop with a valve policy whose normaliser clips at `clip` standard deviations, and a
/// recording of a tilt and a tiny leak.
fn with_valve(clip: f32) -> (Workshop, Vec<Vec<f32>>) {
    let workshop = Workshop::default();
    let spec = networks::spec(2, vec![Field::continuous("valve", "", -10.0, 10.0)]);
    let policy = FloatPolicy::new(spec, Head::Clip).normalize(vec![0.0; 2], vec![1.0, 1e-5], clip);
    let policy = policy.dense(vec![1.0, 0.5], vec![0.0], Activation::Identity);
    workshop.write("valve.onnx", export_onnx(&policy).unwrap());
    let rows = (0..16).map(|row| vec![row as f32 / 8.0 - 1.0, (row % 5) as f32 * 1e-5]).collect();
    (workshop, rows)
}

const IMPORT_VALVE: &str = "policy import valve.onnx --calibration log.csv -o valve.policy";

fn write_log(workshop: &Workshop, rows: &[Vec<f32>]) {
    workshop.write("log.csv", "tilt,leak\n".to_owned() + &networks::csv(rows));
}

#[test]
fn a_glitch_is_named_and_an_input_range_mends_it_on_any_line() {
    let (workshop, usual) = with_valve(f32::INFINITY);
    workshop.write("ranges.csv", "tilt,-2,2\n");
    for place in 0..usual.len() {
        let mut rows = usual.clone();
        rows.insert(place, vec![30000.0, 0.0]);
        write_log(&workshop, &rows);
        workshop.fails(IMPORT_VALVE, "`tilt` reaches 30000, far from its median");
        assert_eq!(workshop.json(&format!("{IMPORT_VALVE} --input-range ranges.csv"))["gate"], "passed");
    }
    workshop.write("ranges.csv", "tilt,-0.1,0.1\n");
    workshop.fails(&format!("{IMPORT_VALVE} --input-range ranges.csv"), "`tilt` leaves its --input-range in");
}

#[test]
fn a_range_that_the_normaliser_cuts_is_named_and_a_tiny_one_is_legible() {
    let (workshop, rows) = with_valve(5.0);
    write_log(&workshop, &rows);
    workshop.write("ranges.csv", "tilt,-2,2\nleak,-1,1\n");
    let notes = workshop.notes(&format!("{IMPORT_VALVE} --input-range ranges.csv"));
    assert!(notes.contains("where the normaliser clips, for leak\n"), "{notes}");
    let table = workshop.run("policy check log.csv valve.policy");
    assert!(table.contains("-5.00e-5 to 5.00e-5") && table.contains("-2.000 to 2.000"), "{table}");
}

#[test]
fn run_check_and_eval_count_a_hidden_layer_that_saturates() {
    // The third input, which is CartPole's angle, saturates the first layer beyond 0.008.
    let row = |weight| DenseRow { weights: vec![0, 0, weight, 0], bias: 0, scale: Scale::new(i16::MAX, 0) };
    let dense = Operation::Dense { width: Width::Int8, rows: vec![row(0), row(127)], relu: false };
    let mut blueprint = support::blueprint(vec![
        support::plain_inputs(4),
        dense,
        Operation::Argmax { choices: 2, logit_scale: 1.0 },
    ]);
    let names = ["observation_0", "observation_1", "observation_2", "observation_3"];
    blueprint.observations =
        names.map(|name| StoredField { name, count: 1, ..blueprint.observations[0] }).into();
    blueprint.actions[0].name = "action_0";
    let workshop = Workshop::default();
    workshop.write("steep.policy", support::bytes(&blueprint.encode().unwrap()));
    workshop.write("log.csv", "0,0,0.001,0\n0,0,0.1,0\n0,0,-0.1,0\n");

    let checked = workshop.json("policy check log.csv steep.policy");
    assert_eq!([&checked["rows_outside"], &checked["rows_saturated"]], [0, 2]);
    let [on_the_host, on_a_chip] = ["host", "qemu:cortex-m4"].map(|target| {
        let notes = workshop.notes(&format!("policy run steep.policy --input log.csv --on {target}"));
        assert!(notes.contains("2 of 3 rows saturate a hidden layer"), "{notes}");
        workshop.json(&format!("policy eval steep.policy --env CartPole-v1 --episodes 2 --on {target}"))
    });
    assert!(on_the_host["saturated_layers"].as_u64() > Some(10), "{on_the_host}");
    assert_eq!(on_the_host, on_a_chip);
    assert_eq!(workshop.json("policy eval lander.policy --episodes 2")["saturated_layers"], 0);
}
