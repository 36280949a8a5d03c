//! Walks the float graph, and has each node append its integer layers.

use anyhow::{Context, Result};
use policy_runtime::internal::{self as runtime, Operation, Width};

use super::{InputRange, head, sources};
use crate::graph::{FloatPolicy, Kind, Node};
use crate::integer::{Activations, Calibrated, Consumer, Quantizing, RealChannel, Samples};
use crate::operators::Reader;
use crate::tensor::Shape;

pub(super) struct Lowering<'a> {
    pub policy: &'a FloatPolicy,
    pub calibrated: &'a [Calibrated],
    /// These are empty for a mock-up.
    pub ranges: &'a [InputRange],
    pub samples: Samples<'a>,
}

impl Lowering<'_> {
    /// Returns the integer graph. `widths` has a size for each layer that has weights.
    pub(super) fn run(&self, widths: &[Width]) -> Result<Vec<runtime::Node>> {
        let graph = &self.policy.graph;
        let shapes = graph.shapes()?;
        let inputs: Vec<Vec<Shape>> = graph
            .nodes()
            .iter()
            .map(|node| node.inputs.iter().map(|&input| shapes[input]).collect())
            .collect();
        let widths = self.width_of_each(widths);
        let consumers = self.consumers(&shapes, &inputs, &widths);
        let (states, mut readers) = (graph.state_spans(), graph.readers());
        graph.updates().for_each(|update| readers[update.state] += 1);
        let mut nodes = Vec::new();
        let mut values = Vec::<Activations>::new();
        for (index, node) in graph.nodes().iter().enumerate() {
            let is_output = index == graph.output();
            let mut q = Quantizing {
                nodes: &mut nodes,
                samples: self.samples,
                calibrated: &self.calibrated[index],
                inputs: &inputs[index],
                output: shapes[index],
                width: widths[index],
                next: &consumers[index],
                is_read: readers[index] > usize::from(is_output),
                state_start: states[index].start,
            };
            let operands: Vec<Activations> = node.inputs.iter().map(|&input| values[input].clone()).collect();
            let value = self
                .node(&mut q, node, &operands, is_output)
                .with_context(|| format!("layer {}", graph.layer_number(index)))?;
            values.push(value);
            for &input in &node.inputs {
                readers[input] -= 1;
                if readers[input] == 0 {
                    values[input].samples = Default::default();
                }
            }
            if values.len() == graph.nodes().len() {
                self.finish(&mut q, &values)?;
            }
        }
        Ok(nodes)
    }

    fn node(
        &self,
        q: &mut Quantizing,
        node: &Node,
        operands: &[Activations],
        is_output: bool,
    ) -> Result<Activations> {
        let mut value = match &node.kind {
            Kind::Source(source) => sources::quantize(q, self.policy, source, self.ranges)?,
            Kind::Operator(operator) => operator.quantize(q, operands)?,
        };
        if is_output {
            value = head::add_noise(q, self.policy, value);
        }
        let activation = q.calibrated.activation;
        match activation {
            _ if !activation.needs_table() => Ok(value),
            // Only calibration can tell this table's size, and the shortest takes as long as any.
            _ if q.is_mock_up() && activation.flat_beyond().is_none() => q.tabulate(&value, |x| x, 1.0),
            _ => q.tabulate(&value, |x| activation.apply(x), q.calibrated.visited_share()),
        }
    }

    /// Appends the layers that set the states, and the head.
    fn finish(&self, q: &mut Quantizing, values: &[Activations]) -> Result<()> {
        let graph = &self.policy.graph;
        // Every next value is made before any state changes, as one state may be made of another.
        let mut updates = Vec::new();
        for update in graph.updates() {
            let state = &values[update.state];
            let less_initial =
                |&initial: &f32| RealChannel { offset: -f64::from(initial), ..RealChannel::UNCHANGED };
            let channels: Vec<RealChannel> = update.initial.iter().map(less_initial).collect();
            updates.push([state.clone(), q.affine(&values[update.next], &channels, state.scales.clone())?]);
        }
        let mut output = values[graph.output()].clone();
        if lies_in_a_state(&output, q.nodes) {
            output = q.affine(&output, &[RealChannel::UNCHANGED], output.channel_scales(output.length))?;
        }
        let output = head::conform(q, self.policy, &output)?;
        for [state, next] in updates {
            q.push(Operation::Update, &[&state, &next], 0, Vec::new(), Vec::new());
        }
        head::push(q, self.policy, &output);
        Ok(())
    }

    /// Returns what the readers of each value would like its scales to be.
    fn consumers(&self, shapes: &[Shape], inputs: &[Vec<Shape>], widths: &[Width]) -> Vec<Consumer> {
        let graph = &self.policy.graph;
        let mut wishes: Vec<Option<Consumer>> = vec![None; shapes.len()];
        let add = |wishes: &mut [Option<Consumer>], value: usize, wish: Consumer| {
            wishes[value] = Some(wishes[value].take().into_iter().fold(wish, Consumer::and));
        };
        add(&mut wishes, graph.output(), head::consumer(self.policy));
        graph.updates().for_each(|update| add(&mut wishes, update.next, Consumer::Any));
        for (index, node) in graph.nodes().iter().enumerate().rev() {
            let Some(operator) = node.operator() else { continue };
            let next = &wishes[index].clone().unwrap_or(Consumer::Any);
            let reader = Reader {
                inputs: &inputs[index],
                output: shapes[index],
                calibrated: &self.calibrated[index],
                width: widths[index],
                next,
            };
            for (operand, &input) in node.inputs.iter().enumerate() {
                add(&mut wishes, input, operator.consumer(operand, &reader));
            }
        }
        wishes.into_iter().map(|wish| wish.unwrap_or(Consumer::Any)).collect()
    }

    /// Gives every node a size of weight. One without weights takes that of the last node before it that has them.
    fn width_of_each(&self, widths: &[Width]) -> Vec<Width> {
        let mut rest = widths.iter();
        let mut width = widths.first().copied().unwrap_or(Width::Int8);
        let next = |node: &Node| {
            width = node
                .operator()
                .and_then(|operator| operator.weights())
                .and_then(|_| rest.next().copied())
                .unwrap_or(width);
            width
        };
        self.policy.graph.nodes().iter().map(next).collect()
    }
}

/// Returns whether a value may be a part of a state, which an update would change before the head reads it.
fn lies_in_a_state(value: &Activations, nodes: &[runtime::Node]) -> bool {
    let mut node = &nodes[value.node];
    while let (Operation::Gather(_), &[input]) = (&node.operation, &node.inputs[..]) {
        node = &nodes[input];
    }
    matches!(node.operation, Operation::State(_))
}
