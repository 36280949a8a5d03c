//! The operators that can be imported, by what is done with them.

use anyhow::{Error, anyhow};
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto};

pub(super) const LAYERS: &[&str] = &["Gemm", "MatMul", "BatchNormalization", "ReduceMean"];
pub(super) const WINDOWS: &[&str] =
    &["Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"];
pub(super) const RECURRENT: &[&str] = &["GRU", "LSTM"];
/// The index of the initial hidden state among a GRU's or an LSTM's operands. The sequence lengths come just before it.
pub(super) const FIRST_STATE: usize = 5;
pub(super) const ARITHMETIC: &[&str] = &["Add", "Sub", "Mul", "Div", "Neg", "Min", "Max", "Clip"];
pub(super) const ACTIVATIONS: &[&str] =
    &["Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Gelu", "Mish", "Softplus", "Sigmoid", "Tanh"];
pub(super) const CHOICES: &[&str] = &["ArgMax", "Softmax", "LogSoftmax", "ReduceLogSumExp", "ReduceMax"];
pub(super) const COPIES: &[&str] = &["Identity", "Cast", "CastLike", "Dropout"];
pub(super) const MOVES: &[&str] = &[
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];
/// These operators read only their operand's shape.
pub(super) const MEASURES: &[&str] = &["Shape", "Size"];
const SOURCES: &[&str] = &["Constant", "ConstantOfShape"];
/// These operators are supported only on constants, or as the pieces of an activation.
pub(super) const PIECES: &[&str] = &[
    "Abs",
    "Equal",
    "Erf",
    "Exp",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Log",
    "Not",
    "Pow",
    "Reciprocal",
    "Sqrt",
    "Where",
];

const ON_VALUES: [&[&str]; 10] =
    [LAYERS, WINDOWS, RECURRENT, ARITHMETIC, ACTIVATIONS, CHOICES, COPIES, MOVES, MEASURES, SOURCES];

pub(super) fn is(node: &NodeProto, kinds: &[&[&str]]) -> bool {
    kinds.iter().any(|kind| kind.contains(&node.op_type.as_str()))
}

pub(super) fn is_known(node: &NodeProto) -> bool {
    ["", "ai.onnx"].contains(&node.domain.as_str()) && (is(node, &ON_VALUES) || is(node, &[PIECES]))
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
    let mut names = ON_VALUES.concat();
    names.sort_unstable();
    anyhow!(
        "the operator is not supported here. The supported ones are {}. On constants, and as pieces of an activation, so are {}",
        names.join(", "),
        PIECES.join(", ")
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
