//! Rewrites a graph so that it computes the same with fewer layers.

use super::{Graph, Kind, Node};
use crate::activation::Activation;
use crate::operators::{Affine, Identity};

impl Graph {
    /// Folds each gain, offset and activation into the node before it, where nothing else reads that one.
    pub(crate) fn simplify(&mut self) {
        self.drop_unread();
        let mut readers = self.readers();
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let &[input] = &node.inputs[..] else { continue };
            let is_identity = node.downcast::<Identity>().is_some();
            if !(is_identity && node.activation == Activation::Identity) {
                let before = &self.nodes[input];
                let Kind::Operator(operator) = &before.kind else { continue };
                let folded = match node.downcast::<Affine>() {
                    _ if readers[input] > 1
                        || before.activation != Activation::Identity
                        || !operator.takes_activation() =>
                    {
                        None
                    }
                    Some(affine) if !affine.clips() => operator.rescaled(&affine.gains_and_offsets),
                    _ => is_identity.then(|| operator.clone()),
                };
                let Some(folded) = folded else { continue };
                self.nodes[input] =
                    Node { kind: Kind::Operator(folded), activation: node.activation, ..before.clone() };
            }
            readers[input] += readers[index] - 1;
            self.rename(|value| if value == index { input } else { value });
        }
        self.drop_unread();
    }

    /// Replaces each mention of a value.
    pub(super) fn rename(&mut self, rename: impl Fn(usize) -> usize) {
        let mentions = self.nodes.iter_mut().flat_map(Node::reads_mut).chain([&mut self.output]);
        mentions.for_each(|value| *value = rename(*value));
    }

    /// Drops the nodes that the output does not need, and puts the sources first. Those of the network's inputs all stay.
    pub(super) fn drop_unread(&mut self) {
        let mut is_needed: Vec<bool> = self.nodes.iter().map(|node| node.columns().is_some()).collect();
        let mut pending = vec![self.output];
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut is_needed[value], true) {
                pending.extend(self.nodes[value].reads_mut().map(|read| *read));
            }
        }
        let mut order: Vec<usize> = (0..self.nodes.len()).filter(|&value| is_needed[value]).collect();
        order.sort_by_key(|&value| {
            let node = &self.nodes[value];
            (node.source().is_none(), node.columns().map_or(usize::MAX, |columns| columns.start))
        });
        let mut places = vec![0; self.nodes.len()];
        order.iter().enumerate().for_each(|(place, &value)| places[value] = place);
        self.nodes = order.iter().map(|&value| self.nodes[value].clone()).collect();
        self.rename(|value| places[value]);
    }

    /// Makes every reader of `value` read what `node` makes of it.
    pub(crate) fn insert_after(&mut self, value: usize, node: Node) {
        self.rename(|other| other + usize::from(other >= value));
        self.nodes.insert(value + 1, Node { inputs: vec![value], ..node });
    }
}
