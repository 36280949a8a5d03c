//! ONNX. tract-onnx's API is internal to its makers, so no other module names it.

mod export;
mod layers;
mod read;
mod recurrent;
mod run;

pub use export::export_onnx;
pub(crate) use read::{Graph, read};
pub use run::OnnxModel;
