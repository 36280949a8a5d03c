//! ONNX. tract-onnx's API is internal to its makers, so no other module names it.

mod export;

#[cfg(feature = "full")]
mod model;
#[cfg(feature = "full")]
pub(crate) mod nodes;
#[cfg(feature = "full")]
mod read;

#[cfg(feature = "full")]
mod run;

pub use export::export_onnx;
#[cfg(feature = "full")]
pub(crate) use model::Model;
#[cfg(feature = "full")]
pub(crate) use read::{Choices, Graph, Input, QUANTIZED_NOTE, read};
#[cfg(feature = "full")]
pub use run::OnnxModel;
