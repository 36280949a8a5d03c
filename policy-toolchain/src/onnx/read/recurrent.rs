//! Reads a GRU or an LSTM that takes one step for each observation.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use policy_runtime::internal::Cell;
use tract_onnx::pb::{GraphProto, NodeProto};

use super::lower::Reader;
use super::operators::{COPIES, FIRST_STATE, MEASURES, MOVES, attribute, is, operand};
use super::subgraph::{ancestors, makes_any};
use super::tensors::{Element, Formulas};
use crate::activation::Activation;
use crate::graph::{Dense, Recurrent};
use crate::onnx::recurrent::operator;
use crate::onnx::run::floats;

const CHANGED: &str =
    "its state is changed between steps, and only one that is handed on as it is can be imported";
const BIASES: usize = 3;
const PEEPHOLES: usize = 7;

impl<'a> Reader<'a> {
    /// Reads a GRU or an LSTM node. Returns its two results, the sequence of outputs and the last output, which hold
    /// the same values.
    pub(super) fn recurrent(&mut self, node: &'a NodeProto) -> Result<Vec<Formulas>> {
        let cell = if node.op_type == "GRU" { Cell::Gru } else { Cell::Lstm };
        check_is_standard(node, cell)?;
        let order = operator(cell).1;
        let source = self.formulas(operand(node, 0))?;
        let [projection, state] = [self.constant(operand(node, 1))?, self.constant(operand(node, 2))?];
        let (&[1, sums, inputs], &[1, rows, units]) = (projection.shape(), state.shape()) else {
            anyhow::bail!("its weights have the shapes {:?} and {:?}", projection.shape(), state.shape())
        };
        ensure!(
            units > 0 && inputs > 0 && [sums, rows] == [order.len() * units; 2],
            "its weights do not have a row for each gate"
        );
        ensure!(
            source.elements.len() == inputs,
            "it reads the shape {:?}, and a policy takes one step at a time: export it with a sequence of one",
            source.shape
        );
        let biases = self
            .optional(operand(node, BIASES))?
            .map_or(Ok(vec![0.0; 2 * sums]), |biases| floats(&biases))?;
        ensure!(biases.len() == 2 * sums, "it has {} biases, and needs {}", biases.len(), 2 * sums);
        let reordered = |values: &[f32]| {
            let mut gates: Vec<_> = order.iter().zip(values.chunks(values.len() / order.len())).collect();
            gates.sort_by_key(|(gate, _)| **gate);
            gates.into_iter().flat_map(|(_, values)| values).copied().collect::<Vec<_>>()
        };

        let weights = reordered(&floats(&projection)?);
        let products =
            source.times([sums, inputs], |sum, input| weights[sum * inputs + input], &mut self.layers)?;
        let given = products.elements.iter().zip(reordered(&biases[..sums]));
        let given = given.map(|(product, bias)| Ok(product.value()?.stretched(1.0, bias.into())));
        let weights = reordered(&floats(&state)?);
        let bias = reordered(&biases[sums..]);
        let layer = Recurrent {
            cell,
            state: Dense { weights, bias, activation: Activation::Identity },
            positions: None,
        };
        let outputs = self.layers.recur(&given.collect::<Result<Vec<_>>>()?, layer)?;
        for part in 0..cell.memories() {
            let initial = self.initial_state(operand(node, FIRST_STATE + part), units)?;
            self.hidden_state.extend(initial);
        }
        let elements: Vec<_> = outputs.into_iter().map(Element::Value).collect();
        Ok([vec![1, 1, 1, units], vec![1, 1, units]]
            .map(|shape| Formulas { shape, elements: elements.clone() })
            .into())
    }

    /// Returns the initial hidden state that the graph computes when its state and mask inputs are ones.
    fn initial_state(&mut self, wire: &'a str, units: usize) -> Result<Vec<f32>> {
        let state = self.optional(wire).context("its state must come from an input of its own")?;
        let state = state.map_or(Ok(vec![0.0; units]), |state| floats(&state))?;
        ensure!(state.len() == units, "its state has {} values, and it has {units} units", state.len());
        let is_given = ancestors(&self.subgraph.graph, wire, true)
            .iter()
            .any(|wire| self.subgraph.states.contains(*wire));
        ensure!(
            is_given || state.iter().all(|&value| value == 0.0),
            "it starts from a learned state, and a policy starts each episode from zeros"
        );
        // An episode mask may clear the state.
        ensure!(state.iter().all(|value| [0.0, 1.0].contains(value)), CHANGED);
        Ok(state)
    }
}

/// Fails unless the graph passes each hidden state from one step to the next unchanged, as the runtime does.
pub(super) fn check_state_is_unchanged(
    whole: &GraphProto,
    node: &NodeProto,
    states: &HashSet<String>,
) -> Result<()> {
    let starts = node.input.iter().skip(FIRST_STATE).take(2);
    let before: HashSet<&str> = starts.flat_map(|wire| ancestors(whole, wire, true)).collect();
    let mut given: HashSet<&str> =
        states.iter().map(String::as_str).filter(|state| before.contains(state)).collect();
    ensure!(
        !given.is_empty(),
        "no input holds its state, so the graph forgets every step, where a policy would remember it: \
         export the state as an input and an output"
    );
    let reads =
        |node: &NodeProto, wires: &HashSet<&str>| node.input.iter().any(|wire| wires.contains(wire.as_str()));
    for earlier in
        whole.node.iter().filter(|earlier| makes_any(earlier, &before) && !is(earlier, &[MEASURES]))
    {
        if reads(earlier, &given) {
            ensure!(is(earlier, &[COPIES, MOVES, &["Mul", "Sub", "Not", "Where"]]), CHANGED);
            given.extend(earlier.output.iter().map(String::as_str));
        }
    }
    let (outputs, cells) = node.output.split_at(node.output.len().min(2));
    for results in [outputs, cells].into_iter().take(if node.op_type == "GRU" { 1 } else { 2 }) {
        let mut after: HashSet<&str> =
            results.iter().map(String::as_str).filter(|wire| !wire.is_empty()).collect();
        for later in whole.node.iter().filter(|later| is(later, &[COPIES, MOVES])) {
            if reads(later, &after) {
                after.extend(later.output.iter().map(String::as_str));
            }
        }
        ensure!(whole.output.iter().any(|output| after.contains(output.name.as_str())), CHANGED);
    }
    Ok(())
}

fn check_is_standard(node: &NodeProto, cell: Cell) -> Result<()> {
    let is_set = |name| attribute(node, name).is_some_and(|flag| flag.i != 0);
    ensure!(
        attribute(node, "direction").is_none_or(|direction| direction.s == b"forward"),
        "it reads backward in time, which a policy cannot"
    );
    let usual = ["Sigmoid", "Tanh", "Tanh"].map(str::as_bytes);
    let is_usual =
        |names: &[Vec<u8>]| names.iter().zip(usual).all(|(name, usual)| name.eq_ignore_ascii_case(usual));
    ensure!(
        attribute(node, "activations").is_none_or(|names| is_usual(&names.strings))
            && attribute(node, "clip").is_none()
            && !is_set("input_forget")
            && operand(node, PEEPHOLES).is_empty(),
        "only the usual gates can be imported: sigmoid and tanh, with no clip, coupling or peepholes"
    );
    ensure!(
        cell == Cell::Lstm || is_set("linear_before_reset"),
        "only a GRU with `linear_before_reset` can be imported, as PyTorch has it, and Keras with `reset_after`"
    );
    Ok(())
}
