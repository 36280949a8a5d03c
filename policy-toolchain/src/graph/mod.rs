//! The float graph: what every trainer and importer produces, and all that the quantizer knows.

mod angles;
mod builder;
mod forward;
mod inputs;
mod policy;
mod simplify;
mod sources;
mod validate;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use crate::activation::Activation;
use crate::operators::Operator;
use crate::tensor::{ImageInput, Shape};
pub(crate) use forward::Forward;

pub(crate) use policy::Normalizer;
pub use policy::{FloatPolicy, Head};

/// A node may have at most this many values, which is what the runtime's scratch can hold.
const MAX_VALUES: usize = 1 << 24;

/// A directed acyclic graph of nodes. A value is named by the index of the node that gives it.
///
/// Each node reads only earlier ones. Only a state goes back, from one action to the next.
#[derive(Clone, Debug)]
pub struct Graph {
    nodes: Vec<Node>,
    output: usize,
}

/// A source, or an operator with its operands.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) kind: Kind,
    /// The values that it reads.
    pub inputs: Vec<usize>,
    /// The function that the node ends with. Only an operator that takes one has another than
    /// the identity.
    pub activation: Activation,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Source(Source),
    Operator(Arc<dyn Operator>),
}

/// A value that comes from outside the graph. The features and the pixels cover the network's inputs in turn.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// These of the network's inputs, after its normaliser.
    Features(Range<usize>),
    /// The inputs from `start`, as an image.
    Pixels { start: usize, image: ImageInput },
    /// Angles that are made of some features. Whole turns make no difference to what reads them.
    Angles(Vec<Angle>),
    /// The value that the node `next` had in the previous action, or else `initial`. The hidden state holds it less
    /// `initial`, so that every episode starts from zeros.
    State { initial: Vec<f32>, next: usize },
}

/// The angle `feature * rate + offset`.
#[derive(Clone, Debug)]
pub(crate) struct Angle {
    pub column: usize,
    pub rate: f64,
    pub offset: f64,
}

/// A [`Source::State`], with its own index.
pub(crate) struct Update<'a> {
    pub state: usize,
    pub next: usize,
    pub initial: &'a [f32],
}

impl Node {
    pub(crate) fn new(operator: Arc<dyn Operator>, inputs: &[usize]) -> Self {
        Self { kind: Kind::Operator(operator), inputs: inputs.into(), activation: Activation::Identity }
    }

    fn of_source(source: Source) -> Self {
        Self { kind: Kind::Source(source), inputs: Vec::new(), activation: Activation::Identity }
    }

    pub(crate) fn operator(&self) -> Option<&dyn Operator> {
        match &self.kind {
            Kind::Source(_) => None,
            Kind::Operator(operator) => Some(operator.as_ref()),
        }
    }

    pub(crate) fn source(&self) -> Option<&Source> {
        match &self.kind {
            Kind::Source(source) => Some(source),
            Kind::Operator(_) => None,
        }
    }

    /// Returns the node's operator, if it is of this type.
    pub fn downcast<T: Any>(&self) -> Option<&T> {
        (self.operator()? as &dyn Any).downcast_ref()
    }

    fn hidden_state_len(&self) -> usize {
        match &self.kind {
            Kind::Source(Source::State { initial, .. }) => initial.len(),
            Kind::Source(Source::Features(_) | Source::Pixels { .. } | Source::Angles(_)) => 0,
            Kind::Operator(operator) => operator.hidden_state_len(),
        }
    }

    /// Returns the values that it needs, now or for the next action.
    fn reads_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        let next =
            if let Kind::Source(Source::State { next, .. }) = &mut self.kind { Some(next) } else { None };
        self.inputs.iter_mut().chain(next)
    }
}

impl Graph {
    /// Makes a graph whose output is its one source.
    pub(crate) fn new(source: Source) -> Self {
        Self { nodes: vec![Node::of_source(source)], output: 0 }
    }

