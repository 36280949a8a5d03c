//! Turns the blocks that the output needs into the float graph.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::blocks::{Blocks, Kind, Retry};
use super::elements::{Element, Map};
use super::linear::Linear;
use crate::foreign::MAX_LAYER_WIDTH;
use crate::graph::{Graph, Node, Normalizer, Source};
use crate::operators::{Dense, Gather, Identity};
use crate::tensor::Shape;

/// The units that one layer reads.
pub(super) type List = Rc<[u32]>;

/// The node that gives a unit, and its index there. The unit that is always zero has none.
type Place = Option<(usize, u32)>;

/// A state as the graph is to keep it.
pub(super) struct KeptState {
    pub initial: Vec<f32>,
    /// Its next value. It has none if a GRU or an LSTM keeps it.
    pub next: Option<List>,
}

struct Emitter<'a> {
    blocks: &'a Blocks,
    graph: Graph,
    shapes: Vec<Shape>,
    /// How many lists hold units of each block.
    readers: Vec<usize>,
    /// The node of each block that was made whole.
    nodes: HashMap<usize, usize>,
    places: HashMap<List, Vec<Place>>,
    gathered: HashMap<(List, [usize; 3]), usize>,
}

/// Returns the graph that gives `output`, and the normaliser before it.
pub(super) fn emit(
    blocks: &Blocks,
    output: &List,
    states: &[KeptState],
) -> Result<(Graph, Option<Normalizer>)> {
    let inputs = blocks.normalizer.len();
    let (mut lists, readers) = needed(blocks, output, states)?;
    let mut emitter = Emitter {
        blocks,
        graph: Graph::new(Source::Features(0..inputs)),
        shapes: vec![Shape::vector(inputs)],
        readers,
        nodes: HashMap::from([(Blocks::FEATURES, 0)]),
        places: HashMap::new(),
        gathered: HashMap::new(),
    };
    let mut kept = Vec::new();
    for (index, block) in blocks.all.iter().enumerate() {
        if let (&Kind::State(state), 1..) = (&block.kind, emitter.readers[index]) {
            emitter.shapes.push(block.shape);
            emitter.nodes.insert(index, emitter.graph.push_state(states[state].initial.clone()));
            kept.extend(states[state].next.as_ref().map(|next| (emitter.nodes[&index], next)));
        }
    }
    // A block reads only earlier ones, so in this order each list finds those of its blocks placed.
    lists.sort_by_cached_key(|list| list.iter().copied().max());
    lists.iter().for_each(|list| emitter.place(list));
    for (state, next) in kept {
        let next = emitter.value(next, None);
        emitter.graph.set_next(state, next);
    }
    let output = emitter.value(output, None);
    let mut graph = emitter.graph;
    graph.set_output(output);
    graph.simplify();
    if graph.operators().next().is_none() {
        graph.push(Identity, &[graph.output()]);
    }
    let maps: Vec<Map> = blocks.normalizer.iter().map(|map| map.unwrap_or(Map::IDENTITY)).collect();
    let normalizer = maps.iter().any(|map| *map != Map::IDENTITY).then(|| Normalizer {
        mean: maps.iter().map(|map| -map.offset / map.scale).collect(),
        std_dev: maps.iter().map(|map| map.scale.recip()).collect(),
        bounds: maps.iter().map(|map| map.bounds).collect(),
    });
    Ok((graph, normalizer))
}

/// Returns the lists that the output needs, and how many of them read each block.
fn needed(blocks: &Blocks, output: &List, states: &[KeptState]) -> Result<(Vec<List>, Vec<usize>)> {
    let mut lists = BTreeSet::new();
    let mut readers = vec![0; blocks.all.len()];
    let mut pending = vec![output.clone()];
    while let Some(list) = pending.pop() {
        if !lists.insert(list.clone()) {
            continue;
        }
        for index in list.iter().map(|&unit| blocks.index_of(unit)).collect::<BTreeSet<_>>() {
            readers[index] += 1;
            match &blocks.all[index].kind {
                _ if readers[index] > 1 => {}
                Kind::Linear(linear) => pending.push(linear.columns.clone()),
                Kind::Node { operands, .. } => {
                    pending.extend(operands.iter().map(|operand| operand.units.clone()))
                }
                &Kind::State(state) => {
                    pending.push(states[state].next.clone().ok_or(Retry::WithoutFusedCells)?)
                }
                Kind::Zero | Kind::Features => {}
                Kind::Inputs | Kind::Probabilities { .. } | Kind::Choices { .. } | Kind::Cells => {
                    bail!("no layer can read its value")
                }
            }
        }
    }
    ensure!(readers[Blocks::FEATURES] > 0, "the output does not depend on the observation");
    Ok((lists.into_iter().collect(), readers))
}

