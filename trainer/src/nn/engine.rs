//! The engines that compute networks, and the choice between them.

use std::fmt;

use anyhow::{Result, ensure};
use policy_toolchain::Observer;
use serde::{Deserialize, Serialize};

use super::DeviceChoice;
use super::native::InstructionSet;

/// From this many parameters on, libtorch's matrix products make up for the cost of calling it.
const MIN_PARAMETERS_FOR_TORCH: usize = 200_000;
/// The native engine steps at most this many environments as a group: enough to keep the vector units busy, and
/// few enough to spread the work evenly over the threads.
const MAX_NATIVE_GROUP: usize = 16;

/// A trainer without libtorch gives this remedy.
pub(crate) const GET_TORCH: &str =
    "install the trainer with --features torch (in a clone, run it as `cargo xtask trainer`)";

/// Names a program that installs libtorch and then repeats the command with a trainer that links it.
///
/// `cargo xtask trainer` sets this variable, so that only the runs that need libtorch wait for it.
pub(crate) const TORCH_INSTALLER: &str = "POLICY_TOOLKIT_TORCH_INSTALLER";

/// Whether this trainer has libtorch or can get it. The defaults then choose it where it is better.
pub(crate) fn can_use_torch() -> bool {
    cfg!(feature = "torch") || std::env::var_os(TORCH_INSTALLER).is_some()
}

/// The run needs libtorch, and this trainer was built without it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct TorchMissing(String);

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EngineChoice {
    Auto,
    Torch,
    Native,
}

/// The engine and the device that the settings ask for.
#[derive(Clone, Copy)]
pub(crate) struct EngineRequest {
    pub engine: EngineChoice,
    pub device: DeviceChoice,
}

impl EngineRequest {
    /// Chooses the engine for a policy of dense layers. `auto` decides by the number of its parameters.
    pub(crate) fn choose(self, parameters: usize, observer: &dyn Observer) -> Result<Engine> {
        let wants_cuda = matches!(self.device, DeviceChoice::Cuda(_));
        let wants_torch = match self.engine {
            EngineChoice::Native => {
                ensure!(!wants_cuda, "the native engine runs on the CPU only: use --engine torch with CUDA");
                false
            }
            EngineChoice::Torch => true,
            EngineChoice::Auto => wants_cuda || (can_use_torch() && parameters >= MIN_PARAMETERS_FOR_TORCH),
        };
        if !wants_torch {
            return Ok(Engine::Native(InstructionSet::fastest()));
        }
        let missing = format!(
            "this trainer was built without libtorch: leave out --engine and --device, or {GET_TORCH}"
        );
        torch_on(self.device, parameters, observer).unwrap_or_else(|| Err(TorchMissing(missing).into()))
    }

    /// Chooses the engine for a convolutional network, which needs libtorch. `auto` uses a GPU if there is one.
    pub(crate) fn choose_for_convolutions(self, observer: &dyn Observer) -> Result<Engine> {
        let remedy = "or read the pixels as plain numbers with --network mlp";
        ensure!(
            self.engine != EngineChoice::Native,
            "the native engine has no convolutions: leave out --engine, {remedy}"
        );
        let missing = format!("convolutions need libtorch: {GET_TORCH}, {remedy}");
        torch_on(self.device, usize::MAX, observer).unwrap_or_else(|| Err(TorchMissing(missing).into()))
    }
}

/// Returns libtorch on the chosen device, or `None` if this trainer was built without it.
#[cfg_attr(not(feature = "torch"), allow(unused_variables))]
fn torch_on(device: DeviceChoice, parameters: usize, observer: &dyn Observer) -> Option<Result<Engine>> {
    #[cfg(feature = "torch")]
    return Some(super::torch::resolve(device, parameters, observer).map(Engine::Torch));
    #[cfg(not(feature = "torch"))]
    None
}

/// An engine on a device.
#[derive(Clone, Copy)]
pub(crate) enum Engine {
    #[cfg(feature = "torch")]
    Torch(tch::Device),
    Native(InstructionSet),
}

impl Engine {
    pub(crate) fn name(&self) -> &'static str {
        if matches!(self, Self::Native(_)) { "native" } else { "torch" }
    }

    pub(crate) fn device_name(&self) -> String {
        match self {
            #[cfg(feature = "torch")]
            Self::Torch(tch::Device::Cuda(index)) => format!("cuda:{index}"),
            _ => "cpu".into(),
        }
    }

    /// Returns how many copies of an environment to step as one batch, which changes no result.
    ///
    /// `has_overhead` says that each batch has a high fixed cost, such as a message to another process.
    pub(crate) fn group_size(&self, envs: usize, has_overhead: bool) -> usize {
        match self {
            #[cfg(feature = "torch")]
            Self::Torch(_) => envs,
            Self::Native(_) if has_overhead => envs.div_ceil(rayon::current_num_threads()),
            Self::Native(_) => (envs / rayon::current_num_threads()).clamp(1, MAX_NATIVE_GROUP),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}", self.name(), self.device_name())?;
        match self {
            #[cfg(feature = "torch")]
            Self::Torch(_) => Ok(()),
            Self::Native(instructions) => write!(f, " ({})", instructions.name()),
        }
    }
}
