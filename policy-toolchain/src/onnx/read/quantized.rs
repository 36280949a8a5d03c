//! Reads a graph that is already quantized as floats. Its integers keep their ranges, as those often stand for a ReLU, and lose
//! only their rounding.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{GraphProto, NodeProto};

use super::operators::{self, attribute, operand};
use crate::onnx::nodes::{Nodes, integer};

pub(crate) const NOTE: &str = "the graph is already quantized: it is read as floats, and quantized anew";

/// What is known of a constant without loading it.
#[derive(Clone, Copy)]
struct Stored {
    data_type: i32,
    rank: usize,
    is_scalar: bool,
}

struct Rewriter {
    nodes: Nodes,
    stored: HashMap<String, Stored>,
}

fn is_quantized(node: &NodeProto) -> bool {
    let name = node.op_type.as_str();
    name.starts_with("QLinear")
        || name.ends_with("uantizeLinear")
        || ["QGemm", "MatMulInteger", "ConvInteger"].contains(&name)
}

/// Rewrites the quantized nodes. Returns whether there were any.
pub(super) fn dequantize(graph: &mut GraphProto) -> Result<bool> {
    if !graph.node.iter().any(is_quantized) {
        return Ok(false);
    }
    let constants = graph.node.iter().filter(|node| node.op_type == "Constant");
    let constants =
        constants.filter_map(|node| Some((node.output.first()?, attribute(node, "value")?.t.as_ref()?)));
    let tensors = graph.initializer.iter().map(|tensor| (&tensor.name, tensor)).chain(constants);
    let stored = tensors.map(|(name, tensor)| {
        (
            name.clone(),
            Stored {
                data_type: tensor.data_type,
                rank: tensor.dims.len(),
                is_scalar: tensor.dims.iter().all(|&size| size == 1),
            },
        )
    });
    let mut rewriter = Rewriter { nodes: Nodes::new("dequantized"), stored: stored.collect() };
    for node in std::mem::take(&mut graph.node) {
        // A constant keeps its type and its rank through a copy or a quantization.
        if let (Some(&stored), true) = (
            rewriter.stored.get(operand(&node, 0)),
            operators::is(&node, &[&["Identity", "Cast", "QuantizeLinear"]]),
        ) {
            let data_type = attribute(&node, "to").map_or(stored.data_type, |to| to.i as i32);
            rewriter
                .stored
                .extend(node.output.first().map(|output| (output.clone(), Stored { data_type, ..stored })));
        }
        if is_quantized(&node) {
            rewriter.nodes.label.clone_from(&node.name);
            let made = rewriter.rewrite(&node).with_context(|| format!("at {}", operators::named(&node)))?;
            rewriter.nodes.stand_for(&node, &made);
        } else if node.op_type == "Cast"
            && attribute(&node, "to").and_then(|to| levels(to.i as i32)).is_some()
        {
            // PyTorch's exporter casts each quantized tensor to the type that it has already.
            let float = rewriter.float(operand(&node, 0));
            rewriter.nodes.stand_for(&node, &float);
        } else {
            rewriter.nodes.keep(node);
        }
    }
    rewriter.nodes.finish(graph);
    Ok(true)
}

/// Returns the least and the greatest number of a quantized type.
fn levels(data_type: i32) -> Option<[f32; 2]> {
    Some(match DataType::try_from(data_type).ok()? {
        DataType::Uint8 => [0.0, 255.0],
        DataType::Int8 => [-128.0, 127.0],
        DataType::Uint16 => [0.0, 65535.0],
        DataType::Int16 => [-32768.0, 32767.0],
        _ => return None,
    })
}

