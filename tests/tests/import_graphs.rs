//! Imports seeded random graphs, and compares them with onnxruntime, between the cores, and with their C source.

use std::collections::BTreeSet;
use std::ops::Range;

use end_to_end::source::{Platform, Replay};
use end_to_end::{Workshop, chip, python};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::CHIPS;
use serde::Deserialize;

/// The gate's limits on the 99th percentile of the error and on the worst, as shares of an action's range.
const VISITED: [f32; 2] = [0.005, 0.02];
/// Its limit on the 99th percentile for inputs that it did not calibrate on.
const ELSEWHERE: f32 = 0.01;

#[derive(Deserialize)]
struct Case {
    seed: u64,
    file: String,
    operators: Vec<String>,
    /// onnxruntime's actions on each of the two sets of rows.
    calibration: Vec<Vec<f32>>,
    fresh: Vec<Vec<f32>>,
}

/// Returns the 99th percentile and the worst of the errors in the actions that `policy run` printed.
fn errors(printed: &str, expected: &[Vec<f32>], spans: &[f32]) -> [f32; 2] {
    assert_eq!(printed.lines().count(), expected.len());
    let error = |(line, expected): (&str, &Vec<f32>)| {
        let found: Vec<f32> = line.split(',').map(|value| value.parse().unwrap()).collect();
        assert_eq!(found.len(), expected.len());
        (0..found.len()).map(|at| (found[at] - expected[at]).abs() / spans[at]).fold(0.0, f32::max)
    };
    let mut errors: Vec<f32> = printed.lines().zip(expected).map(error).collect();
    errors.sort_by(f32::total_cmp);
    [errors[errors.len() * 99 / 100], errors[errors.len() - 1]]
}

/// Returns the operators of the graphs that were imported, and how many were refused.
fn check(seeds: Range<u64>) -> (BTreeSet<String>, usize) {
    let workshop = Workshop::default();
    let numbers = [seeds.start, seeds.end - seeds.start].map(|number| number.to_string().into());
    let cases: Vec<Case> = python("random_graphs.py", [workshop.path("")].into_iter().chain(numbers));
    assert_eq!(cases.len(), 2 * seeds.count());
    let (mut imported, mut refused) = (BTreeSet::new(), 0);
    for Case { seed, file, operators, calibration, fresh } in cases {
        let import = format!("policy import {file} --calibration {seed}-calibration.csv -o {file}.policy");
        let done = workshop.command(&import).output().unwrap();
        if !done.status.success() {
            let message = String::from_utf8_lossy(&done.stderr);
            let is_named = operators.iter().any(|name| message.contains(&format!("at the {name} node")));
            assert!(done.status.code() == Some(1) && is_named, "{file}: {message}");
            refused += 1;
            continue;
        }
        let span = |action: usize| {
            let values = calibration.iter().map(|row| row[action]);
            values.clone().fold(f32::MIN, f32::max) - values.fold(f32::MAX, f32::min)
        };
        let spans: Vec<f32> = (0..calibration[0].len()).map(span).collect();
        let run = |set: &str| workshop.run(&format!("policy run {file}.policy --input {seed}-{set}.csv"));
        let [p99, worst] = errors(&run("calibration"), &calibration, &spans);
        let [elsewhere, _] = errors(&run("fresh"), &fresh, &spans);
        assert!(
            p99 <= VISITED[0] && worst <= VISITED[1] && elsewhere <= ELSEWHERE,
            "{file}: {p99}, {worst}, {elsewhere}"
        );

        let policy = PolicyFile::read(workshop.path(&format!("{file}.policy"))).unwrap();
        for core in CHIPS {
            // A chip answers only after its self-test has given the host's scratch and actions.
            assert_eq!(
                chip::boot(core.name, Some(&policy), &[]).map(drop),
                Ok(()),
                "{file} on {}",
                core.name
            );
        }
        let replay = Replay::new(&policy, 20, seed);
        Platform::hosts()[..2].iter().for_each(|host| replay.check(host, "-O1", &file));
        imported.extend(operators);
    }
    (imported, refused)
}

#[test]
fn random_graphs_act_as_in_onnxruntime_with_the_same_bits_on_every_core() {
    assert_eq!(check(0..10).1, 0);
}

#[test]
#[ignore = "exports and imports 200 graphs"]
fn many_random_graphs_act_as_in_onnxruntime_or_are_refused_with_their_node() {
    let (imported, refused) = check(1000..1100);
    eprintln!("{refused} of 200 were refused, and the others have {imported:?}");
    assert!(refused <= 10, "{refused}");
    for operator in
        ["LayerNormalization", "ReduceL2", "Mul", "Sin", "Cos", "Pad", "PRelu", "Conv", "ConvTranspose"]
    {
        assert!(imported.contains(operator), "{operator}");
    }
}
