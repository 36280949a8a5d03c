//! Reads a TFLite model, by writing it as the ONNX graph that computes the same in floats.
//!
//! tract's reader verifies the flatbuffer. Its own translation is not used, as it keeps integers as integers.

mod operators;
mod tensors;

use anyhow::{Context, Result, ensure};
use tract_tflite::tflite::{self, BuiltinOperator, SignatureDef};

use crate::onnx::nodes::Nodes;
use crate::onnx::{Model, QUANTIZED_NOTE};
use tensors::Converter;

const MAX_OPERATORS: usize = 2000;
const MAX_TENSORS: usize = 10_000;
const MAX_NAME_BYTES: usize = 200;

/// Returns the model as ONNX, with the notes on how it was read.
pub(crate) fn convert(bytes: &[u8]) -> Result<(Model, Vec<String>)> {
    let model =
        tflite::root_as_model(bytes).ok().context("it is a TFLite file that is damaged or cut short")?;
    let signature = model.signature_defs().into_iter().flatten().next();
    let graph =
        model.subgraphs().into_iter().flatten().nth(signature.map_or(0, |own| own.subgraph_index() as usize));
    let graph = graph.context("it holds no graph")?;
    let counts = [graph.operators().map_or(0, |all| all.len()), graph.tensors().map_or(0, |all| all.len())];
    ensure!(
        counts[0] <= MAX_OPERATORS && counts[1] <= MAX_TENSORS,
        "it has {} operators and {} tensors, and the limits are {MAX_OPERATORS} and {MAX_TENSORS}",
        counts[0],
        counts[1]
    );
    let mut converter =
        Converter::new(model, graph.tensors().into_iter().flatten().collect(), Nodes::new("tflite"));
    let [inputs, outputs] = [graph.inputs(), graph.outputs()]
        .map(|all| all.into_iter().flatten().take(MAX_TENSORS).collect::<Vec<i32>>());
    let inputs =
        converter.ends(&inputs, signature.map(|own| names(own, false)).unwrap_or_default(), false)?;
    for (index, name, _) in &inputs {
        converter.define(*index, name.clone(), true)?;
    }
    for operator in graph.operators().into_iter().flatten() {
        let code = model
            .operator_codes()
            .into_iter()
            .flatten()
            .nth(operator.opcode_index() as usize)
            .context("an operator has no code")?;
        // Old files have only the code of one byte.
        let kind = BuiltinOperator(code.builtin_code().0.max(code.deprecated_builtin_code().into()));
        converter.operator(kind, operator).with_context(|| format!("at a {kind:?} operator"))?;
    }
    let outputs =
        converter.ends(&outputs, signature.map(|own| names(own, true)).unwrap_or_default(), true)?;
    for (index, name, _) in &outputs {
        let wire = converter.wire(*index)?;
        converter.nodes.rename(&wire, name);
    }
    let mut notes = Vec::from_iter(converter.is_quantized.then(|| QUANTIZED_NOTE.to_owned()));
    if inputs.iter().chain(&outputs).any(|(index, ..)| converter.range(*index).is_some()) {
        notes.push("its integer inputs and outputs become the real numbers that they stand for".into());
    }
    let [inputs, outputs] = [inputs, outputs]
        .map(|all| all.into_iter().map(|(_, name, shape)| (name, shape)).collect::<Vec<_>>());
    Ok((Model::new(converter.nodes, &inputs, &outputs), notes))
}

/// Returns the index and the name of each input or output that a signature has.
fn names(signature: SignatureDef<'_>, are_outputs: bool) -> Vec<(i32, &str)> {
    let all = if are_outputs { signature.outputs() } else { signature.inputs() };
    all.into_iter()
        .flatten()
        .take(MAX_TENSORS)
        .filter_map(|own| Some((own.tensor_index() as i32, own.name()?)))
        .collect()
}

impl Converter<'_> {
    /// Returns the index, a name of its own, and the shape of each input or output. Outputs come in the signature's order, as
    /// the converter shuffles the graph's.
    fn ends(
        &mut self,
        indices: &[i32],
        named: Vec<(i32, &str)>,
        are_outputs: bool,
    ) -> Result<Vec<(i32, String, Vec<usize>)>> {
        let mut indices = indices.to_vec();
        let place = |index: i32| named.iter().position(|(own, _)| *own == index);
        if are_outputs {
            indices.sort_by_cached_key(|&index| place(index));
        }
        let end = |index: i32| {
            let name =
                place(index).map(|place| named[place].1).or(self.tensor(index)?.name()).unwrap_or_default();
            let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
            let is_new = !name.is_empty() && !name.starts_with("tflite") && self.names.insert(name.into());
            let side = if are_outputs { "output" } else { "input" };
            Ok((index, if is_new { name.into() } else { format!("{side} {index}") }, self.shape(index)?))
        };
        indices.into_iter().map(end).collect()
    }
}
