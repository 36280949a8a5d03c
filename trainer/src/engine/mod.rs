//! The seam between algorithms and what computes their networks.
//!
//! An algorithm asks for a network's outputs on a batch, works out the gradient of its loss with
//! respect to them, and hands that back.

mod architectures;
mod conv_net;
#[cfg(test)]
pub(crate) mod conv_tests;
mod device;
mod film;
mod graph_net;
mod mlp;
mod native;
mod optimizer;
mod recurrent;
#[cfg(test)]
mod recurrent_tests;
mod sequences;
mod shape;
#[cfg(test)]
mod tests;
#[cfg(feature = "torch")]
mod torch;
mod turns;

use std::any::Any;
use std::fmt;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::observations::Rows;
pub(crate) use architectures::Architecture;
pub(crate) use device::DeviceChoice;
pub(crate) use graph_net::GraphNet;
pub(crate) use mlp::Mlp;
use native::InstructionSet;
pub(crate) use optimizer::{DEFAULT_EPSILON, Optimizer, OptimizerSettings, Scalar};
pub(crate) use recurrent::Memory;
pub(crate) use shape::Shape;

/// From this many parameters on, libtorch's products make up for the cost of calling it.
const MIN_NETWORK_FOR_TORCH: usize = 200_000;
/// Enough rows to keep the vector units busy, and few enough for the work to be shared out evenly.
const MAX_NATIVE_GROUP: usize = 4;

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EngineChoice {
    Auto,
    Torch,
    Native,
}

/// A network with its optimiser.
pub(crate) trait Network: Any + Send + Sync {
    /// Writes a row of `outputs` for each row of `inputs`.
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()>;

    /// [`Self::infer`], also writing what a recurrent network remembers after each row.
    fn advance(&self, inputs: Rows, outputs: &mut [f32], _memory: &mut [f32]) -> Result<()> {
        self.infer(inputs, outputs)
    }

    /// [`Self::infer`], keeping what one [`Self::optimizer_step`] or [`Self::input_gradient`] needs.
    fn forward(&mut self, inputs: Rows) -> Result<&[f32]>;

    /// One step on the loss that has this gradient at the outputs of the last `forward`. Returns the
    /// norm of the parameters' gradient.
    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32>;

    /// The same loss's gradient at these columns of the inputs. The network does not change.
    fn input_gradient(&mut self, _output_gradient: &[f32], _columns: Range<usize>) -> Result<&[f32]> {
        bail!("only a dense network has a gradient at its inputs")
    }

    /// Moves the parameters the share `rate` of the way to those of a network of the same shape.
    fn soft_update(&mut self, _leader: &dyn Network, _rate: f32) -> Result<()> {
        bail!("this kind of network cannot follow another")
    }

    fn state(&self) -> Result<NetworkState>;
}

/// All that a network has learned, in its [`Shape`]'s order whatever the engine.
#[derive(Clone)]
pub(crate) struct NetworkState {
    pub parameters: Vec<f32>,
    /// The optimiser's running means of the gradient and of its square.
    pub moments: [Vec<f32>; 2],
    pub steps: u64,
}

impl NetworkState {
    pub(crate) fn untrained(parameters: Vec<f32>) -> Self {
        Self { moments: [(); 2].map(|()| vec![0.0; parameters.len()]), parameters, steps: 0 }
    }
}

/// An engine on a device.
#[derive(Clone, Copy)]
pub(crate) enum Engine {
    #[cfg(feature = "torch")]
    Torch(tch::Device),
    Native(InstructionSet),
}

impl Engine {
    /// `parameters` is the size of the policy's network, by which `auto` decides.
    pub(crate) fn choose(engine: EngineChoice, device: DeviceChoice, parameters: usize) -> Result<Self> {
        let wants_cuda = matches!(device, DeviceChoice::Cuda(_));
        let wants_torch = match engine {
            EngineChoice::Native => {
                ensure!(!wants_cuda, "the native engine runs on the CPU only: use --engine torch with CUDA");
                false
            }
            EngineChoice::Torch => true,
            EngineChoice::Auto => {
                wants_cuda || (cfg!(feature = "torch") && parameters >= MIN_NETWORK_FOR_TORCH)
            }
        };
        match wants_torch {
            false => Ok(Self::Native(InstructionSet::fastest())),
            #[cfg(feature = "torch")]
            true => torch::resolve(device, parameters).map(Self::Torch),
            #[cfg(not(feature = "torch"))]
            true => bail!(
                "this trainer was built without libtorch: leave out --engine and --device, or install it with --features torch"
            ),
        }
    }

    /// Only libtorch has convolutions. It gives a GPU any network that has them.
    pub(crate) fn choose_for_convolutions(engine: EngineChoice, device: DeviceChoice) -> Result<Self> {
        let remedy = "or read the pixels as plain numbers with --network mlp";
        ensure!(
            cfg!(feature = "torch"),
            "convolutions need libtorch: install the trainer with --features torch, {remedy}"
        );
        ensure!(
            engine != EngineChoice::Native,
            "the native engine has no convolutions: leave out --engine, {remedy}"
        );
        Self::choose(EngineChoice::Torch, device, usize::MAX)
    }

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

    /// How many copies of an environment to play as one batch. It changes no result. A batch `is_dear`
    /// if it costs much however small it is, as a message to another process does.
    pub(crate) fn group_size(&self, envs: usize, is_dear: bool) -> usize {
        match self {
            #[cfg(feature = "torch")]
            Self::Torch(_) => envs,
            Self::Native(_) if is_dear => envs.div_ceil(rayon::current_num_threads()),
            Self::Native(_) => (envs / rayon::current_num_threads()).clamp(1, MAX_NATIVE_GROUP),
        }
    }

    pub(crate) fn network(&self, shape: &Mlp, state: &NetworkState) -> Result<Box<dyn Network>> {
        Ok(match *self {
            #[cfg(feature = "torch")]
            Self::Torch(device) => Box::new(torch::DenseNetwork::new(shape.clone(), state, device)?),
            Self::Native(instructions) => Box::new(native::NativeNetwork::new(shape, state, instructions)),
        })
    }

    #[cfg_attr(not(feature = "torch"), allow(unused_variables))]
    pub(crate) fn graph_network(&self, net: &GraphNet, state: &NetworkState) -> Result<Box<dyn Network>> {
        match *self {
            #[cfg(feature = "torch")]
            Self::Torch(device) => Ok(Box::new(torch::DenseNetwork::new(net.clone(), state, device)?)),
            Self::Native(_) => bail!(
                "gnn and a `node_network` of gru need libtorch: leave out --engine, and install the trainer with --features torch"
            ),
        }
    }

    /// One that is not plain dense layers.
    fn other_network(&self, shape: &Shape, state: &NetworkState) -> Result<Box<dyn Network>> {
        match (*self, shape) {
            #[cfg(feature = "torch")]
            (Self::Torch(device), _) => Ok(Box::new(torch::ShardedNetwork::new(shape, state, device)?)),
            (Self::Native(instructions), Shape::Recurrent(net)) if let Shape::Dense(front) = &*net.front => {
                Ok(Box::new(native::NativeRecurrent::new(net, front, state, instructions)))
            }
            (Self::Native(_), _) => bail!("the native engine has no convolutions"),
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
