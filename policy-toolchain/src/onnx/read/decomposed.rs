//! Finds an activation, however many nodes an exporter has decomposed it into, by what they do to some test inputs.

use std::collections::HashMap;

use anyhow::Result;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{Tensor, tensor1};

use super::curves::{probes, recognise};
use super::elements::Values;
use super::operators::{self, ACTIVATIONS, is_pointwise};
use super::reader::Reader;
use crate::onnx::run::floats;

/// An exporter may decompose an activation into at most this many nodes in a row.
const MAX_ACTIVATION_NODES: usize = 12;

impl<'a> Reader<'a> {
    /// Reads a node as the end of a known elementwise activation, if it is one.
    pub(super) fn recognised_activation(&mut self, node: &'a NodeProto) -> Result<Option<Values>> {
        let joins = node.input.iter().filter(|wire| self.is_live(wire)).count() > 1;
        let mut earlier = Some(node).filter(|_| joins || operators::is(node, &[ACTIVATIONS]));
        for _ in 0..MAX_ACTIVATION_NODES {
            let Some(base) = earlier
                .filter(|node| is_pointwise(node))
                .and_then(|node| node.input.iter().find(|wire| self.is_live(wire)))
            else {
                break;
            };
            let mut probed = HashMap::from([(base.as_str(), Some(tensor1(&probes())))]);
            let results = self.probe(&node.output[0], &mut probed, MAX_ACTIVATION_NODES)?;
            if let Some((activation, factor)) =
                results.map(|results| floats(&results)).transpose()?.and_then(|results| recognise(&results))
            {
                let reads_base = |wire: &&&str| {
                    self.producers.get(**wire).is_some_and(|(_, node)| node.input.contains(base))
                };
                let readers = probed.keys().filter(reads_base).count();
                let source = self.read_by(base, readers)?;
                let activated = self.blocks.activate(&source, activation)?;
                return self.blocks.stretched(&activated, factor, 0.0).map(Some);
            }
            earlier = self.producers.get(base.as_str()).map(|(_, node)| *node);
        }
        Ok(None)
    }

    /// Computes what `wire` holds for the probes, if it is a function of the wires in `probed` and of scalar constants.
    fn probe(
        &mut self,
        wire: &'a str,
        probed: &mut HashMap<&'a str, Option<Tensor>>,
        depth: usize,
    ) -> Result<Option<Tensor>> {
        if !self.is_live(wire) {
            let constant = self.constant(wire)?;
            return Ok(if constant.len() == 1 { Some(constant.into_shape(&[])?) } else { None });
        }
        if !probed.contains_key(wire) {
            let Some(&(_, node)) =
                self.producers.get(wire).filter(|(_, node)| depth > 0 && is_pointwise(node))
            else {
                return Ok(None);
            };
            let mut operands = Vec::new();
            for wire in &node.input {
                operands.push(if wire.is_empty() { None } else { self.probe(wire, probed, depth - 1)? });
            }
            let is_whole =
                node.input.iter().zip(&operands).all(|(wire, tensor)| wire.is_empty() || tensor.is_some());
            let results = is_whole.then(|| self.folding.run_briefly(node, &operands)).transpose()?;
            probed.insert(wire, results.and_then(|results| results.into_iter().next()));
        }
        Ok(probed[wire].clone())
    }
}
