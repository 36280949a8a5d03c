use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use simulator::internal::EnvFactory;
use simulator::{Env, Error};

use super::Budget;
use crate::FloatPolicy;
use crate::progress::Progress;

/// An Atari game and its policy take about a minute of one core over them.
const STEPS_FOR_PICTURES: u64 = 40_000;
const FEWEST_STEPS: u64 = 16;

/// The sizes of weight that [`quantize`](crate::quantize) may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Weights {
    /// Layer by layer, whatever makes the smallest file that passes the gate.
    #[default]
    Auto,
    /// One byte each.
    Int8,
    /// Two bytes each.
    Int16,
}

/// How [`quantize`](crate::quantize) calibrates a policy and judges the result.
#[non_exhaustive]
pub struct QuantizeOptions<'a> {
    /// The sizes of weight to try.
    pub weights: Weights,
    /// The loss of mean return that is accepted. By default it is 1% of the float policy's lead over
    /// random play.
    pub max_loss: Option<f64>,
    /// The most steps for calibration, for the open loop, and for each side of the closed loop. By default it is
    /// 40,000 for a policy that observes a picture, and others play at least 100 episodes, however long.
    pub steps: Option<u64>,
    /// Whether to give out a file that the gate refused.
    pub force: bool,
    // At least one of these two is given.
    pub(crate) env: Option<&'a EnvFactory<'a>>,
    pub(crate) observations: Option<&'a [Vec<f32>]>,
    /// The range of each of the environment's observations, where the user knows it.
    pub(crate) input_ranges: &'a [Option<[f32; 2]>],
    pub(crate) budget: Budget,
    #[doc(hidden)]
    pub progress: Option<&'a Progress<'a>>,
}

impl<'a> QuantizeOptions<'a> {
    /// Calibrates on rollouts in the environments that `make` returns, and checks the return there.
    pub fn with_env(make: &'a (impl Fn() -> Result<Box<dyn Env>, Error> + Sync)) -> Self {
        Self { env: Some(make), ..Self::new() }
    }

    /// Calibrates on recorded observations. A share of them is held out to compare actions on.
    pub fn with_observations(observations: &'a [Vec<f32>]) -> Self {
        Self { observations: Some(observations), ..Self::new() }
    }

    pub(crate) fn new() -> Self {
        Self {
            weights: Weights::Auto,
            max_loss: None,
            steps: None,
            force: false,
            env: None,
            observations: None,
            input_ranges: &[],
            budget: Budget::NONE,
            progress: None,
        }
    }

    pub(super) fn most_steps(&self, policy: &FloatPolicy) -> Option<u64> {
        self.steps.or(policy.picture.map(|_| STEPS_FOR_PICTURES))
    }

    pub(super) fn validate(&self, policy: &FloatPolicy) -> Result<()> {
        self.budget.validate()?;
        ensure!(
            self.steps.is_none_or(|steps| steps >= FEWEST_STEPS),
            "`gate_steps` must be at least {FEWEST_STEPS}"
        );
        ensure!(
            self.max_loss.is_none_or(|loss| loss >= 0.0),
            "the accepted loss of return must not be negative"
        );
        let spec = &policy.encoding.spec;
        if let Some(make) = self.env {
            spec.check_interface(&make()?.spec())?;
        }
        let inputs = spec.observations.len();
        let is_valid = |row: &Vec<f32>| row.len() == inputs && row.iter().all(|value| value.is_finite());
        ensure!(
            self.observations.unwrap_or_default().iter().all(is_valid),
            "every observation must hold {inputs} finite numbers"
        );
        Ok(())
    }
}
