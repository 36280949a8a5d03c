//! Whole runs of GRADER.

use serde_json::Value;

use crate::{Workshop, mean_return};

/// As `--graph` names them.
pub const GRAPHS: [&str; 4] = ["chain", "collider", "jungle", "full"];
/// As `--mode` names them.
pub const MODES: [&str; 2] = ["IID", "OOD-S"];

/// What the ten trials of a default run came to.
#[derive(Debug)]
pub struct Findings {
    /// The planner's, in the last tests.
    pub success: f64,
    /// On average.
    pub wrong_edges: f64,
    /// The success of the quantized policy.
    pub distilled: f64,
    /// Its size.
    pub bytes: usize,
    /// The whole command's, for each trial.
    pub seconds: f64,
}

/// Also checks that a Cortex-M4 plays the policy as the host does.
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

/// Of a list of numbers.
pub fn mean(list: &Value) -> f64 {
    let numbers = list.as_array().unwrap();
    numbers.iter().map(|number| number.as_f64().unwrap()).sum::<f64>() / numbers.len() as f64
}
