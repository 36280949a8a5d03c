//! Flies policies for `Crazyflie-v0` in the `l2f` package and in MuJoCo.

use serde::Deserialize;

use crate::{Workshop, python_script, repository, succeed, with_package};

/// The outcome of 100 episodes in one simulator, with one mass.
#[derive(Deserialize, Debug, PartialEq)]
pub struct Flights {
    /// The simulator's name.
    pub simulator: String,
    /// The vehicle has this multiple of the stock mass.
    pub mass_factor: f64,
    /// This many episodes did not crash.
    pub stayed_up: u32,
    /// The median distance from the setpoint after five seconds, in metres. It is missing if half of the episodes crashed.
    pub median_error: Option<f64>,
}

/// Flies a `.policy` file or a library of the workshop's, or `raptor`, whose commands take effect this much later.
pub fn fly(workshop: &Workshop, pilot: &str, delay_ms: u32) -> Vec<Flights> {
    let mut command = with_package();
    command.arg(repository("tests/python/fly.py")).args([pilot, &delay_ms.to_string()]);
    serde_json::from_slice(&succeed(command.current_dir(workshop.path(""))).stdout).unwrap()
}

/// Returns a workshop that holds the shipped policy as `ours.policy`, and RAPTOR as `raptor.onnx` and `raptor.policy`.
/// With it comes the import's result.
pub fn with_both_pilots() -> (Workshop, serde_json::Value) {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/Crazyflie-v0.policy"), workshop.path("ours.policy")).unwrap();
    succeed(python_script("../../examples/crazyflie/raptor.py").arg(workshop.path("raptor.onnx")));
    let imported =
        workshop.json("policy import raptor.onnx --env Crazyflie-v0 --action-history 1 -o raptor.policy");
    (workshop, imported)
}
