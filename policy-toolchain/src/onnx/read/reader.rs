//! The state of reading one graph, and what can be known of a wire without the values of the inputs.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::{ModelProto, NodeProto};
use tract_onnx::prelude::Tensor;

use super::blocks::{Blocks, Shortcuts};
use super::constants::{ConstantFolder, broadcast};
use super::elements::{Element, Values, check_size};
use super::operators::{self, MEASURES, MOVES, RECURRENT, REDUCTIONS, RESHAPES, WINDOWS, operand};
use super::subgraph::Subgraph;

/// A wire is a named value of the graph. It is live if it depends on the inputs.
pub(super) struct Reader<'a> {
    pub subgraph: &'a Subgraph,
    /// The version of the standard operators.
    pub opset: i64,
    /// The node that makes each wire, with its place in the graph.
    pub producers: HashMap<&'a str, (usize, &'a NodeProto)>,
    pub consumers: HashMap<&'a str, Vec<&'a NodeProto>>,
    pub folding: ConstantFolder<'a>,
    live: HashSet<&'a str>,
    constants: HashMap<&'a str, Tensor>,
    shapes: HashMap<&'a str, Vec<usize>>,
    pub values: HashMap<&'a str, Values>,
    pub blocks: Blocks,
    /// The value that each state starts an episode with.
    pub initial: Vec<Vec<f32>>,
    /// Each unit of a state that a GRU or an LSTM keeps itself, with what must be its next value.
    pub fused: HashMap<u32, Element>,
    /// Whether a window has read a tensor with rows and columns.
    pub reads_picture: bool,
    /// The first node that failed.
    pub failed_node: Option<&'a NodeProto>,
}

impl<'a> Reader<'a> {
    /// `empty` has the model's operator sets, and `folder` any external weights.
    pub(super) fn new(
        subgraph: &'a Subgraph,
        empty: &'a ModelProto,
        folder: Option<&'a str>,
        shortcuts: Shortcuts,
    ) -> Result<Self> {
        let mut folding = ConstantFolder::new(empty, folder);
        let weights = subgraph
            .graph
            .initializer
            .iter()
            .chain(subgraph.states.iter().filter_map(|state| state.initial.as_ref()));
        let constants =
            weights.map(|proto| Ok((proto.name.as_str(), folding.load(proto)?))).collect::<Result<_>>()?;
        let mut producers = HashMap::new();
        let mut consumers = HashMap::<&str, Vec<&NodeProto>>::new();
        for (index, node) in subgraph.graph.node.iter().enumerate() {
            producers.extend(node.output.iter().map(|wire| (wire.as_str(), (index, node))));
            for wire in node.input.iter().map(String::as_str).collect::<HashSet<_>>() {
                consumers
                    .entry(wire)
                    .or_default()
                    .extend(Some(node).filter(|node| !operators::is(node, &[MEASURES])));
            }
        }
        let standard = empty.opset_import.iter().find(|set| ["", "ai.onnx"].contains(&set.domain.as_str()));
        let mut reader = Self {
            subgraph,
            opset: standard.map_or(0, |set| set.version),
            producers,
            consumers,
            folding,
            live: HashSet::new(),
            constants,
            shapes: HashMap::new(),
            values: HashMap::new(),
            blocks: Blocks::new(0, shortcuts)?,
            initial: Vec::new(),
            fused: HashMap::new(),
            reads_picture: false,
            failed_node: None,
        };
        reader.find_live(&[]);
        Ok(reader)
    }

    /// Finds the wires that depend on the inputs, other than these.
    fn find_live(&mut self, held: &[&str]) {
        let graph = &self.subgraph.graph;
        self.live =
            graph.input.iter().map(|input| input.name.as_str()).filter(|name| !held.contains(name)).collect();
        for node in &graph.node {
            if operators::read_values(node).any(|wire| self.live.contains(wire)) {
                self.live.extend(node.output.iter().map(String::as_str).filter(|wire| !wire.is_empty()));
            }
        }
    }

