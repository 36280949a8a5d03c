//! The options of [`import`](crate::import()).

use std::path::Path;

use anyhow::{Result, ensure};

use super::Original;
use crate::environment::{EnvOptions, Environment};
use crate::foreign::HistoryOptions;
use crate::gate::{Budget, Weights};
use crate::graph::Head;
use crate::observer::{Observer, Silent};

/// How [`import`](crate::import()) reads a file, calibrates its policy and judges the result.
///
/// With both `env` and `calibration`, the rows are added to the environment's states. With neither, the network must have a
/// normaliser, from whose statistics the rows are drawn.
///
/// ```
/// use std::path::Path;
///
/// use policy_toolchain::{ImportOptions, Normalize};
///
/// let mut options = ImportOptions::default();
/// options.env = Some("Pendulum-v1".into());
/// options.read.normalize = Normalize::File(Path::new("vecnormalize.pkl"));
/// options.budget.flash = Some(16 * 1024);
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct ImportOptions<'a> {
    /// The environment to calibrate in and to check the return in. It gives the policy its fields and its wrappers.
    pub env: Option<Environment<'a>>,
    /// How the environment is set up. Without an environment, only the control period and the interpreter apply.
    pub env_options: EnvOptions,
    /// Recorded observations to calibrate on. Without an environment, a file's header names the fields.
    pub calibration: Option<Rows<'a, Vec<f32>>>,
    /// The ranges beyond which observations saturate: a file's rows of `NAME,LOW,HIGH`, or an entry for each field.
    pub input_ranges: Option<Rows<'a, Option<[f32; 2]>>>,
    /// The fraction bits of every observation, and those of every action, where there is no environment to declare them.
    pub fraction_bits: [Option<u8>; 2],
    /// What the file does not say about its network.
    pub read: ReadOptions<'a>,
    /// The model that the file was exported from. The gate then compares actions with that model's own, and fails as
    /// [refused](crate::ErrorKind::Refused) if the file does not compute them.
    pub original: Option<&'a dyn Original>,
    /// The sizes of weight to try.
    pub weights: Weights,
    /// The loss of mean return that is accepted. See [`QuantizeOptions::max_loss`](crate::QuantizeOptions::max_loss).
    pub max_loss: Option<f64>,
    /// The most steps for each of the gate's phases. See [`QuantizeOptions::steps`](crate::QuantizeOptions::steps).
    pub steps: Option<u64>,
    /// Whether to give out a file that the gate refused, and to accept a return far below the one that it trained to.
    pub force: bool,
    /// The memory and the time that the policy may take.
    pub budget: Budget<'a>,
    /// Receives the notes, the warnings, the progress and the gate's report, and may stop the work.
    pub observer: &'a dyn Observer,
}

impl Default for ImportOptions<'_> {
    fn default() -> Self {
        Self {
            env: None,
            env_options: EnvOptions::default(),
            calibration: None,
            input_ranges: None,
            fraction_bits: [None; 2],
            read: ReadOptions::default(),
            original: None,
            weights: Weights::Auto,
            max_loss: None,
            steps: None,
            force: false,
            budget: Budget::default(),
            observer: &Silent,
        }
    }
}

impl ImportOptions<'_> {
    /// Fails on options that do not go together, or that would do nothing.
    pub(super) fn validate(&self) -> Result<()> {
        let has_env = self.env.is_some();

        ensure!(
            has_env || (self.max_loss.is_none() && self.steps.is_none()),
            "without an environment, `max_loss` and `steps` cannot apply"
        );
        ensure!(
            !has_env || self.fraction_bits == [None; 2],
            "an environment declares its own fixed-point scales: leave `fraction_bits` out"
        );
        ensure!(
            self.fraction_bits.iter().flatten().all(|&bits| bits < 32),
            "`fraction_bits` must be at most 31"
        );
        self.budget.validate()
    }
}

/// Rows of numbers, which are in a file or in memory.
#[derive(Debug)]
#[non_exhaustive]
pub enum Rows<'a, T> {
    /// The path of a CSV file, which is read as the `policy` command reads it.
    Csv(&'a Path),
    /// The rows themselves.
    InMemory(&'a [T]),
}

// Deriving these would require `T: Copy`.
impl<T> Copy for Rows<'_, T> {}

impl<T> Clone for Rows<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// What a file does not say about its network.
///
/// ```
/// use policy_toolchain::{Head, ReadOptions};
///
/// // The output `mean` comes before the tanh that SAC applies.
/// let mut options = ReadOptions::default();
/// options.output = Some("mean");
/// options.head = Some(Head::Tanh);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions<'a> {
    /// The name of the graph's output that is the action, or several with commas between them. By default the deterministic
    /// action is looked for.
    pub output: Option<&'a str>,
    /// The normaliser that the network learned behind.
    pub normalize: Normalize<'a>,
    /// How the last layer becomes an action. By default the file or the environment decides.
    pub head: Option<Head>,
    /// The history that the network reads.
    pub history: HistoryOptions<'a>,
    /// Each input of the graph that is a state, with the output that comes back as it. By default they are looked for.
    pub states: Option<&'a [(String, String)]>,
    /// The shape of each input of a TorchScript module. By default they are searched for.
    pub input_shapes: &'a [Vec<usize>],
    /// The interpreter that loads a TorchScript module, which can run any code. By default it is the one that
    /// [`ImportOptions::env_options`] names, and without either the module is refused.
    pub python: Option<&'a Path>,
}

/// The observation normaliser that a network learned behind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Normalize<'a> {
    /// Nothing is said, so any sign of a normaliser is an error.
    #[default]
    Unstated,
    /// The network learned without one.
    None,
    /// This file holds the statistics that `VecNormalize` saved.
    File(&'a Path),
}
