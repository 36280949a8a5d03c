//! Tests policies that observe images, from the float graph through the gate.

use std::time::{Duration, Instant};

use end_to_end::pictures::{self, Sketch, Spot, spec};
use end_to_end::{Workshop, largest_difference, networks, python};
use policy_toolchain::Activation::{Identity, Relu, Tanh};
use policy_toolchain::internal::{
    Agent, FloatAgent, GateFlags, Runner, check_budget, fold_adapter, play_all,
};
use policy_toolchain::{
    FloatPolicy, Head, PolicyFile, QuantizeOptions, Quantized, Target, Verdict, Weights, Window, quantize,
};
use policy_toolchain::{Score, export_onnx};
use serde_json::{Value, json};
use simulator::internal::{Adapter, HistoryConfig, Setup, Task};
use simulator::{Field, Image, Spec};

const CELL: [u32; 7] = [6, 4, 4, 4, 4, 7, 49];

fn gate(policy: &FloatPolicy, steps: u64) -> Quantized {
    let make = || Spot::make(policy.interface());
    let mut options = QuantizeOptions::with_env(&make);
    options.steps = Some(steps);
    quantize(policy, &options).unwrap()
}

fn attempts(quantized: &Quantized) -> Vec<Value> {
    serde_json::from_str::<Value>(&quantized.report_json()).unwrap()["attempts"].as_array().unwrap().clone()
}

fn sampling() -> Setup {
    Setup { sample_actions: true, ..Setup::default() }
}

/// Returns a policy that stacks the latest `frames` of `plain`. `sketch` gets the stacked spec.
fn stacked(
    plain: Spec,
    frames: usize,
    pads_with_zeros: bool,
    sketch: impl Fn(Spec) -> Sketch,
) -> FloatPolicy {
    let history = HistoryConfig { observations: frames, actions: 0, pads_with_zeros };
    let adapter = Adapter::new(plain).with_history(history).unwrap();
    fold_adapter(sketch(adapter.spec()).policy(), &adapter, &Setup::default())
}

fn steering(image: Image, count: usize) -> Spec {
    let actions = (0..count).map(|index| Field::continuous(&format!("push[{index}]"), "", -4.0, 4.0));
    Spec::of_image("Spot", Duration::ZERO, image, actions.collect())
}

/// Returns a policy that solves [`Spot`] from the brightness of each quarter.
fn spotter(spec: Spec, setup: &Setup) -> FloatPolicy {
    let quarters = (0..16).map(|index| if index % 5 == 0 { 20.0 } else { 0.0 }).collect();
    let policy = FloatPolicy::new(spec.clone(), Head::Argmax)
        .convolution(Window::new(2, 2, 0), vec![0.25; 4], vec![-0.05], Relu)
        .max_pool(Window::new(4, 4, 0))
        .dense(quarters, vec![0.0; 4], Identity);
    fold_adapter(policy, &Adapter::new(spec), setup)
}

/// Returns policies that cover every kind of layer, every head, and images that are not square.
fn small_policies() -> Vec<FloatPolicy> {
    let (colour, grid) = (Image::new(12, 10, 3), Image::new(8, 4, 5).with_brightest(1));
    let sketch = |spec, activation| Sketch::new(spec, Head::Argmax, activation);
    vec![
        sketch(spec(colour, &[5]), Relu).impala(&[6, 8], 16).policy(),
        sketch(spec(colour.with_planes(2), &[5]), Tanh).impala(&[5], 16).policy(),
        sketch(spec(grid, &[3, 4].repeat(32)).masked(), Relu).gridnet(&[8, 12], 7).policy(),
        sketch(spec(grid, &[3, 4].repeat(32)), Tanh).gridnet(&[8, 12], 7).policy(),
        stacked(spec(colour, &[4, 9]).masked(), 3, false, |spec| sketch(spec, Relu).micro_rts(20)),
        stacked(spec(colour, &[4]), 2, true, |spec| sketch(spec, Tanh).residual().ending(12)),
        stacked(spec(colour, &[4]), 2, true, |spec| sketch(spec, Relu).ending(12)),
        Sketch::new(steering(colour, 3), Head::Clip, Relu)
            .convolution(6, [5, 2, 2])
            .activated()
            .average_pool([3, 2, 1])
            .ending(16)
            .policy()
            .noise(vec![0.3; 3]),
        Sketch::new(steering(grid, 64), Head::Tanh, Relu).gridnet(&[8], 2).policy(),
    ]
}

/// Returns an episode's worth of observations and masks.
fn episode(spec: &Spec, seed: u64) -> Vec<(Vec<f32>, Option<Vec<bool>>)> {
    let mut env = Spot::make(spec).unwrap();
    let state = |step: usize| {
        let (mut observation, mut mask) =
            (vec![0.0; spec.observations.len()], vec![true; spec.mask_length()]);
        env.reset(100 * seed + step as u64, &mut observation).unwrap();
        env.mask(&mut mask);
        (observation, spec.is_masked.then_some(mask))
    };
    (0..Spot::LENGTH).map(state).collect()
}

