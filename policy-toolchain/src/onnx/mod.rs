//! ONNX. tract-onnx's API is internal to its makers, so no other module names it.

mod export;
mod layers;
mod proto;
#[cfg(feature = "full")]
mod read;
mod recurrent;
#[cfg(feature = "full")]
mod run;

pub use export::export_onnx;
#[cfg(feature = "full")]
pub(crate) use read::{Graph, read};
#[cfg(feature = "full")]
pub use run::OnnxModel;
