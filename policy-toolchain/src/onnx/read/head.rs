//! Finds the head that a graph's output ends with, and the values before it.

use std::collections::HashMap;

use anyhow::Result;

use super::blocks::{Blocks, Kind, NARROW};
use super::elements::Element;
use super::emit::List;
use crate::activation::Activation;
use crate::foreign::{ActionKind, Ending};
use crate::tensor::Shape;

fn narrow(bounds: [f64; 2]) -> [f32; 2] {
    bounds.map(|bound| bound as f32)
}

impl Blocks {
    /// Returns the units that the head reads, and the head.
    pub(super) fn head(&mut self, outputs: &[Element]) -> Result<(List, Ending)> {
        let mut kinds = Vec::new();
        let mut values = Vec::new();
        let mut has_probabilities = false;
        for &output in outputs {
            let block = self.of(output.unit);
            let index = (output.unit - block.first) as usize;
            match &block.kind {
                Kind::Choices { logits, width } => {
                    kinds.push(ActionKind::Choice(*width));
                    values.extend(&logits[index * width..][..*width]);
                }
                Kind::Probabilities { logits, width } => {
                    has_probabilities = true;
                    if index.is_multiple_of(*width) {
                        kinds.push(ActionKind::Likeliest(*width));
                        values.extend(&logits[index..][..*width]);
                    }
                }
                _ => {
                    let map = self.maps.of(output);
                    let [low, high] = if self.is_tanh(output) {
                        [-1.0, 1.0].map(|end| map.offset + end * map.scale)
                    } else {
                        map.bounds
                    };
                    kinds.push(ActionKind::Continuous(narrow([
                        low.max(map.bounds[0]),
                        high.min(map.bounds[1]),
                    ])));
                    values.extend(self.unclipped(&[output])?);
                }
            }
        }
        let widths: Option<Vec<usize>> = kinds.iter().map(ActionKind::choices).collect();
        let ending = match widths {
            Some(widths) if !has_probabilities => Ending::ArgMax(widths),
            Some(widths) if kinds.iter().all(|kind| matches!(kind, ActionKind::Likeliest(_))) => {
                Ending::Softmax(widths)
            }
            _ if kinds.iter().any(|kind| kind.choices().is_some()) => Ending::Mixed(kinds),
            _ if outputs.iter().all(|&output| self.is_tanh(output)) => {
                values = self.before_tanh(outputs)?;
                let maps = || outputs.iter().map(|&output| self.maps.of(output));
                let spans =
                    maps().map(|map| narrow([-1.0, 1.0].map(|end| map.offset + end * map.scale))).collect();
                Ending::Tanh { spans, limits: maps().map(|map| narrow(map.unit_bounds())).collect() }
            }
            _ => Ending::Clip(outputs.iter().map(|&output| narrow(self.maps.of(output).bounds)).collect()),
        };
        let needs_layer = |value: &Element| !value.is_plain() || self.index_of(value.unit) <= Self::FEATURES;
        if self.are_sums(&values) || (values.len() <= 2 * NARROW && values.iter().any(needs_layer)) {
            values = self.copy_rows(&values, Activation::Identity)?;
        }
        Ok((self.operand(&values, Shape::vector(values.len()))?.units, ending))
    }

    fn is_tanh(&self, element: Element) -> bool {
        let activation = match &self.of(element.unit).kind {
            Kind::Linear(linear) => linear.activation,
            Kind::Node { activation, .. } => *activation,
            _ => Activation::Identity,
        };
        activation == Activation::Tanh && self.maps.of(element).scale > 0.0
    }

    /// Returns what the tanh of each element was taken of.
    fn before_tanh(&mut self, elements: &[Element]) -> Result<Vec<Element>> {
        let mut twins = HashMap::new();
        let mut before = |element: &Element| {
            let index = self.index_of(element.unit);
            let block = &self.all[index];
            let own = (element.unit - block.first) as usize;
            match &block.kind {
                Kind::Linear(_) if twins.contains_key(&index) => {}
                Kind::Linear(linear) => {
                    let mut twin = linear.clone();
                    twin.activation = Activation::Identity;
                    twins.insert(index, self.push(Kind::Linear(twin), block.shape)?);
                }
                // Only the identity is given an activation while reading.
                Kind::Node { operands, .. } => return Ok(Element::of(operands[0].units[own])),
                _ => unreachable!("the element is a tanh"),
            }
            Ok(twins[&index][own])
        };
        elements.iter().map(&mut before).collect()
    }
}