fn actions(agent: &mut dyn Agent, spec: &Spec) -> Vec<f32> {
    let (mut all, mut action) = (Vec::new(), vec![0.0; spec.actions.len()]);
    for seed in 0..20 {
        agent.reset(seed).unwrap();
        for (observation, mask) in episode(spec, seed) {
            agent.act(&observation, mask.as_deref(), &mut action).unwrap();
            all.extend(&action);
        }
    }
    all
}

fn load(workshop: &Workshop, bytes: &[u8]) -> PolicyFile {
    workshop.write("picture.policy", bytes);
    PolicyFile::read(workshop.path("picture.policy")).unwrap()
}

#[test]
fn the_runtime_and_tract_act_as_the_float_policy_does_whether_or_not_they_draw() {
    let workshop = Workshop::default();
    for (index, policy) in small_policies().into_iter().enumerate() {
        let spec = policy.interface().clone();
        for (weights, most_misses) in [(Weights::Int8, 0.04), (Weights::Int16, 0.01)] {
            let file = load(&workshop, &pictures::file(&policy, weights));
            let mut found = Vec::new();
            for setup in [Setup::default(), sampling()] {
                let policy = policy.clone().set_up(setup.clone());
                let expected = actions(&mut FloatAgent::new(&policy), &spec);
                for target in [Target::Host, Target::Tract] {
                    let ours =
                        actions(Runner::from(target.clone()).agent(&file, &setup).unwrap().as_mut(), &spec);
                    let misses = ours.iter().zip(&expected).filter(|(a, b)| (*a - *b).abs() > 0.05).count();
                    let share = misses as f64 / ours.len() as f64;
                    assert!(
                        share <= most_misses,
                        "policy {index}, {weights:?}, {setup:?}, {target}: {share}"
                    );
                }
                found.push(expected);
            }
            assert_eq!(found[0] != found[1], file.model().can_sample(), "policy {index}");
        }
    }
}

#[test]
fn onnxruntime_gives_the_float_policys_actions() {
    let workshop = Workshop::default();
    for (index, policy) in small_policies().iter().enumerate() {
        // The graph takes a whole history, which here repeats one image.
        let (spec, mut agent) = (policy.interface(), FloatAgent::new(policy));
        let (mut rows, mut expected, mut action) = (Vec::new(), Vec::new(), vec![0.0; spec.actions.len()]);
        for (observation, _) in episode(spec, 1) {
            let frames = [1, 1, 1, 1, 3, 2, 2, 1, 1][index];
            (0..frames).for_each(|_| agent.act(&observation, None, &mut action).unwrap());
            rows.push(observation.repeat(frames));
            expected.extend(&action);
        }
        workshop.write("model.onnx", export_onnx(policy).unwrap());
        workshop.write("rows.csv", networks::csv(&rows));
        let [found, _]: [Vec<f32>; 2] =
            python("picture_outputs.py", ["model.onnx", "rows.csv"].map(|name| workshop.path(name)));
        assert!(largest_difference(&found, &expected) < 1e-4, "policy {index}");
    }
}

#[test]
fn a_dense_layer_reads_an_image_in_the_observations_own_order() {
    let spec = steering(Image::new(2, 3, 2).with_planes(2).with_brightest(100), 24);
    let identity = (0..24 * 24).map(|index| f32::from(index % 25 == 0)).collect();
    let policy = FloatPolicy::new(spec, Head::Clip).dense(identity, vec![0.0; 24], Identity);
    let (observation, mut action): (Vec<f32>, _) = ((0..24u8).map(f32::from).collect(), [0.0; 24]);
    FloatAgent::new(&policy).act(&observation, None, &mut action).unwrap();
    assert!(largest_difference(&action.map(|value| 100.0 * value), &observation) < 1e-4, "{action:?}");
}

#[test]
fn the_gate_passes_a_sound_policy_only_on_enough_episodes() {
    let masked = spec(Image::new(16, 16, 1), &[4]).masked();
    for setup in [Setup::default(), sampling()] {
        let policy = spotter(masked.clone(), &setup);
        for (steps, episodes, verdict) in
            [(16, 1, Verdict::Inconclusive), (299, 29, Verdict::Inconclusive), (2000, 100, Verdict::Passed)]
        {
            let quantized = gate(&policy, steps);
            let [attempt] = &attempts(&quantized)[..] else { panic!("{quantized}") };
            assert_eq!(
                (quantized.verdict(), &attempt["closed_loop"]["episodes"]),
                (verdict, &json!(episodes))
            );
            assert_eq!(quantized.policy_file().unwrap().setup().unwrap(), setup);
        }
    }
}

#[test]
fn the_gates_result_does_not_depend_on_its_threads() {
    let policy = &small_policies()[4];
    let [one, five] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| gate(policy, 333).report_json())
    });
    assert_eq!(one, five);
}

