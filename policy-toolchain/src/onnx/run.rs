//! Runs an ONNX graph in tract.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tract_onnx::pb::ModelProto;
use tract_onnx::prelude::*;

use crate::stopwatch::nanoseconds_per_call;

/// An ONNX file that tract runs on one observation at a time.
pub struct OnnxModel {
    plan: Arc<TypedRunnableModel>,
    /// The type and the shape of each input. The inputs take the observation's values in turn.
    inputs: Vec<(DatumType, Vec<usize>)>,
}

impl OnnxModel {
    /// Loads a graph whose input is a batch of rows of `inputs` floats.
    pub fn load(mut bytes: &[u8], inputs: usize) -> Result<Self> {
        Self::new(parser().model_for_read(&mut bytes)?, vec![vec![1, inputs]], true)
    }

    /// Loads a graph that a reading is to be checked against. Its inputs have these shapes, and large weights may be in `folder`.
    pub(super) fn reference(
        mut model: ModelProto,
        folder: Option<&str>,
        shapes: Vec<Vec<usize>>,
    ) -> Result<Self> {
        // tract refuses two nodes of one name, which exporters do write.
        for (index, node) in model.graph.iter_mut().flat_map(|graph| &mut graph.node).enumerate() {
            node.name = format!("node {index} {}", node.name);
        }
        let load = |optimizes| {
            catching_panics(|| Self::new(parser().parse(&model, folder)?.model, shapes.clone(), optimizes))
        };
        // tract's optimiser fails on some sound graphs, such as one with a strided convolution after a reshape.
        load(true).or_else(|_| load(false))
    }

    fn new(mut model: InferenceModel, shapes: Vec<Vec<usize>>, optimizes: bool) -> Result<Self> {
        let mut inputs = Vec::new();
        for (index, shape) in shapes.into_iter().enumerate() {
            let kind = model.input_fact(index)?.datum_type().unwrap_or(DatumType::F32);
            model.set_input_fact(index, kind.fact(&shape).into())?;
            inputs.push((kind, shape));
        }
        let typed = if optimizes { model.into_optimized()? } else { model.into_typed()? };
        Ok(Self { plan: typed.into_runnable()?, inputs })
    }

    fn tensors(&self, mut observation: &[f32]) -> Result<TVec<TValue>> {
        let tensor = |(kind, shape): &(DatumType, Vec<usize>)| {
            let values =
                observation.split_off(..shape.iter().product()).context("the observation is too short")?;
            Ok(Tensor::from_shape(shape, values)?.cast_to_dt(*kind)?.into_owned().into())
        };
        self.inputs.iter().map(tensor).collect()
    }

    /// Returns each of the graph's outputs.
    pub fn run(&self, observation: &[f32]) -> Result<Vec<Vec<f32>>> {
        catching_panics(|| self.plan.run(self.tensors(observation)?))?
            .iter()
            .map(|output| floats(output))
            .collect()
    }

    /// Times tract at its fastest, with its state and its input made once.
    pub fn nanoseconds_per_run(&self, observation: &[f32]) -> Result<f64> {
        let mut state = self.plan.spawn()?;
        let inputs = self.tensors(observation)?;
        nanoseconds_per_call(|| state.run(inputs.clone()).map(drop))
    }
}

/// Returns a parser that ignores the declared shapes, as those name a batch of any size, and the runs here have one
/// row.
pub(super) fn parser() -> tract_onnx::Onnx {
    tract_onnx::onnx()
        .with_ignore_output_shapes(true)
        .with_ignore_output_types(true)
        .with_ignore_value_info(true)
}

/// Calls tract, which trusts the sizes and the indices in a graph, and panics on some that a damaged file may hold.
pub(super) fn catching_panics<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    // The error ends the import, so nothing that the call left half done is used again.
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(anyhow!("its sizes, indices or operands are not valid")))
}

pub(super) fn floats(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.cast_to::<f32>()?.try_as_plain_ram()?.as_slice()?.to_vec())
}
