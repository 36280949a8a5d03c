//! Trains a nominal and a randomised policy for a machine, and stresses both over the randomised one's ranges.

use serde_json::Value;

use crate::Workshop;

/// A machine with the ranges that its real counterpart may lie in.
pub struct Machine {
    /// The table calls it this.
    pub name: &'static str,
    /// Both policies are trained with these flags.
    pub flags: &'static str,
    /// Each is `KEY=LOW..HIGH`.
    pub ranges: &'static [&'static str],
}

/// The two examples.
pub const MACHINES: [Machine; 2] = [
    Machine {
        name: "balancer",
        flags: "--env gym:examples/balancer/balancer.py:Balancer-v0 --action-history 6 --observation-history 3",
        ranges: &["height=0.25..0.45", "action_delay=0..3", "action_gain=0.7..1.3"],
    },
    Machine {
        name: "quadrotor",
        flags: "--env gym:examples/quadrotor/quadrotor.py:Quadrotor --action-history 8",
        ranges: &["motor_lag=0.05..0.3", "action_delay=0..3", "action_gain=0.85..1.15"],
    },
];

impl Machine {
    /// Returns what `policy stress` finds of the nominal policy, and of the randomised one.
    pub fn stress_both(&self, workshop: &Workshop, seed: u32) -> [Value; 2] {
        let each =
            |flag: &str| self.ranges.iter().map(|range| format!(" --{flag} {range}")).collect::<String>();
        [("nominal", String::new()), ("randomised", each("randomize"))].map(|(run, ranges)| {
            workshop
                .run(&format!("trainer {} --python ./python{ranges} --seed {seed} --out {run}", self.flags));
            workshop.json(&format!("policy stress {run}{}", each("vary")))
        })
    }
}

/// Returns the share of the episodes that were survived over all corners, and at the worst one.
pub fn survival(found: &Value) -> [f64; 2] {
    let corners = found["together"]["corners"].as_array().unwrap();
    let each = || corners.iter().map(|corner| corner["survival"].as_f64().unwrap());
    [each().sum::<f64>() / corners.len() as f64, each().fold(1.0, f64::min)]
}