#[test]
fn every_agent_keeps_to_the_mask_and_draws_if_the_setup_says_so() {
    let (workshop, masked) = (Workshop::default(), spec(Image::new(8, 8, 2), &[4, 9, 2]).masked());
    let policy = Sketch::new(masked.clone(), Head::Argmax, Relu).micro_rts(16).policy();
    let file = load(&workshop, &pictures::file(&policy, Weights::Int16));
    let [best, drawn] = [Setup::default(), sampling()].map(|setup| {
        let (task, policy) =
            (Task::of(|| Spot::make(&masked), setup.clone()).unwrap(), policy.clone().set_up(setup));
        let float = Score::new(&play_all(&|| task.make(), &FloatAgent::new(&policy), 0..3).unwrap());
        for target in [Target::Host, Target::Tract] {
            assert_eq!(
                Score::new(
                    &Runner::from(target.clone()).play(&file, &task, 0..3, &Default::default()).unwrap()
                )
                .trajectory_hash,
                float.trajectory_hash
            );
        }
        float.trajectory_hash
    });
    assert_ne!(best, drawn);
}

#[test]
fn a_picture_is_one_field_with_one_scaling_and_the_budget_foresees_its_file() {
    let workshop = Workshop::default();
    let policy = stacked(steering(Image::new(20, 20, 1), 3), 4, false, |spec| {
        Sketch::new(spec, Head::Clip, Relu).impala(&[4], 8)
    });
    let file = load(&workshop, &pictures::file(&policy, Weights::Int8));
    assert_eq!(file.spec().observations, policy.interface().observations);
    let contents = workshop.json("policy inspect picture.policy");
    let counts = ["observations", "actions"].map(|side| contents[side][0]["count"].as_u64());
    assert_eq!(counts, [Some(400), Some(3)]);
    let expected = json!({"kind": "pixels", "inputs": 400, "outputs": 1600, "relu": false, "bytes": 28});
    assert_eq!(contents["layers"][0], expected);

    let fits = |flash: usize, ram: usize| {
        let flags = json!({"weights": "int8", "max_flash": flash, "max_ram": ram, "force": false});
        let mut options = QuantizeOptions::with_observations(&[]);
        serde_json::from_value::<GateFlags>(flags).unwrap().apply(&mut options);
        check_budget(&policy, &options).is_ok()
    };
    let (flash, ram) = (file.bytes().len(), file.ram_bytes());
    assert_eq!([fits(flash, ram), fits(flash - 1, ram), fits(flash, ram - 1)], [true, false, false]);
}

#[test]
fn layers_that_do_not_fit_are_named() {
    let empty = FloatPolicy::new(spec(Image::new(4, 4, 1), &[16]), Head::Argmax);
    let filter =
        |policy: FloatPolicy, window, count| policy.convolution(window, vec![1.0; count], vec![0.0], Relu);
    let cases = [
        (filter(empty.clone(), Window::new(5, 1, 0), 25), "5x5 window does not fit a picture of 4x4x1"),
        (filter(empty.clone(), Window::new(3, 0, 1), 9), "does not move"),
        (filter(empty.clone(), Window::new(3, 1, 1), 8), "layer 0 has 8 weights, but 9 inputs"),
        (filter(empty.clone(), Window::new(3, 1, 0), 9), "4 outputs, but the actions need 16"),
        (empty.clone().max_pool(Window::new(2, 1, 2)), "only padding"),
        (
            empty.clone().residual(|policy| filter(policy, Window::new(3, 1, 0), 9)),
            "adds 2x2x1 values to 4x4x1",
        ),
        (
            filter(empty.normalize(vec![0.0; 16], vec![1.0; 16], 5.0), Window::new(1, 1, 0), 1),
            "cannot be normalised",
        ),
    ];
    for (policy, cause) in cases {
        let error = export_onnx(&policy).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_benchmark_suites_networks_go_through_a_short_gate() {
    let sketch = |spec| Sketch::new(spec, Head::Argmax, Relu);
    let map = |side| Image::new(side, side, 27).with_brightest(1);
    let (unit, grid) =
        (spec(map(10), &[100, 6, 4, 4, 4, 4, 7, 100]).masked(), spec(map(16), &CELL.repeat(256)).masked());
    for (name, policy) in [
        ("Nature", stacked(spec(Image::new(84, 84, 1), &[6]), 4, false, |spec| sketch(spec).nature())),
        ("IMPALA", sketch(spec(Image::new(64, 64, 3), &[15])).impala(&[16, 32, 32], 256).policy()),
        ("microRTS", sketch(unit).micro_rts(128).policy()),
        ("microRTS on a grid", sketch(grid.clone()).micro_rts(256).policy()),
        ("gridnet", sketch(grid).gridnet(&[32, 64, 128, 256], 78).policy()),
    ] {
        let start = Instant::now();
        let quantized = gate(&policy, 200);
        println!("{name}, in {:.1?}:\n{quantized}", start.elapsed());
        let attempts = attempts(&quantized);
        assert!(attempts[0]["open_loop"]["agreement"].as_f64().unwrap() > 0.9, "{name}: {quantized}");
        assert_eq!(attempts.iter().filter(|attempt| !attempt["closed_loop"].is_null()).count(), 1, "{name}");
        assert_eq!(quantized.verdict(), Verdict::Inconclusive, "{name}");
    }
}
