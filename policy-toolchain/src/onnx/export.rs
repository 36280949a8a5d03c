//! Writes the float graph as ONNX, normaliser and head included.

use prost::Message;

use super::proto::*;
use super::recurrent::STATE_INPUT;
use crate::activation::Activation;
use crate::error::Result;
use crate::graph::{FloatPolicy, Head, Normalizer};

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
    if let Some(image) = &policy.image {
        wire = graph.image(image, &wire);
    }
    let (wire, next_states) = graph.layers(policy, wire)?;
    let action = graph.head(policy, &wire);
    let mut outputs =
        vec![("action", action, policy.spec.actions.len()), ("output", wire, policy.head_widths().sum())];
    graph.0.input = vec![batch_of("observation", policy.spec.observations.len())];
    if !next_states.is_empty() {
        let joined = graph.node_with("Concat", &next_states, vec![integer("axis", 1)], 1).remove(0);
        outputs.push(("next_memory", joined, policy.hidden_state_len()));
        graph.0.input.push(batch_of(STATE_INPUT, policy.hidden_state_len()));
    }

    let mut graph = graph.0;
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
    let model = ModelProto {
        ir_version: IR_VERSION,
        opset_import: vec![OperatorSetIdProto { version: OPSET }],
        producer_name: PRODUCER.into(),
        graph: Some(graph),
    };
    Ok(model.encode_to_vec())
}

/// Builds an ONNX graph. Each method adds nodes, and returns the name of the value that they make.
#[derive(Default)]
pub(super) struct Builder(GraphProto);

impl Builder {
    pub(super) fn activation(&mut self, activation: Activation, wire: String) -> String {
        let alpha = |f| {
            vec![AttributeProto { name: "alpha".into(), r#type: FLOAT_ATTRIBUTE, f, ..Default::default() }]
        };
        match activation {
            Activation::Identity => wire,
            Activation::Relu => self.node("Relu", &[&wire], vec![]),
            Activation::LeakyRelu(slope) => self.node("LeakyRelu", &[&wire], alpha(slope)),
            Activation::Tanh => self.node("Tanh", &[&wire], vec![]),
            Activation::Sigmoid => self.node("Sigmoid", &[&wire], vec![]),
            Activation::Elu(factor) => self.node("Elu", &[&wire], alpha(factor)),
            Activation::Swish => {
                let gate = self.activation(Activation::Sigmoid, wire.clone());
                self.node("Mul", &[&wire, &gate], vec![])
            }
            Activation::Softplus => self.node("Softplus", &[&wire], vec![]),
            Activation::Mish => {
                let softened = self.activation(Activation::Softplus, wire.clone());
                let gate = self.activation(Activation::Tanh, softened);
                self.node("Mul", &[&wire, &gate], vec![])
            }
            Activation::Gelu => {
                let scaled = self.with("Mul", &wire, &[std::f32::consts::FRAC_1_SQRT_2]);
                let error = self.node("Erf", &[&scaled], vec![]);
                let raised = self.with("Add", &error, &[1.0]);
                let gate = self.with("Mul", &raised, &[0.5]);
                self.node("Mul", &[&wire, &gate], vec![])
            }
        }
    }

    fn head(&mut self, policy: &FloatPolicy, outputs: &str) -> String {
        let bounds = |each: fn((f32, f32)) -> f32| -> Vec<f32> {
            policy.spec.actions.iter().map(|field| each(field.domain.bounds())).collect()
        };
        let limits: Vec<_> =
            (0..policy.spec.actions.len()).map(|index| policy.action_limits(index)).collect();
        match policy.head {
            Head::Argmax => self.choices(policy, outputs),
            Head::Clip => self.clip(outputs, &limits),
            Head::Tanh => {
                let squashed = self.activation(Activation::Tanh, outputs.to_owned());
                let stretched = self.with("Mul", &squashed, &bounds(|(low, high)| 0.5 * (high - low)));
                let centred = self.with("Add", &stretched, &bounds(|(low, high)| low.midpoint(high)));
                self.clip(&centred, &limits)
            }
        }
    }

    fn choices(&mut self, policy: &FloatPolicy, outputs: &str) -> String {
        // The cells of a grid repeat the same actions, and take the same few nodes.
        let widths: Vec<usize> = policy.head_widths().collect();
        let repeats = |&length: &usize| widths.chunks(length).all(|cell| *cell == widths[..length]);
        let cell = (1..widths.len()).filter(|_| policy.image.is_some()).find(repeats).unwrap_or(widths.len());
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

    pub(super) fn slice(&mut self, wire: &str, start: usize, count: usize, axis: usize) -> String {
        let [from, to, along] = [start, start + count, axis].map(|index| self.indices(&[index]));
        self.node("Slice", &[wire, &from, &to, &along], vec![])
    }

    /// Gives each row of the batch this shape.
    pub(super) fn reshape(&mut self, wire: &str, shape: &[usize]) -> String {
        let shape = self.indices(&[&[0], shape].concat());
        self.node("Reshape", &[wire, &shape], vec![])
    }

    fn clip(&mut self, wire: &str, bounds: &[[f32; 2]]) -> String {
        let [lows, highs] = [0, 1].map(|side| bounds.iter().map(|bounds| bounds[side]).collect::<Vec<_>>());
        let raised = self.with("Max", wire, &lows);
        self.with("Min", &raised, &highs)
    }

    pub(super) fn with(&mut self, operator: &str, wire: &str, constants: &[f32]) -> String {
        let constants = self.floats(&[constants.len()], constants);
        self.node(operator, &[wire, &constants], vec![])
    }

    pub(super) fn node(&mut self, operator: &str, inputs: &[&str], attribute: Vec<AttributeProto>) -> String {
        self.node_with(operator, inputs, attribute, 1).remove(0)
    }

    pub(super) fn node_with(
        &mut self,
        operator: &str,
        inputs: &[impl AsRef<str>],
        attribute: Vec<AttributeProto>,
        results: usize,
    ) -> Vec<String> {
        let name = format!("{}_{}", operator.to_lowercase(), self.0.node.len());
        let further = (1..results).map(|index| format!("{name}_{index}"));
        let output: Vec<String> = [name.clone()].into_iter().chain(further).collect();
        self.0.node.push(NodeProto {
            name,
            op_type: operator.into(),
            input: inputs.iter().map(|input| input.as_ref().into()).collect(),
            output: output.clone(),
            attribute,
        });
        output
    }

    pub(super) fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.constant(TensorProto {
            dims,
            data_type: FLOAT,
            float_data: values.to_vec(),
            ..Default::default()
        })
    }

    pub(super) fn indices(&mut self, indices: &[usize]) -> String {
        let int64_data = indices.iter().map(|&index| index as i64).collect();
        self.constant(TensorProto {
            dims: vec![indices.len() as i64],
            data_type: INT64,
            int64_data,
            ..Default::default()
        })
    }

    fn constant(&mut self, tensor: TensorProto) -> String {
        let name = format!("constant_{}", self.0.initializer.len());
        self.0.initializer.push(TensorProto { name: name.clone(), ..tensor });
        name
    }
}

pub(super) fn integer(name: &str, i: i64) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: INT_ATTRIBUTE, i, ..Default::default() }
}

fn batch_of(name: &str, width: usize) -> ValueInfoProto {
    let dim =
        [Size::Named("batch".into()), Size::Fixed(width as i64)].map(|size| Dimension { size: Some(size) });
    let tensor = TensorType { elem_type: FLOAT, shape: Some(TensorShapeProto { dim: dim.into() }) };
    ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type: Some(tensor) }) }
}
