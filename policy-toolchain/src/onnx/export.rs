//! Writes the float graph as ONNX, normaliser and head included.

use std::collections::HashSet;

use prost::Message;

use crate::activation::Activation;
use crate::error::Result;
use crate::graph::{FloatPolicy, Head, Kind, Normalizer, Source};
use crate::onnx_writer::proto::*;
use crate::onnx_writer::{Builder, Wire, integer, integers};
use crate::tensor::{ImageInput, Shape};

/// The name of the graph's input for the hidden state, which is all zeros at the start of an episode.
const STATE_INPUT: &str = "memory";
pub(super) const PRODUCER: &str = env!("CARGO_PKG_NAME");
const IR_VERSION: i64 = 7;
const OPSET: i64 = 13;

/// Returns the bytes of an ONNX file that computes the float policy, with its normaliser and its head.
///
/// The graph maps `observation` to `action`, and to `output`, which is what the last layer gives. A recurrent policy
/// also takes its hidden state as `memory`, and gives `next_memory`. Fails if the policy's parts do not fit together.
///
/// ```
/// use policy_toolchain::{Activation, FloatPolicy, Head, export_onnx};
///
/// let spec = simulator::make("Pendulum-v1")?.spec();
/// let policy = FloatPolicy::new(spec, Head::Tanh).dense(vec![0.0, -2.0, -0.5], vec![0.0], Activation::Identity);
/// let bytes: Vec<u8> = export_onnx(&policy)?;
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn export_onnx(policy: &FloatPolicy) -> Result<Vec<u8>> {
    policy.validate()?;
    let mut graph = Builder::default();
    let mut wire = "observation".to_owned();
    if let Some(Normalizer { mean, std_dev, bounds }) = &policy.normalizer {
        let narrow = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        wire = graph.with("Sub", &wire, &narrow(mean));
        wire = graph.with("Div", &wire, &narrow(std_dev));
        wire = graph.clip(&wire, narrow(bounds.as_flattened()).as_chunks().0);
    }
    let (wire, next_states) = graph.network(policy, &wire)?;
    let action = graph.head(policy, &wire);
    let mut outputs =
        vec![("action", action, policy.spec.actions.len()), ("output", wire, policy.head_widths().sum())];
    graph.graph.input = vec![batch_of("observation", policy.spec.observations.len())];
    if !next_states.is_empty() {
        let joined = graph.node_with("Concat", &next_states, vec![integer("axis", 1)], 1).remove(0);
        outputs.push(("next_memory", joined, policy.hidden_state_len()));
        graph.graph.input.push(batch_of(STATE_INPUT, policy.hidden_state_len()));
    }

    let mut graph = graph.graph;
    graph.name = "policy".into();
    for (name, source, width) in outputs {
        graph.node.push(NodeProto {
            op_type: "Identity".into(),
            input: vec![source],
            output: vec![name.into()],
            ..Default::default()
        });
        graph.output.push(batch_of(name, width));
    }
    drop_unread(&mut graph);
    let model = ModelProto {
        ir_version: IR_VERSION,
        opset_import: vec![OperatorSetIdProto { version: OPSET }],
        producer_name: PRODUCER.into(),
        graph: Some(graph),
    };
    Ok(model.encode_to_vec())
}

/// Drops the nodes and the constants that no output needs, such as a projection that a recurrent operator took in.
fn drop_unread(graph: &mut GraphProto) {
    let mut needed: HashSet<String> = graph.output.iter().map(|output| output.name.clone()).collect();
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|wire| needed.contains(wire)) {
            needed.extend(node.input.iter().cloned());
        }
    }
    graph.node.retain(|node| node.output.iter().any(|wire| needed.contains(wire)));
    graph.initializer.retain(|tensor| needed.contains(&tensor.name));
}

impl Builder {
    /// Adds the policy's graph. Returns its output as a row, and the parts of the next hidden state.
    fn network(&mut self, policy: &FloatPolicy, features: &str) -> anyhow::Result<(String, Vec<String>)> {
        let graph = &policy.graph;
        let mut wires = Vec::<Wire>::new();
        let mut next_states = Vec::new();
        for ((node, shape), state) in graph.nodes().iter().zip(graph.shapes()?).zip(graph.state_spans()) {
            self.state = self.slice(STATE_INPUT, state.start, state.len(), 1);
            let wire = match &node.kind {
                Kind::Source(source) => self.source(source, shape, features, policy.spec.observations.len()),
                Kind::Operator(operator) => {
                    let inputs: Vec<Wire> = node.inputs.iter().map(|&input| wires[input].clone()).collect();
                    operator.onnx(self, &inputs, shape)
                }
            };
            wires.push(match node.activation {
                Activation::Identity => wire,
                activation => wire.renamed(self.activation(activation, wire.name.clone())),
            });
            next_states.push(std::mem::take(&mut self.next_state));
        }
        for update in graph.updates() {
            let next = self.row(&wires[update.next]);
            next_states[update.state] = vec![self.with("Sub", &next, update.initial)];
        }
        Ok((self.row(&wires[graph.output()]), next_states.concat()))
    }