    /// Makes some inputs constants.
    pub(super) fn hold(&mut self, inputs: Vec<(&'a str, Tensor)>) {
        self.find_live(&inputs.iter().map(|(name, _)| *name).collect::<Vec<_>>());
        self.constants.extend(inputs);
    }

    pub(super) fn is_live(&self, wire: &str) -> bool {
        self.live.contains(wire)
    }

    /// Returns the value that an input has if it is given none.
    pub(super) fn default_of(&self, input: &str) -> Option<&Tensor> {
        self.constants.get(input)
    }

    /// Returns how many nodes would each compute a wire again if they took it in. Those that only split it count as one.
    pub(super) fn readers(&self, wire: &str) -> usize {
        let all = self.consumers.get(wire).map_or(&[][..], Vec::as_slice);
        let moves = all.iter().filter(|node| operators::is(node, &[MOVES])).count();
        all.len() - moves.saturating_sub(1)
    }

    pub(super) fn blame<T>(&mut self, node: &'a NodeProto, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.failed_node = self.failed_node.or(Some(node)))
    }

    pub(super) fn constant(&mut self, wire: &'a str) -> Result<Tensor> {
        ensure!(!self.is_live(wire), "`{}` must be a constant", wire.escape_debug());
        if !self.constants.contains_key(wire) {
            let (_, node) = *self.producers.get(wire).context("an operand is missing")?;
            let results = self.calculate(node);
            let results = self.blame(node, results)?;
            self.constants.extend(node.output.iter().map(String::as_str).zip(results));
        }
        self.constants.get(wire).cloned().context("a result is missing")
    }

    pub(super) fn optional(&mut self, wire: &'a str) -> Result<Option<Tensor>> {
        (!wire.is_empty()).then(|| self.constant(wire)).transpose()
    }

    fn calculate(&mut self, node: &'a NodeProto) -> Result<Vec<Tensor>> {
        ensure!(!operators::is(node, &[WINDOWS, RECURRENT]), "it does not read the input");
        let source = operand(node, 0);
        if operators::is(node, &[MEASURES]) && self.is_live(source) {
            let zeros = Tensor::zero::<f32>(&self.shape(source)?)?;
            return self.folding.run_briefly(node, &[Some(zeros)]);
        }
        if node.op_type == "CastLike" && self.is_live(operand(node, 1)) {
            return Ok(vec![self.constant(source)?.cast_to::<f32>()?.into_owned()]);
        }
        let operands = node.input.iter().map(|wire| self.optional(wire)).collect::<Result<Vec<_>>>()?;
        self.folding.run(node, &operands)
    }

    /// Returns the shape of a wire. One within an activation or a normalisation has a shape, though no layer gives it.
    pub(super) fn shape(&mut self, wire: &'a str) -> Result<Vec<usize>> {
        if !self.is_live(wire) {
            return Ok(self.constant(wire)?.shape().into());
        }
        let is_piece =
            |node: &NodeProto| operators::is_pointwise(node) || operators::is(node, &[REDUCTIONS, RESHAPES]);
        match self.producers.get(wire).filter(|(_, node)| is_piece(node) && !self.values.contains_key(wire)) {
            Some(&(_, node)) if operators::is(node, &[REDUCTIONS]) => {
                let given = self.shape(operand(node, 0))?;
                Ok(self.reduction(node, &given)?.1)
            }
            Some(_) if self.shapes.contains_key(wire) => Ok(self.shapes[wire].clone()),
            Some(&(_, node)) if operators::is(node, &[RESHAPES]) => {
                let zeros = Tensor::zero::<f32>(&self.shape(operand(node, 0))?)?;
                let how = self.optional(operand(node, 1));
                let results = how.and_then(|how| self.folding.run_briefly(node, &[Some(zeros), how]));
                let shape =
                    self.blame(node, results)?.first().context("a result is missing")?.shape().to_vec();
                check_size(&shape)?;
                self.shapes.insert(wire, shape.clone());
                Ok(shape)
            }
            Some(&(_, node)) => {
                let read = if node.op_type == "CastLike" { 1 } else { node.input.len() };
                let operands = node.input.iter().take(read).filter(|wire| !wire.is_empty());
                let shapes = operands.map(|wire| self.shape(wire)).collect::<Result<Vec<_>>>()?;
                let shape = broadcast(shapes.iter().map(Vec::as_slice));
                check_size(&shape)?;
                self.shapes.insert(wire, shape.clone());
                Ok(shape)
            }
            None => Ok(self.lowered(wire)?.shape),
        }
    }

    /// Returns the axes that a reduction runs along, and the shape that it makes of this one.
    pub(super) fn reduction(
        &mut self,
        node: &'a NodeProto,
        shape: &[usize],
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let is_set = |name, default| operators::attribute(node, name).map_or(default, |flag| flag.i != 0);
        let given: Vec<i64> = match self.optional(operand(node, 1))? {
            Some(axes) => axes.cast_to::<i64>()?.try_as_plain_ram()?.as_slice()?.to_vec(),
            None if node.op_type == "ArgMax" => {
                vec![operators::attribute(node, "axis").map_or(0, |axis| axis.i)]
            }
            None => operators::attribute(node, "axes").map_or(Vec::new(), |axes| axes.ints.clone()),
        };
        let rank = shape.len() as i64;
        ensure!(
            given.iter().all(|axis| (-rank..rank).contains(axis)),
            "it names the axes {given:?} of the shape {shape:?}"
        );
        let is_reduced = |axis: &usize| match given.is_empty() {
            true => !is_set("noop_with_empty_axes", false),
            false => given.iter().any(|own| own.rem_euclid(rank) as usize == *axis),
        };
        let size = |axis: usize| {
            if is_reduced(&axis) { is_set("keepdims", true).then_some(1) } else { Some(shape[axis]) }
        };
        Ok(((0..shape.len()).filter(is_reduced).collect(), (0..shape.len()).filter_map(size).collect()))
    }

    /// Computes what a wire holds if the wires in `known` hold theirs. All the live wires that it needs must be among those.
    pub(super) fn evaluate(&mut self, wire: &'a str, known: &mut HashMap<&'a str, Tensor>) -> Result<Tensor> {
        if !self.is_live(wire) {
            return self.constant(wire);
        }
        if !known.contains_key(wire) {
            let (_, node) = *self.producers.get(wire).context("an input has no value")?;
            let operands = node
                .input
                .iter()
                .map(|wire| (!wire.is_empty()).then(|| self.evaluate(wire, known)).transpose());
            let operands = operands.collect::<Result<Vec<_>>>()?;
            let results = self.folding.run_briefly(node, &operands);
            known.extend(node.output.iter().map(String::as_str).zip(self.blame(node, results)?));
        }
        known.get(wire).cloned().context("a result is missing")
    }
}
