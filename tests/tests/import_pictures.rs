//! Tests `policy import` on convolutional networks.

use std::collections::HashMap;

use end_to_end::pictures::{Sketch, Spot, spec};
use end_to_end::{Workshop, largest_difference, networks, python};
use policy_toolchain::internal::{FloatAgent, Import, play_all};
use policy_toolchain::{Activation, FloatPolicy, Head, Score, Silent};
use policy_toolchain::{ReadOptions, export_onnx};
use simulator::internal::{Setup, Task};
use simulator::{Image, Spec};

fn pictures(image: Image, seeds: std::ops::Range<u64>) -> String {
    let mut env = Spot::make(&spec(image, &[4])).unwrap();
    let picture = |seed| {
        let mut observation = vec![0.0; image.size()];
        env.reset(seed, &mut observation).map(|()| observation).unwrap()
    };
    networks::csv(&seeds.map(picture).collect::<Vec<_>>())
}

#[test]
fn pytorchs_convolutional_networks_act_as_they_do_there() {
    let (workshop, image) = (Workshop::default(), Image::new(36, 38, 1).with_planes(3));
    workshop.write("states.csv", pictures(image, 0..200));
    workshop.write("fresh.csv", pictures(image, 200..220));
    let expected: HashMap<String, Vec<f32>> = python("convolutional_exports.py", [workshop.path("")]);
    let import = |name| {
        format!("policy import {name}.onnx --calibration states.csv --weights int16 --force -o out.policy")
    };
    assert_eq!(expected.len(), 10);
    for name in expected.keys() {
        workshop.run(&import(name));
        let actions = workshop.run("policy run out.policy --input fresh.csv");
        let found: Vec<f32> =
            actions.split_terminator([',', '\n']).map(|value| value.parse().unwrap()).collect();
        // The error is measured against how much an output varies from one image to the next.
        let (expected, error) = (&expected[name], largest_difference(&found, &expected[name]));
        assert!(
            error < 0.05 * largest_difference(&expected[3..], &expected[..expected.len() - 3]),
            "{name}: {error}"
        );
    }
}

#[test]
fn our_own_graphs_come_back_as_they_left() {
    let (workshop, colour) = (Workshop::default(), Image::new(12, 10, 3));
    let sketch = |spec| Sketch::new(spec, Head::Argmax, Activation::Relu);
    let import = |policy: &FloatPolicy, spec: &Spec| {
        workshop.write("net.onnx", export_onnx(policy).unwrap());
        let task = Task::of(|| Spot::make(spec), Setup::default()).unwrap();
        Import::read(&workshop.path("net.onnx"), &ReadOptions::default(), None, &Silent)?.for_task(&task)
    };
    let hash = |policy: &FloatPolicy| {
        let make = || Spot::make(policy.interface());
        Score::new(&play_all(&make, &FloatAgent::new(policy), 0..3).unwrap()).trajectory_hash
    };
    let grid = spec(Image::new(16, 16, 5).with_brightest(1), &[6, 4, 49].repeat(256)).masked();
    for sketch in [
        sketch(spec(colour.with_planes(2), &[5])).impala(&[6, 8], 16),
        sketch(spec(colour, &[4, 3])).residual().average_pool([3, 2, 1]).ending(12),
        sketch(grid).gridnet(&[8, 12], 59),
    ] {
        let policy = sketch.policy();
        let again = import(&policy, policy.interface()).unwrap();
        assert_eq!(hash(&again), hash(&policy));
        let nodes = |policy: &FloatPolicy| policy.graph().nodes().len();
        assert!(nodes(&again) <= nodes(&policy), "{} nodes against {}", nodes(&again), nodes(&policy));
    }

    // The environment's channels may be on another axis, but its image must have the same height and width.
    let planar = sketch(spec(Image::new(12, 10, 1).with_planes(3), &[9])).micro_rts(8).policy();
    let woven = sketch(spec(colour, &[9])).micro_rts(8).policy();
    assert_eq!(hash(&import(&planar, woven.interface()).unwrap()), hash(&woven));
    let error = import(&planar, &spec(Image::new(10, 12, 3), &[9])).unwrap_err().to_string();
    assert!(error.contains("a picture of 12x10x3, and Spot observes one of 10x12x3"), "{error}");
}