    /// Returns the nodes, in the order in which they run.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(crate) fn output(&self) -> usize {
        self.output
    }

    pub(crate) fn set_output(&mut self, value: usize) {
        self.output = value;
    }

    /// Appends a node, which becomes the output, and returns its value.
    pub(crate) fn push_node(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.output = self.nodes.len() - 1;
        self.output
    }

    pub(crate) fn push(&mut self, operator: impl Operator, inputs: &[usize]) -> usize {
        self.push_node(Node::new(Arc::new(operator), inputs))
    }

    /// Appends an operator that reads the output so far, with an activation that it must be able to take.
    pub(crate) fn then(&mut self, operator: impl Operator, activation: Activation) -> usize {
        self.push_node(Node { activation, ..Node::new(Arc::new(operator), &[self.output]) })
    }

    /// Appends a state, which stays as it is until [`Self::set_next`] says otherwise.
    pub(crate) fn push_state(&mut self, initial: Vec<f32>) -> usize {
        self.push_node(Node::of_source(Source::State { initial, next: self.nodes.len() }))
    }

    pub(crate) fn set_next(&mut self, state: usize, value: usize) {
        self.nodes[state].reads_mut().for_each(|next| *next = value);
    }

    /// Gives a node another operator, or makes it another source.
    pub(crate) fn replace(&mut self, value: usize, kind: Kind) {
        self.nodes[value].kind = kind;
    }

    pub(crate) fn updates(&self) -> impl Iterator<Item = Update<'_>> {
        self.nodes.iter().enumerate().filter_map(|(state, node)| match node.source() {
            Some(Source::State { initial, next }) => Some(Update { state, next: *next, initial }),
            _ => None,
        })
    }

    pub(crate) fn operators(&self) -> impl Iterator<Item = &dyn Operator> {
        self.nodes.iter().filter_map(Node::operator)
    }

    /// Returns how often each value is read: by nodes, by states, and as the output.
    pub(crate) fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.nodes.len()];
        let operands = self.nodes.iter().flat_map(|node| node.inputs.iter().copied());
        operands
            .chain(self.updates().map(|update| update.next))
            .chain([self.output])
            .for_each(|value| readers[value] += 1);
        readers
    }

    /// Returns each node's part of the hidden state.
    pub(crate) fn state_spans(&self) -> Vec<Range<usize>> {
        let span = |end: &mut usize, node: &Node| {
            let start = std::mem::replace(end, *end + node.hidden_state_len());
            Some(start..*end)
        };
        self.nodes.iter().scan(0, span).collect()
    }

    /// Returns how many numbers it keeps from one action to the next.
    pub(crate) fn hidden_state_len(&self) -> usize {
        self.nodes.iter().map(Node::hidden_state_len).sum()
    }

    /// Returns the number by which messages name a node. Sources are not counted.
    pub(crate) fn layer_number(&self, value: usize) -> usize {
        self.nodes[..value].iter().filter_map(Node::operator).count()
    }

    /// Checks each node against its operands, and returns the shape of each value.
    pub fn shapes(&self) -> Result<Vec<Shape>> {
        let mut shapes = Vec::<Shape>::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let inputs: Vec<Shape> = node.inputs.iter().map(|&input| shapes[input]).collect();
            shapes.push(
                shape_of(node, &inputs)
                    .map_err(|error| anyhow!("layer {} {error}", self.layer_number(index)))?,
            );
        }
        for Update { state, next, .. } in self.updates() {
            ensure!(
                shapes[state].size() == shapes[next].size(),
                "a state of {} values is set to {}",
                shapes[state],
                shapes[next]
            );
        }
        Ok(shapes)
    }
}

fn shape_of(node: &Node, inputs: &[Shape]) -> Result<Shape> {
    let shape = match &node.kind {
        Kind::Source(Source::Features(columns)) => Shape::vector(columns.len()),
        Kind::Source(Source::Pixels { image, .. }) => image.shape(),
        Kind::Source(Source::Angles(angles)) => Shape::vector(angles.len()),
        Kind::Source(Source::State { initial, .. }) => Shape::vector(initial.len()),
        Kind::Operator(operator) => operator.output(inputs)?,
    };
    ensure!(shape.size() <= MAX_VALUES, "makes {shape} values, and the limit is {MAX_VALUES}");
    ensure!(node.activation.apply(-1.0).is_finite(), "holds a NaN or an infinity");
    Ok(shape)
}
