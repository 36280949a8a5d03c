//! The operators that can be imported, by what is done with them.

use anyhow::{Error, anyhow};
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto};

use crate::operators::ONNX_READERS;

const LAYERS: &[&str] = &[
    "Gemm",
    "MatMul",
    "BatchNormalization",
    "GroupNormalization",
    "InstanceNormalization",
    "Softmax",
    "LogSoftmax",
];
pub(super) const WINDOWS: &[&str] =
    &["Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"];
pub(super) const RECURRENT: &[&str] = &["GRU", "LSTM", "RNN"];
/// The index of the initial hidden state among a recurrent operator's operands. The sequence lengths come just before it.
pub(super) const FIRST_STATE: usize = 5;
/// These operators have weights.
pub(super) const WEIGHTED: [&[&str]; 3] = [&["Gemm", "MatMul"], WINDOWS, RECURRENT];
const ARITHMETIC: &[&str] = &[
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Neg",
    "Min",
    "Max",
    "Sum",
    "Clip",
    "Celu",
    "Exp",
    "HardSigmoid",
    "HardSwish",
];
pub(super) const ACTIVATIONS: &[&str] = &[
    "Abs",
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Elu",
    "Selu",
    "Gelu",
    "Mish",
    "Softplus",
    "Softsign",
    "Sigmoid",
    "Swish",
    "Tanh",
];
/// Only the first four can stand alone.
pub(super) const REDUCTIONS: &[&str] =
    &["ArgMax", "ReduceMax", "ReduceMean", "ReduceSum", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare"];
pub(super) const COPIES: &[&str] = &["Identity", "Cast", "CastLike", "Dropout"];
pub(super) const MOVES: &[&str] = &[
    "Concat",
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Pad",
    "Reshape",
    "ScatterElements",
    "ScatterND",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];
/// These moves may stand within a normalisation, to spread a row's statistic over the row.
pub(super) const RESHAPES: &[&str] = &["Expand", "Reshape", "Squeeze", "Unsqueeze"];
/// These operators read only their operand's shape.
pub(super) const MEASURES: &[&str] = &["Shape", "Size"];
const SOURCES: &[&str] = &["Constant", "ConstantOfShape", "Range", "ReduceProd"];
/// These operators are supported only on constants, or as the pieces of an activation or a normalisation.
const PIECES: &[&str] = &[
    "And",
    "Ceil",
    "Equal",
    "Erf",
    "Floor",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Log",
    "Mod",
    "Not",
    "Or",
    "Pow",
    "Reciprocal",
    "Round",
    "Sign",
    "Sqrt",
    "Where",
];

pub(super) fn is(node: &NodeProto, kinds: &[&[&str]]) -> bool {
    kinds.iter().any(|kind| kind.contains(&node.op_type.as_str()))
}

/// Returns whether each of a node's values is made of one value of each operand.
pub(super) fn is_pointwise(node: &NodeProto) -> bool {
    is(node, &[ACTIVATIONS, ARITHMETIC, PIECES, &["Identity", "Cast", "CastLike"]])
}

/// Returns the operators that can be imported on their own.
fn on_values() -> Vec<&'static str> {
    let listed =
        [LAYERS, WINDOWS, RECURRENT, ARITHMETIC, ACTIVATIONS, &REDUCTIONS[..4], COPIES, MOVES, MEASURES];
    let mut names =
        [listed.concat(), ONNX_READERS.iter().flat_map(|reader| reader.names).copied().collect()].concat();
    names.sort_unstable();
    names.dedup();
    names
}

pub(super) fn is_known(node: &NodeProto) -> bool {
    let is_registered = ONNX_READERS.iter().any(|reader| is(node, &[reader.names]));
    let is_listed = is_pointwise(node)
        || is(node, &[LAYERS, WINDOWS, RECURRENT, REDUCTIONS, COPIES, MOVES, MEASURES, SOURCES]);
    ["", "ai.onnx"].contains(&node.domain.as_str()) && (is_registered || is_listed)
}

/// Returns whether a node that rearranges values takes them from its operand with this index. Its others say how.
pub(super) fn moves_operand(node: &NodeProto, index: usize) -> bool {
    match node.op_type.as_str() {
        "Concat" => true,
        "Where" => index > 0,
        "Pad" | "ScatterElements" | "ScatterND" => index == 0 || index == 2,
        _ => index == 0,
    }
}

/// Returns the operands whose values a node reads, and not only their shapes or their types.
pub(super) fn read_values(node: &NodeProto) -> impl Iterator<Item = &str> {
    let is_read = |&(index, wire): &(usize, &String)| match node.op_type.as_str() {
        _ if wire.is_empty() || is(node, &[MEASURES]) => false,
        "CastLike" => index == 0,
        // A policy has one sequence, so its length is the whole.
        _ => !(is(node, &[RECURRENT]) && index == FIRST_STATE - 1),
    };
    node.input.iter().enumerate().filter(is_read).map(|(_, wire)| wire.as_str())
}

/// Describes a node for a message. Many exporters leave nodes without a name, so it may use the node's output.
pub(super) fn named(node: &NodeProto) -> String {
    let operator = node.op_type.escape_debug();
    let output = node.output.first().map_or("", String::as_str);
    match node.name.is_empty() {
        true => format!("the {operator} node that makes `{}`", output.escape_debug()),
        false => format!("the {operator} node `{}`", node.name.escape_debug()),
    }
}

pub(super) fn unsupported() -> Error {
    anyhow!(
        "the operator is not supported here. The supported ones are {}. On constants, and as pieces of an activation or a normalisation, so are {}",
        on_values().join(", "),
        [PIECES, &REDUCTIONS[4..]].concat().join(", ")
    )
}

/// Returns the name of an operand, which is empty if that is left out, as ONNX itself writes it.
pub(super) fn operand(node: &NodeProto, index: usize) -> &str {
    node.input.get(index).map_or("", String::as_str)
}

pub(super) fn attribute<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name == name)
}

pub(super) fn has_window(graph: &GraphProto) -> bool {
    graph.node.iter().any(|node| is(node, &[WINDOWS]))
}
