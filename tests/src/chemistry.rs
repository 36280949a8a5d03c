//! Runs GRADER from start to end on the Chemistry task.

use serde_json::Value;

use crate::{Workshop, mean_return};

/// These are the values of `--graph`.
pub const GRAPHS: [&str; 4] = ["chain", "collider", "jungle", "full"];
/// These are the values of `--mode`.
pub const MODES: [&str; 2] = ["IID", "OOD-S"];

/// Summarises the ten trials of a default run.
#[derive(Debug)]
pub struct Findings {
    /// The planner's success rate in each trial's last test, averaged over the trials.
    pub success: f64,
    /// The mean number of wrong edges in a trial's causal graph.
    pub wrong_edges: f64,
    /// The success rate of the distilled, quantized policy.
    pub distilled: f64,
    /// The size of the policy file.
    pub bytes: usize,
    /// The whole command's wall-clock time, divided by the number of trials.
    pub seconds: f64,
}

/// Trains the default agent with `flags`, and checks that a Cortex-M4 plays its policy as the host does.
pub fn default_agent(flags: &str) -> Findings {
    let workshop = Workshop::default();
    let (outcome, cost) = workshop.watch(&format!("trainer --env chemistry {flags} --out run"));
    assert_eq!(workshop.json("policy eval run --on qemu:cortex-m4"), workshop.json("policy eval run"));
    Findings {
        success: mean(&outcome["trial_returns"]),
        wrong_edges: mean(&outcome["wrong_edges"]),
        distilled: mean_return(&outcome),
        bytes: workshop.read("run/model.policy").len(),
        seconds: cost.seconds / outcome["trial_returns"].as_array().unwrap().len() as f64,
    }
}

/// Returns the mean of a JSON array of numbers.
pub fn mean(list: &Value) -> f64 {
    let numbers = list.as_array().unwrap();
    numbers.iter().map(|number| number.as_f64().unwrap()).sum::<f64>() / numbers.len() as f64
}