    fn source(&mut self, source: &Source, shape: Shape, features: &str, count: usize) -> Wire {
        let mut part = |start| {
            if shape.size() == count {
                features.to_owned()
            } else {
                self.slice(features, start, shape.size(), 1)
            }
        };
        match source {
            Source::Features(columns) => Wire::row(part(columns.start), shape),
            Source::Pixels { start, image } => {
                let values = part(*start);
                Wire::image(self.pixels(image, values), shape)
            }
            Source::Angles(angles) => {
                let values =
                    self.gather(features, &angles.iter().map(|angle| angle.column).collect::<Vec<_>>());
                let turned = self.with(
                    "Mul",
                    &values,
                    &angles.iter().map(|angle| angle.rate as f32).collect::<Vec<_>>(),
                );
                Wire::row(
                    self.with(
                        "Add",
                        &turned,
                        &angles.iter().map(|angle| angle.offset as f32).collect::<Vec<_>>(),
                    ),
                    shape,
                )
            }
            Source::State { initial, .. } => Wire::row(self.with("Add", &self.state.clone(), initial), shape),
        }
    }

    /// Turns a row of observed values into a scaled image.
    fn pixels(&mut self, image: &ImageInput, mut wire: String) -> String {
        let Shape { height, width, channels } = image.plane;
        if channels > 1 {
            wire = self.reshape(&wire, &[image.planes, height * width, channels]);
            wire = self.node("Transpose", &[&wire], vec![integers("perm", &[0, 1, 3, 2])]);
        }
        wire = self.reshape(&wire, &[image.planes * channels, height, width]);
        self.with("Div", &wire, &[image.gain.recip() as f32])
    }

    fn head(&mut self, policy: &FloatPolicy, outputs: &str) -> String {
        let bounds = |each: fn((f32, f32)) -> f32| -> Vec<f32> {
            policy.spec.actions.iter().map(|field| each(field.domain.bounds())).collect()
        };
        let limits: Vec<_> =
            (0..policy.spec.actions.len()).map(|index| policy.action_limits(index)).collect();
        match policy.head {
            Head::Argmax => self.choices(policy, outputs),
            _ if policy.has_choices() => self.mixed_head(policy, outputs),
            Head::Clip => self.clip(outputs, &limits),
            Head::Tanh => {
                let squashed = self.activation(Activation::Tanh, outputs.to_owned());
                let stretched = self.with("Mul", &squashed, &bounds(|(low, high)| 0.5 * (high - low)));
                let centred = self.with("Add", &stretched, &bounds(|(low, high)| low.midpoint(high)));
                self.clip(&centred, &limits)
            }
        }
    }

    /// Adds the head of a policy that has both discrete and continuous actions.
    fn mixed_head(&mut self, policy: &FloatPolicy, outputs: &str) -> String {
        let mut actions = Vec::new();
        let mut start = 0;
        for (index, field) in policy.spec.actions.iter().enumerate() {
            let (low, high) = field.domain.bounds();
            let mut own = self.slice(outputs, start, field.domain.width(), 1);
            start += field.domain.width();
            if field.domain.choices().is_some() {
                own = self.node("ArgMax", &[&own], vec![integer("axis", 1)]);
                actions.push(self.node("Cast", &[&own], vec![integer("to", FLOAT.into())]));
                continue;
            }
            if policy.head == Head::Tanh {
                own = self.activation(Activation::Tanh, own);
                own = self.with("Mul", &own, &[0.5 * (high - low)]);
                own = self.with("Add", &own, &[low.midpoint(high)]);
            }
            actions.push(self.clip(&own, &[policy.action_limits(index)]));
        }
        self.node_with("Concat", &actions, vec![integer("axis", 1)], 1).remove(0)
    }

    fn choices(&mut self, policy: &FloatPolicy, outputs: &str) -> String {
        // The cells of a grid repeat the same actions, and take the same few nodes.
        let widths: Vec<usize> = policy.head_widths().collect();
        let repeats = |&length: &usize| widths.chunks(length).all(|cell| *cell == widths[..length]);
        let cell =
            (1..widths.len()).filter(|_| policy.image().is_some()).find(repeats).unwrap_or(widths.len());
        let is_grid = cell < widths.len();
        let (outputs, axis) = match is_grid {
            true => (self.reshape(outputs, &[widths.len() / cell, widths[..cell].iter().sum()]), 2),
            false => (outputs.to_owned(), 1),
        };
        let mut start = 0;
        let mut choices = Vec::new();
        for width in &widths[..cell] {
            let logits = self.slice(&outputs, start, *width, axis);
            choices.push(self.node("ArgMax", &[&logits], vec![integer("axis", axis as i64)]));
            start += width;
        }
        let choices: Vec<_> = choices.iter().map(String::as_str).collect();
        let mut joined = self.node("Concat", &choices, vec![integer("axis", axis as i64)]);
        if is_grid {
            joined = self.reshape(&joined, &[widths.len()]);
        }
        self.node("Cast", &[&joined], vec![integer("to", FLOAT.into())])
    }
}

fn batch_of(name: &str, width: usize) -> ValueInfoProto {
    let dim =
        [Size::Named("batch".into()), Size::Fixed(width as i64)].map(|size| Dimension { size: Some(size) });
    let tensor = TensorType { elem_type: FLOAT, shape: Some(TensorShapeProto { dim: dim.into() }) };
    ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type: Some(tensor) }) }
}
