//! What a finished run reports.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use policy_toolchain::internal::ReportParts;
use policy_toolchain::internal::decimals;
use policy_toolchain::{Cost, InfoSummary};
use serde::Serialize;

/// What a finished run made.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's folder.
    pub run_dir: PathBuf,
    /// The `.policy` file. If the run trained a sender and a receiver, it is the receiver's.
    pub policy: PathBuf,
    /// The sender's `.policy` file, if the run trained one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<PathBuf>,
    /// The page that says whether the policy can be flashed, unless it could not be written.
    pub report_html: Option<PathBuf>,
    /// The engine that computed the networks.
    pub engine: String,
    /// The device that they were computed on.
    pub device: String,
    /// Environment steps, over all copies.
    pub steps: u64,
    /// Wall time from the first step to the last update, less evaluation.
    pub train_seconds: f64,
    /// The mean return of the quantized policy, on `scored_episodes` episodes that played no part in making or choosing it.
    pub mean_return: f64,
    /// The mean length of those episodes.
    pub mean_length: f64,
    /// The share of those episodes that succeeded, in a task that says which do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// The numbers that the environment reported in its `info` in those episodes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub info: BTreeMap<String, InfoSummary>,
    /// The mean return of the float policy, on the same episodes.
    pub float_mean_return: f64,
    /// What the gate concluded.
    pub gate: policy_toolchain::Verdict,
    /// The float policy, which acts in the environment as the `.policy` file does.
    #[serde(skip)]
    pub float_policy: policy_toolchain::FloatPolicy,
    /// What the policy takes of a chip.
    #[serde(flatten)]
    pub(crate) cost: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sender_cost: Option<Cost>,
    /// The share of the scored episodes that ended before their time limit.
    #[serde(skip)]
    pub(crate) share_ended: f64,
    #[serde(skip)]
    pub(crate) report: ReportParts,
    /// A task's own lines of the text, which follow the one on training.
    #[serde(skip)]
    pub(crate) training_lines: String,
    /// The last lines of the text, on each policy's cost and file.
    #[serde(skip)]
    pub(crate) policy_lines: String,
    /// The mean return of the teacher that was distilled, on the same episodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher_mean_return: Option<f64>,
    /// Each trial's share of successes in its last test, if the run had trials.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trial_returns: Vec<f64>,
    /// By how many edges each trial's graph differs from the true one, if it was discovered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wrong_edges: Vec<u32>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "trained      {} steps in {:.1} s, with {} on {}",
            self.steps, self.train_seconds, self.engine, self.device
        )?;
        f.write_str(&self.training_lines)?;
        let digits = decimals(self.float_mean_return);
        writeln!(
            f,
            "return       {:.digits$} quantized, {:.digits$} in floats, on fresh episodes",
            self.mean_return, self.float_mean_return
        )?;
        if let Some(rate) = self.success_rate.filter(|_| self.sender.is_none()) {
            writeln!(f, "success      {:.1}% of those episodes", 100.0 * rate)?;
        }
        if let Some(mean) = self.teacher_mean_return {
            writeln!(f, "teacher      {mean:.digits$} on the same episodes")?;
        }
        f.write_str(&self.policy_lines)?;
        self.report_html.as_ref().map_or(Ok(()), |path| write!(f, "\nreport       {}", path.display()))
    }
}
