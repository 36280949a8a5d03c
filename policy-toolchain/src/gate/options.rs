//! The options of [`quantize`](crate::quantize()).

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use simulator::internal::EnvFactory;
use simulator::{Env, Error};

use super::Budget;
use super::comparison::OriginalActions;
use crate::graph::FloatPolicy;
use crate::observer::{Observer, Silent};

/// The default step limit for a policy that observes an image. An Atari game takes about a minute of one core for this
/// many.
const DEFAULT_IMAGE_STEPS: u64 = 40_000;
const MIN_STEPS: u64 = 16;

/// The sizes of weight that [`quantize`](crate::quantize) may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Weights {
    /// Each layer gets the size that makes the smallest file that passes the gate.
    #[default]
    Auto,
    /// Every weight has one byte.
    Int8,
    /// Every weight has two bytes.
    Int16,
}

/// How [`quantize`](crate::quantize) calibrates a policy and judges the result.
///
/// ```
/// use policy_toolchain::{PrintMessages, QuantizeOptions, Weights};
///
/// let make = || simulator::make("CartPole-v1");
/// let mut options = QuantizeOptions::with_env(&make);
/// options.weights = Weights::Int8;
/// options.budget.flash = Some(16 * 1024);
/// options.observer = &PrintMessages;
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct QuantizeOptions<'a> {
    /// The sizes of weight to try.
    pub weights: Weights,
    /// The loss of mean return that is accepted. By default it is 1% of the float policy's lead over
    /// random play.
    pub max_loss: Option<f64>,
    /// The most steps for calibration, for the open loop, and for each side of the closed loop. By default it is
    /// 40,000 for a policy that observes an image, and others play at least 100 episodes, however long.
    pub steps: Option<u64>,
    /// Whether to give out a file that the gate refused.
    pub force: bool,
    /// For each observation, the range beyond which it saturates, or `None` to let calibration choose. It may be empty.
    pub input_ranges: &'a [Option<[f32; 2]>],
    /// The memory and the time that the policy may take.
    pub budget: Budget<'a>,
    /// Receives the progress, and may stop the work.
    pub observer: &'a dyn Observer,
    // At least one of `env` and `observations` is given.
    pub(crate) env: Option<&'a EnvFactory<'a>>,
    pub(crate) observations: Option<&'a [Vec<f32>]>,
    /// If the policy was read from a model that is still at hand, actions are compared with that model's own.
    pub(crate) original: Option<&'a OriginalActions<'a>>,
}

impl<'a> QuantizeOptions<'a> {
    /// Calibrates on rollouts in the environments that `make` returns, and checks the return there.
    pub fn with_env(make: &'a (impl Fn() -> Result<Box<dyn Env>, Error> + Sync)) -> Self {
        Self::with_factory(make)
    }

    /// Does what [`Self::with_env`] does for any factory, such as a batched simulator.
    #[doc(hidden)]
    pub fn with_factory(make: &'a EnvFactory<'a>) -> Self {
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
            original: None,
            input_ranges: &[],
            budget: Budget::default(),
            observer: &Silent,
        }
    }

    pub(super) fn max_steps(&self, policy: &FloatPolicy) -> Option<u64> {
        self.steps.or(policy.graph.images().next().map(|_| DEFAULT_IMAGE_STEPS))
    }

    pub(super) fn validate(&self, policy: &FloatPolicy) -> Result<()> {
        self.budget.validate()?;
        ensure!(
            self.steps.is_none_or(|steps| steps >= MIN_STEPS),
            "`gate_steps` must be at least {MIN_STEPS}"
        );
        ensure!(
            self.max_loss.is_none_or(|loss| loss >= 0.0),
            "the accepted loss of return must not be negative"
        );
        let spec = &policy.encoding.spec;
        if let Some(make) = self.env {
            spec.check_interface(&make.make()?.spec())?;
        }
        let inputs = spec.observations.len();
        ensure!(
            [0, inputs].contains(&self.input_ranges.len()),
            "there are {} input ranges, and the policy has {inputs} observations",
            self.input_ranges.len()
        );
        for (range, field) in self.input_ranges.iter().zip(&spec.observations) {
            let Some([low, high]) = *range else { continue };
            let name = &field.name;
            ensure!(field.domain.choices().is_none(), "`{name}` is discrete, and has no range to choose");
            ensure!(
                low < high && low.is_finite() && high.is_finite(),
                "the range of `{name}` must be finite, with its low bound first"
            );
        }
        let is_valid = |row: &Vec<f32>| row.len() == inputs && row.iter().all(|value| value.is_finite());
        ensure!(
            self.observations.unwrap_or_default().iter().all(is_valid),
            "every observation must hold {inputs} finite numbers"
        );
        Ok(())
    }
}