impl Emitter<'_> {
    fn push(&mut self, node: Node, shape: Shape) -> usize {
        self.shapes.push(shape);
        self.graph.push_node(node)
    }

    /// Makes the nodes that give a list's units.
    fn place(&mut self, list: &List) {
        let blocks = self.blocks;
        // A dense layer that only this list reads is made of just the rows that it takes, and so are its siblings.
        let mut groups = Vec::<(&Linear, Vec<u32>)>::new();
        let mut rows = BTreeMap::<u32, (usize, u32)>::new();
        for &unit in list.iter() {
            let index = blocks.index_of(unit);
            let (Kind::Linear(linear), 1) = (&blocks.all[index].kind, self.readers[index]) else { continue };
            let is_sibling = |(first, units): &(&Linear, Vec<u32>)| {
                (Rc::ptr_eq(&first.columns, &linear.columns) || first.columns == linear.columns)
                    && first.activation == linear.activation
                    && units.len() < MAX_LAYER_WIDTH
            };
            rows.entry(unit).or_insert_with(|| {
                let group = groups.iter().position(is_sibling).unwrap_or(groups.len());
                groups.resize(groups.len().max(group + 1), (linear, Vec::new()));
                groups[group].1.push(unit);
                (group, groups[group].1.len() as u32 - 1)
            });
        }
        let dense: Vec<usize> =
            groups.into_iter().map(|(linear, units)| self.dense(linear, &units)).collect();
        let mut place = |&unit: &u32| match rows.get(&unit) {
            Some(&(group, row)) => Some((dense[group], row)),
            None if unit == Element::ZERO.unit => None,
            None => Some((self.whole(blocks.index_of(unit)), unit - blocks.of(unit).first)),
        };
        let places = list.iter().map(&mut place).collect();
        self.places.insert(list.clone(), places);
    }

    fn whole(&mut self, index: usize) -> usize {
        if let Some(&node) = self.nodes.get(&index) {
            return node;
        }
        let block = &self.blocks.all[index];
        let node = match &block.kind {
            Kind::Linear(linear) => self.dense(linear, &block.units().collect::<Vec<_>>()),
            Kind::Node { operator, operands, activation } => {
                let inputs: Vec<usize> =
                    operands.iter().map(|operand| self.value(&operand.units, Some(operand.shape))).collect();
                self.push(
                    Node { activation: *activation, ..Node::new(operator.clone(), &inputs) },
                    block.shape,
                )
            }
            _ => unreachable!("the sources were made first, and nothing else is needed"),
        };
        self.nodes.insert(index, node);
        node
    }

    /// Makes a dense layer of these units, which all read the columns of `like`.
    fn dense(&mut self, like: &Linear, units: &[u32]) -> usize {
        let places = &self.places[&like.columns];
        let first = places[0].expect("no column is the zero").0;
        let size = self.shapes[first].size();
        // A few zero weights cost less than a layer that picks the columns out, and keep a chain a chain.
        let is_sole_reader = first == 0 && self.readers[Blocks::FEATURES] == 1;
        let reads_whole = places.iter().flatten().all(|(node, _)| *node == first)
            && size <= MAX_LAYER_WIDTH
            && (is_sole_reader || size <= 2 * places.len());
        let (input, width, columns): (_, _, Vec<usize>) = match reads_whole {
            true => (first, size, places.iter().flatten().map(|(_, index)| *index as usize).collect()),
            false => (self.value(&like.columns, None), like.columns.len(), (0..like.columns.len()).collect()),
        };
        let mut dense = Dense { weights: vec![0.0; units.len() * width], bias: Vec::new() };
        for (row, &unit) in dense.weights.chunks_mut(width).zip(units) {
            let block = self.blocks.of(unit);
            let Kind::Linear(linear) = &block.kind else { unreachable!("the unit is a dense layer's") };
            let own = (unit - block.first) as usize;
            linear.row(own).iter().zip(&columns).for_each(|(&weight, &column)| row[column] = weight);
            dense.bias.push(linear.bias[own] as f32);
        }
        self.push(
            Node { activation: like.activation, ..Node::new(Arc::new(dense), &[input]) },
            Shape::vector(units.len()),
        )
    }

    /// Returns a node whose value is a list's units, in this shape if one is given.
    fn value(&mut self, list: &List, shape: Option<Shape>) -> usize {
        let places = &self.places[list];
        if let Some((first, _)) = places[0]
            && shape.map_or(self.shapes[first].size() == list.len(), |shape| shape == self.shapes[first])
            && places.iter().zip(0..).all(|(place, index)| *place == Some((first, index)))
        {
            return first;
        }
        let shape = shape.unwrap_or(Shape::vector(list.len()));
        let key = (list.clone(), [shape.height, shape.width, shape.channels]);
        if let Some(&node) = self.gathered.get(&key) {
            return node;
        }
        let mut inputs: Vec<usize> =
            places.iter().flatten().map(|(node, _)| *node).collect::<BTreeSet<_>>().into_iter().collect();
        let source = |place: &Place| {
            place.map(|(node, index)| [inputs.partition_point(|&input| input < node) as u32, index])
        };
        let gather = Gather { sources: places.iter().map(source).collect(), shape };
        // Even a tensor of zeros needs an operand.
        inputs.resize(inputs.len().max(1), 0);
        let node = self.push(Node::new(Arc::new(gather), &inputs), shape);
        self.gathered.insert(key, node);
        node
    }
}
