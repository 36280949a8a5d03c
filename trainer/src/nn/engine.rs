//! The engines that compute networks, and the choice between them.

use std::fmt;

use anyhow::{Result, ensure};
use policy_toolchain::Observer;
use serde::{Deserialize, Serialize};

use super::DeviceChoice;
use super::native::InstructionSet;

/// From this many parameters on, a call into libtorch costs little beside the matrix product that it does.
const MIN_PARAMETERS_FOR_TORCH: usize = 200_000;
/// A gradient step of this many parameters times samples takes a few cores about as long as it takes to launch
/// its kernels on a GPU, which is a millisecond or two.
const MIN_WORK_FOR_GPU: usize = 50_000_000;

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
pub(crate) struct TorchMissing(pub String);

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

/// The size of one gradient step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    /// The number of parameters in the policy.
    pub parameters: usize,
    pub batch_size: usize,
}

impl EngineRequest {
    /// Chooses the engine for a policy of dense layers. `auto` takes a GPU if there is enough work for one.
    pub(crate) fn choose(self, work: Work, observer: &dyn Observer) -> Result<Engine> {
        let native = Engine::Native(InstructionSet::fastest());
        let wants_cuda = matches!(self.device, DeviceChoice::Cuda(_));
        if self.engine == EngineChoice::Native {
            ensure!(
                !wants_cuda,
                "the native engine runs on the CPU only: add --device cpu, or use --engine torch"
            );
            return Ok(native);
        }
        let is_large = work.parameters >= MIN_PARAMETERS_FOR_TORCH;
        // A large network is on libtorch anyway, so a GPU can only help it.
        let is_light = !is_large && work.parameters.saturating_mul(work.batch_size) < MIN_WORK_FOR_GPU;
        let device =
            if self.device == DeviceChoice::Auto && is_light { DeviceChoice::Cpu } else { self.device };

        let wants_torch = self.engine == EngineChoice::Torch || wants_cuda || (can_use_torch() && is_large);
        match torch_on(device, observer).transpose()? {
            Some(torch) if wants_torch || torch.is_on_gpu() => Ok(torch),
            None if wants_torch => Err(TorchMissing(format!(
                "this trainer was built without libtorch: leave out --engine and --device, or {GET_TORCH}"
            ))
            .into()),
            _ => Ok(native),
        }
    }

    /// Chooses the engine for a convolutional network, which needs libtorch. `auto` uses a GPU if there is one.
    pub(crate) fn choose_for_convolutions(self, observer: &dyn Observer) -> Result<Engine> {
        let remedy = "or read the pixels as plain numbers with --network mlp";
        ensure!(
            self.engine != EngineChoice::Native,
            "the native engine has no convolutions: leave out --engine, {remedy}"
        );
        let missing = format!("convolutions need libtorch: {GET_TORCH}, {remedy}");
        torch_on(self.device, observer).unwrap_or_else(|| Err(TorchMissing(missing).into()))
    }
}

/// Returns libtorch on the chosen device, or `None` if this trainer was built without it.
#[cfg_attr(not(feature = "torch"), allow(unused_variables))]
fn torch_on(device: DeviceChoice, observer: &dyn Observer) -> Option<Result<Engine>> {
    #[cfg(feature = "torch")]
    return Some(super::torch::resolve(device, observer).map(Engine::Torch));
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
    pub(crate) fn is_native(&self) -> bool {
        matches!(self, Self::Native(_))
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.device_name() != "cpu"
    }

    pub(crate) fn name(&self) -> &'static str {
        if self.is_native() { "native" } else { "torch" }
    }

    pub(crate) fn device_name(&self) -> String {
        match self {
            #[cfg(feature = "torch")]
            Self::Torch(tch::Device::Cuda(index)) => format!("cuda:{index}"),
            _ => "cpu".into(),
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
