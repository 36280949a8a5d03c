//! Imports each format and each published pattern, and compares it with its own runtime.

use end_to_end::{Workshop, python};
use serde::Deserialize;

/// The share of the rows that may miss, as a near tie between two choices can go either way.
const MISSES: f64 = 0.02;

#[derive(Deserialize)]
struct Case {
    file: String,
    flags: String,
    /// Words that the import must print.
    says: String,
    /// The actions for the rows of `FILE.csv`, unless the file is to be refused.
    actions: Option<Vec<Vec<f64>>>,
    /// The error allowed, as a share of each action's range.
    tolerance: f64,
}

/// Returns the number of cases that the script made.
fn check(script: &str) -> usize {
    let workshop = Workshop::with_python();
    let cases: Vec<Case> = python(script, [workshop.path("")]);
    for Case { file, flags, says, actions, tolerance } in &cases {
        let import = format!("policy import {file} {flags} -o out.policy");
        let Some(expected) = actions else {
            workshop.fails(&import, says);
            continue;
        };
        let notes = workshop.notes(&import);
        assert!(notes.contains(says), "{file}: {notes}");
        let span = |action: usize| {
            let values = expected.iter().map(|row| row[action]);
            values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
        };
        let spans: Vec<f64> = (0..expected[0].len()).map(span).collect();
        assert!(spans.iter().all(|&span| span > 0.0), "{file} has an action that never changes");
        let is_missed = |(line, expected): &(&str, &Vec<f64>)| {
            let found: Vec<f64> = line.split(',').map(|value| value.parse().unwrap()).collect();
            assert_eq!(found.len(), expected.len(), "{file}");
            (0..found.len()).any(|at| (found[at] - expected[at]).abs() > tolerance * spans[at])
        };
        for target in ["host", "tract", "qemu:cortex-m4"] {
            let printed = workshop.run(&format!("policy run out.policy --input {file}.csv --on {target}"));
            assert_eq!(printed.lines().count(), expected.len());
            let misses = printed.lines().zip(expected).filter(is_missed).count();
            assert!(misses as f64 <= MISSES * expected.len() as f64, "{file} on {target}: {misses} misses");
        }
    }
    cases.len()
}

#[test]
fn states_samples_clocks_and_quantized_graphs_act_as_they_did() {
    assert_eq!(check("onnx_patterns.py"), 21);
}

#[test]
fn torchscript_acts_as_in_pytorch_and_other_files_are_named() {
    assert_eq!(check("torchscript_modules.py"), 14);
}

#[test]
fn tflite_models_act_as_in_litert() {
    assert_eq!(check("tflite_models.py"), 6);
}