impl Rewriter {
    fn rewrite(&mut self, node: &NodeProto) -> Result<String> {
        ensure!(
            attribute(node, "block_size").is_none_or(|size| size.i == 0),
            "quantization in blocks cannot be imported"
        );
        let at = |index: usize| operand(node, index);
        let three = |first: usize| [at(first), at(first + 1), at(first + 2)];
        let axis = attribute(node, "axis").map_or(1, |axis| axis.i);
        // Each form gives its float operator, the axis of its weights' scales, and where its bias and its output's scale are.
        let (operator, weights_axis, bias, output) = match node.op_type.as_str() {
            "DequantizeLinear" => return self.real(three(0), axis),
            "QuantizeLinear" => {
                return self.integer(
                    three(0),
                    axis,
                    attribute(node, "output_dtype").map(|kind| kind.i as i32),
                );
            }
            "DynamicQuantizeLinear" => {
                for (name, value) in node.output.iter().skip(1).zip([1.0, 0.0]) {
                    let constant = self.nodes.floats(&[], &[value]);
                    self.nodes.rename(&constant, name);
                }
                return Ok(at(0).into());
            }
            "MatMulInteger" | "ConvInteger" => {
                let is_matrix = node.op_type == "MatMulInteger";
                let operands = [
                    self.real([at(0), "", at(2)], 1)?,
                    self.real([at(1), "", at(3)], -i64::from(is_matrix))?,
                ];
                let operator = if is_matrix { "MatMul" } else { "Conv" };
                return Ok(self.nodes.add_with(
                    operator,
                    &[&operands[0], &operands[1]],
                    node.attribute.clone(),
                ));
            }
            "QLinearConcat" => {
                let parts = (2..node.input.len())
                    .step_by(3)
                    .map(|first| self.real(three(first), 1))
                    .collect::<Result<Vec<_>>>()?;
                let joined = self.nodes.add_with(
                    "Concat",
                    &parts.iter().map(String::as_str).collect::<Vec<_>>(),
                    node.attribute.clone(),
                );
                return self.integer([&joined, at(0), at(1)], 1, None);
            }
            "QGemm" => {
                ("Gemm", Some(i64::from(attribute(node, "transB").is_none_or(|flag| flag.i == 0))), 6, 7)
            }
            "QLinearConv" => ("Conv", Some(0), 8, 6),
            name @ ("QLinearMatMul" | "QLinearAdd" | "QLinearMul") => (&name[7..], Some(-1), usize::MAX, 6),
            name @ ("QLinearSigmoid"
            | "QLinearLeakyRelu"
            | "QLinearAveragePool"
            | "QLinearGlobalAveragePool") => (&name[7..], None, usize::MAX, 3),
            _ => bail!("this quantized operator cannot be imported: export the float graph"),
        };
        let mut operands = vec![self.real(three(0), 1)?];
        operands.extend(weights_axis.map(|axis| self.real(three(3), axis)).transpose()?);
        if !at(bias).is_empty() {
            let [bias, scale] = [self.float(at(bias)), self.nodes.add("Mul", &[at(1), at(4)])];
            operands.push(self.nodes.add("Mul", &[&bias, &scale]));
        }
        let result = self.nodes.add_with(
            operator,
            &operands.iter().map(String::as_str).collect::<Vec<_>>(),
            node.attribute.clone(),
        );
        if at(output).is_empty() {
            Ok(result)
        } else {
            self.integer([&result, at(output), at(output + 1)], 1, None)
        }
    }

    fn float(&mut self, wire: &str) -> String {
        self.nodes.add_with("Cast", &[wire], vec![integer("to", DataType::Float as i64)])
    }

    /// Applies an operator to `values` and a scale or a zero point, which may have an entry for each index of an axis of `tensor`.
    fn apply(
        &mut self,
        operator: &str,
        values: String,
        parameter: &str,
        (tensor, axis): (&str, i64),
    ) -> Result<String> {
        if parameter.is_empty() {
            return Ok(values);
        }
        let mut own = self.float(parameter);
        if self.stored.get(parameter).is_some_and(|stored| !stored.is_scalar) {
            let rank = self.stored.get(tensor).context("only weights can have a scale for each channel")?.rank
                as i64;
            let later = (rank - 1 - axis.rem_euclid(rank.max(1))).max(0) as usize;
            let shape = self.nodes.integers(&[vec![-1], vec![1; later]].concat());
            own = self.nodes.add("Reshape", &[&own, &shape]);
        }
        Ok(self.nodes.add(operator, &[&values, &own]))
    }

    fn real(&mut self, [tensor, scale, zero]: [&str; 3], axis: i64) -> Result<String> {
        let values = self.float(tensor);
        let centred = self.apply("Sub", values, zero, (tensor, axis))?;
        self.apply("Mul", centred, scale, (tensor, axis))
    }

    fn integer(
        &mut self,
        [tensor, scale, zero]: [&str; 3],
        axis: i64,
        data_type: Option<i32>,
    ) -> Result<String> {
        let data_type =
            self.stored.get(zero).map(|stored| stored.data_type).or(data_type.filter(|&kind| kind != 0));
        let [low, high] = levels(data_type.unwrap_or(DataType::Uint8.into()))
            .context("only integers of 8 or 16 bits can be imported")?;
        let mut values = self.apply("Div", tensor.into(), scale, (tensor, axis))?;
        if self.stored.contains_key(tensor) {
            values = self.nodes.add("Round", &[&values]);
        }
        values = self.apply("Add", values, zero, (tensor, axis))?;
        values = self.nodes.with("Max", &values, low);
        Ok(self.nodes.with("Min", &values, high))
    }
}
