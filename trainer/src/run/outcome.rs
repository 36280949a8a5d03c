use std::fmt;
use std::path::PathBuf;

use policy_toolchain::Cost;
use policy_toolchain::internal::{Chip, decimals};
use serde::Serialize;

use super::trials;

/// What a finished run made.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's folder.
    pub run_dir: PathBuf,
    /// The `.policy` file. Of a sender and a receiver, it is the receiver's.
    pub policy: PathBuf,
    /// The sender's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<PathBuf>,
    /// What computed the networks.
    pub engine: String,
    /// Where it computed them.
    pub device: String,
    /// Environment steps, over all copies.
    pub steps: u64,
    /// Wall time from the first step to the last update, less evaluation.
    pub train_seconds: f64,
    /// Of the quantized policy, on `scored_episodes` episodes that played no part in making or choosing it.
    pub mean_return: f64,
    /// The steps in those episodes.
    pub mean_length: f64,
    /// The share of them in which a sender and a receiver succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// Of the float policy, on the same episodes.
    pub float_mean_return: f64,
    /// What the gate concluded.
    pub gate: policy_toolchain::Verdict,
    /// What the policy takes of a chip.
    #[serde(flatten)]
    pub(crate) cost: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sender_cost: Option<Cost>,
    /// The core whose time the text gives.
    #[serde(skip)]
    pub(crate) chip: &'static Chip,
    /// Of the policy that was distilled, on the same episodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher_mean_return: Option<f64>,
    /// On Chemistry, each trial's share of successes in its last test.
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
        let (trials, digits) = (self.trial_returns.len(), decimals(self.float_mean_return));
        if trials > 0 {
            let success = 100.0 * self.trial_returns.iter().sum::<f64>() / trials as f64;
            writeln!(f, "trials       {trials}, with {success:.1}% success in their last tests")?;
        }
        if !self.wrong_edges.is_empty() {
            let wrong = f64::from(self.wrong_edges.iter().sum::<u32>()) / trials as f64;
            let drawing = self.run_dir.join(trials::DRAWING);
            writeln!(
                f,
                "graph        {wrong:.1} edges wrong on average; the first is drawn in {}",
                drawing.display()
            )?;
        }
        writeln!(
            f,
            "return       {:.digits$} quantized, {:.digits$} in floats, on fresh episodes",
            self.mean_return, self.float_mean_return
        )?;
        self.teacher_mean_return
            .iter()
            .try_for_each(|mean| writeln!(f, "teacher      {mean:.digits$} on the same episodes"))?;
        if let Some((sender, rate)) = self.sender.as_ref().zip(self.success_rate) {
            writeln!(f, "success      {:.1}%, in {:.1} steps an episode", 100.0 * rate, self.mean_length)?;
            writeln!(f, "sender       {}", sender.display())?;
            self.sender_cost.iter().try_for_each(|cost| f.write_str(&cost.lines([self.chip])))?;
            return write!(
                f,
                "receiver     {}\n{}",
                self.policy.display(),
                self.cost.lines([self.chip]).trim_end()
            );
        }
        write!(f, "{}policy       {}", self.cost.lines([self.chip]), self.policy.display())
    }
}
