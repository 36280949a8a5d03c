//! Finds the inputs that mark the start of an episode, and the state that each resets to.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::prelude::Tensor;

use super::operators::{self, FIRST_STATE, RECURRENT, operand, read_values};
use super::reader::Reader;
use super::states::has_no_layer;
use super::subgraph::Input;
use super::wires::{declared, descendants, reads_any};
use crate::onnx::run::floats;

/// An input that resets the states.
#[derive(Clone, Copy)]
pub(super) struct Reset {
    /// Its place among the graph's inputs.
    pub index: usize,
    /// The value, 0 or 1, with which it leaves them as they are.
    pub keeps: f32,
}

impl<'a> Reader<'a> {
    /// Finds what each state starts an episode with. Returns the inputs that reset them, which become constants.
    pub(super) fn find_resets(&mut self) -> Result<Vec<Reset>> {
        let subgraph = self.subgraph;
        for state in &subgraph.states {
            let initial =
                self.default_of(&state.input.name).map_or(Ok(vec![0.0; state.input.size()]), floats)?;
            ensure!(
                initial.len() == state.input.size(),
                "`{}` has a value of another shape",
                state.input.name.escape_debug()
            );
            self.initial.push(initial);
        }
        let mut resets = Vec::new();
        for (index, input) in subgraph
            .inputs
            .iter()
            .enumerate()
            .filter(|(_, input)| input.size() == 1 && subgraph.inputs.len() > 1)
        {
            let joins = self.joins(input);
            for keeps in [0.0, 1.0].into_iter().filter(|_| !joins.is_empty()) {
                if let Some(starts) = self.starts(&joins, index, keeps)? {
                    let mut all: Vec<&mut f32> = self.initial.iter_mut().flatten().collect();
                    starts.into_iter().for_each(|(place, value)| *all[place] = value);
                    resets.push(Reset { index, keeps });
                }
            }
        }
        let held = resets.iter().map(|reset| self.flag(reset.index, reset.keeps)).collect::<Result<_>>()?;
        self.hold(held);
        self.check_states_come_back()?;
        Ok(resets)
    }

    /// Fails if a recurrent operator starts from an input that no output gives.
    fn check_states_come_back(&mut self) -> Result<()> {
        let subgraph = self.subgraph;
        for input in subgraph.inputs.iter().filter(|input| self.is_live(&input.name)).collect::<Vec<_>>() {
            let reached = descendants(&subgraph.graph, [input.name.as_str()], has_no_layer);
            for node in subgraph.graph.node.iter().filter(|node| operators::is(node, &[RECURRENT])) {
                if (0..2).any(|part| reached.contains(operand(node, FIRST_STATE + part))) {
                    let name = input.name.escape_debug();
                    let error = anyhow!(
                        "it starts from `{name}`, and no output is known to give that back: export the state as an output too, or name it with --state"
                    );
                    return self.blame(node, Err(error));
                }
            }
        }
        Ok(())
    }

    fn flag(&self, index: usize, value: f32) -> Result<(&'a str, Tensor)> {
        let Input { name, shape } = &self.subgraph.inputs[index];
        let tensor = Tensor::from_shape(shape, &[value])?;
        let kind = declared(&self.subgraph.graph.input[index])
            .and_then(|tensor| DataType::try_from(tensor.elem_type).ok());
        let tensor = match kind {
            Some(DataType::Bool) => tensor.cast_to::<bool>()?.into_owned(),
            Some(DataType::Int32 | DataType::Int64) => tensor.cast_to::<i64>()?.into_owned(),
            _ => tensor,
        };
        Ok((name, tensor))
    }

    /// Returns the wires in which an input has met the states and which layers then read. There are none unless that is all
    /// that becomes of the input.
    fn joins(&self, input: &'a Input) -> Vec<&'a str> {
        let graph = &self.subgraph.graph;
        let states = || self.subgraph.states.iter().map(|state| state.input.name.as_str());
        let mut early: HashSet<&str> = states().chain([input.name.as_str()]).collect();
        for node in graph.node.iter().filter(|node| has_no_layer(node)) {
            if reads_any(node, &early)
                && read_values(node).all(|wire| early.contains(wire) || !self.is_live(wire))
            {
                early.extend(node.output.iter().map(String::as_str));
            }
        }
        let [flagged, stateful] =
            [descendants(graph, [input.name.as_str()], |_| true), descendants(graph, states(), |_| true)];
        let later =
            graph.node.iter().filter(|node| !node.output.iter().any(|wire| early.contains(wire.as_str())));
        let mut joins: Vec<&str> = later
            .flat_map(read_values)
            .filter(|wire| early.contains(wire) && flagged.contains(wire))
            .collect();
        joins.sort_unstable();
        joins.dedup();
        if joins.iter().all(|wire| stateful.contains(wire)) { joins } else { Vec::new() }
    }

    /// Returns the place among all the states' values of each that an input resets, with what it resets that to. Returns `None`
    /// unless the input hands the states on as they are when it is `keeps`, and forgets them when it is not.
    fn starts(&mut self, joins: &[&'a str], index: usize, keeps: f32) -> Result<Option<Vec<(usize, f32)>>> {
        let count: usize = self.initial.iter().map(Vec::len).sum();
        // Each value of the states is its own place plus a half, or twice that.
        let mut run = |flag: f32, factor: f32| -> Result<Vec<f32>> {
            let mut known = HashMap::from([self.flag(index, flag)?]);
            let mut places = (0..).map(|place| factor * (place as f32 + 0.5));
            for input in self.subgraph.states.iter().map(|state| &state.input) {
                known.insert(
                    &input.name,
                    Tensor::from_shape(
                        &input.shape,
                        &places.by_ref().take(input.size()).collect::<Vec<_>>(),
                    )?,
                );
            }
            joins.iter().try_fold(Vec::new(), |all, wire| {
                Ok([all, floats(&self.evaluate(wire, &mut known)?)?].concat())
            })
        };
        let (kept, reset) = (run(keeps, 1.0)?, run(1.0 - keeps, 1.0)?);
        let is_kept = kept.iter().all(|value| value.fract() == 0.5 && (0.0..count as f32).contains(value));
        Ok((is_kept && reset == run(1.0 - keeps, 2.0)?)
            .then(|| kept.into_iter().map(|place| place as usize).zip(reset).collect()))
    }
}
