//! Neural networks: their shapes, the engines that compute them, and what goes in and comes out.
//!
//! A [`Model`] describes a network. Instantiated on an [`Engine`], it gives a [`Module`]. On the native engine, an
//! algorithm asks that for its outputs on a batch, and hands back the gradient of its loss at those outputs. On the
//! torch engine, it gives the loss itself, as a function of tensors.

mod activation;
pub(crate) mod architectures;
mod builder;
pub(crate) mod conv_builder;
mod conv_net;
#[cfg(test)]
pub(crate) mod conv_tests;
mod device;
pub(crate) mod distribution;
mod engine;
pub(crate) mod math;
mod mlp;
mod model;
mod module;
mod native;
mod network;
mod normalizer;
mod observations;
mod optimizer;
#[cfg(test)]
pub(crate) mod oracle;
mod recurrent;
#[cfg(test)]
mod recurrent_tests;
mod sequences;
mod settings;
mod statistics;
#[cfg(test)]
mod tests;
#[cfg(feature = "torch")]
pub(crate) mod torch;
mod unprivileged;

pub(crate) use activation::HiddenActivation;
pub(crate) use architectures::Architecture;
pub(crate) use builder::{ModelBuilder, Noise, OutputLayout};
pub(crate) use device::DeviceChoice;
pub(crate) use engine::{
    Engine, EngineChoice, EngineRequest, GET_TORCH, TORCH_INSTALLER, TorchMissing, Work, can_use_torch,
};
pub(crate) use mlp::Mlp;
pub(crate) use model::{Init, Model};
pub(crate) use module::Module;
pub(crate) use native::InstructionSet;
pub(crate) use network::{Network, NetworkState};
pub(crate) use normalizer::{Moments, Normalizer};
pub(crate) use observations::{Observations, Rows, values_in};
pub(crate) use optimizer::{DEFAULT_EPSILON, Optimizer, OptimizerSettings, Scalar};
pub(crate) use recurrent::Memory;
pub(crate) use sequences::follows_among;
pub(crate) use settings::NetworkSettings;
pub(crate) use statistics::ObservationStatistics;
