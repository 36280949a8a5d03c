//! Follows the wires that carry an image, and turns their nodes into the trunk's layers.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::Tensor;

use super::formulas::{Layers, Value};
use super::lower::Reader;
use super::operators::{self, ACTIVATIONS, COPIES, MOVES, PIECES, WINDOWS, operand};
use super::subgraph::Subgraph;
use super::tensors::{Element, Formulas, broadcast_index};
use super::trunk::{Affine, View};
use super::windows;
use crate::foreign::{MAX_IMAGE_VALUES, MAX_LAYER_WIDTH};
use crate::onnx::run::floats;

const ON_IMAGES: [&[&str]; 6] = [
    WINDOWS,
    ACTIVATIONS,
    PIECES,
    COPIES,
    MOVES,
    &["Add", "Sub", "Mul", "Div", "BatchNormalization", "ReduceMean"],
];

/// Returns the wires that carry an image: in a graph with a convolution or a pooling, those before any dense layer or
/// head.
pub(super) fn wires(subgraph: &Subgraph) -> Result<HashSet<&str>> {
    if !operators::has_window(&subgraph.graph) {
        return Ok(HashSet::new());
    }
    let [input] = &subgraph.inputs[..] else {
        bail!(
            "it has {} inputs, and a convolutional network can have only its picture",
            subgraph.inputs.len()
        )
    };
    let mut wires = HashSet::from([input.name.as_str()]);
    for node in
        subgraph.graph.node.iter().filter(|node| operators::is(node, &ON_IMAGES) && node.op_type != "Concat")
    {
        if node.input.iter().all(|wire| !subgraph.live.contains(wire) || wires.contains(wire.as_str())) {
            wires.extend(node.output.iter().filter(|wire| subgraph.live.contains(*wire)).map(String::as_str));
        }
    }
    Ok(wires)
}

impl<'a> Reader<'a> {
    /// Ends the trunk, and returns its outputs as formulas that dense layers can read.
    pub(super) fn features(&mut self, wire: &'a str) -> Result<Formulas> {
        let view = self.view(wire)?;
        let (places, count) = self.trunk.close(&view)?;
        // A grid's logits are many more than a dense layer may read.
        let limit = 8 * MAX_LAYER_WIDTH;
        ensure!(count <= limit, "its last picture has {count} values, and the limit is {limit}");
        if self.layers.inputs() != count {
            self.layers = Layers::new(count);
        }
        let elements = places.iter().map(|&place| Element::Value(Value::feature(place as usize))).collect();
        Ok(Formulas { shape: view.shape, elements })
    }

    pub(super) fn view(&mut self, wire: &'a str) -> Result<View> {
        ensure!(self.images.contains(wire), "`{}` is not a picture", wire.escape_debug());
        if !self.views.contains_key(wire) {
            let node = self.producers[wire];
            let views = match operators::is(node, &[MOVES]) {
                true => self.rearranged(node),
                false => self.computed_view(node).map(|only| vec![only]),
            };
            let views = self.blame(node, views)?;
            if self.readers(wire) > 1 {
                views.iter().for_each(|view| self.trunk.share(view));
            }
            self.views.extend(node.output.iter().map(String::as_str).zip(views));
        }
        self.views.get(wire).cloned().context("only the first result of a node can be used")
    }

    fn readers(&self, wire: &str) -> usize {
        self.subgraph.graph.node.iter().filter(|node| node.input.iter().any(|input| input == wire)).count()
    }

    fn rearranged(&mut self, node: &'a NodeProto) -> Result<Vec<View>> {
        let source = self.view(operand(node, 0))?;
        let places: Vec<f32> = source.places.iter().map(|&place| place as f32).collect();
        let mut operands = vec![Some(Tensor::from_shape(&source.shape, &places)?)];
        for wire in &node.input[1..] {
            operands.push(self.optional(wire)?);
        }
        let view = |places: &Tensor| {
            ensure!(places.len() <= MAX_IMAGE_VALUES, "the limit is {MAX_IMAGE_VALUES} values in a picture");
            Ok(source.rearranged(places.shape(), floats(places)?.iter().map(|&place| place as u32).collect()))
        };
        self.folding.run(node, &operands)?.iter().map(view).collect()
    }

    fn computed_view(&mut self, node: &'a NodeProto) -> Result<View> {
        if let Some((base, activation, factor)) = self.recognised_activation(node)? {
            let source = self.view(base)?;
            let activated = self.trunk.activate(&source, activation)?;
            return if factor == 1.0 {
                Ok(activated)
            } else {
                self.trunk.stretch(&activated, |_| [factor as f32, 0.0])
            };
        }
        let (operator, [first, second]) = (node.op_type.as_str(), [0, 1].map(|index| operand(node, index)));
        if ["Add", "Sub", "Mul", "Div"].contains(&operator) {
            return self.combined(operator, [first, second]);
        }
        let source = self.view(first)?;
        match operator {
            _ if operators::is(node, &[COPIES]) => Ok(source),
            "Conv" | "ConvTranspose" => {
                let weights = self.constant(second)?;
                let bias = self.optional(operand(node, 2))?;
                self.trunk.push_windowed(&source, |input| {
                    windows::convolution(node, &weights, bias.as_ref(), input)
                })
            }
            _ if operators::is(node, &[WINDOWS]) => {
                self.trunk.push_windowed(&source, |input| windows::pooling(node, input))
            }
            "ReduceMean" => {
                let operands = [Some(Tensor::zero::<f32>(&source.shape)?), self.optional(second)?];
                let means = self.folding.run(node, &operands)?.remove(0);
                let pooled = self.trunk.push_windowed(&source, |input| windows::pooling(node, input))?;
                ensure!(
                    means.len() == pooled.places.len(),
                    "it does not run over a picture's rows and columns"
                );
                Ok(pooled.rearranged(means.shape(), pooled.places.clone()))
            }
            "BatchNormalization" => {
                let pixels: usize = source.shape.iter().skip(2).product();
                self.batch_normalization(node)?.iter().try_fold(source, |view, (operator, constants)| {
                    let constants = floats(constants)?;
                    ensure!(
                        view.shape.get(1) == Some(&constants.len()),
                        "it has no statistics for each channel"
                    );
                    self.trunk
                        .stretch(&view, |index| affine(operator, constants[index / pixels % constants.len()]))
                })
            }
            _ => Err(operators::unsupported()),
        }
    }

    fn combined(&mut self, operator: &str, [left, right]: [&'a str; 2]) -> Result<View> {
        let (image, constant) = match (operator, self.is_live(left), self.is_live(right)) {
            ("Add", true, true) => {
                let terms = [self.view(left)?, self.view(right)?];
                return self.trunk.add(terms.each_ref());
            }
            (_, true, false) => (left, right),
            ("Sub", false, true) => {
                let difference = self.combined(operator, [right, left])?;
                return self.trunk.stretch(&difference, |_| [-1.0, 0.0]);
            }
            ("Add" | "Mul", false, true) => (right, left),
            _ => return Err(operators::unsupported()),
        };
        let source = self.view(image)?;
        let constant = self.constant(constant)?;
        let values = floats(&constant)?;
        ensure!(!values.is_empty(), "its constant is empty");
        self.trunk.stretch(&source, |index| {
            affine(operator, values[broadcast_index(constant.shape(), &source.shape, index)])
        })
    }
}

fn affine(operator: &str, constant: f32) -> Affine {
    match operator {
        "Add" => [1.0, constant],
        "Sub" => [1.0, -constant],
        "Mul" => [constant, 0.0],
        _ => [constant.recip(), 0.0],
    }
}
