//! What an operator writes its ONNX form with.

pub(crate) mod proto;

use std::rc::Rc;

use crate::activation::Activation;
use crate::tensor::{Shape, Window};
use proto::*;

/// A value of the ONNX graph, with a batch as its first axis.
#[derive(Clone)]
pub(crate) struct Wire {
    pub name: String,
    pub shape: Shape,
    /// Whether it has ONNX's axes for an image, with the channels before the rows. Otherwise it is one flat row.
    pub is_image: bool,
    /// Present if the value is a linear function of each pixel of another. ONNX's GRU and LSTM take that in.
    pub projection: Option<Rc<Projection>>,
}

pub(crate) struct Projection {
    pub input: Wire,
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Wire {
    pub(crate) fn row(name: String, shape: Shape) -> Self {
        Self { name, shape, is_image: false, projection: None }
    }

    pub(crate) fn image(name: String, shape: Shape) -> Self {
        Self { is_image: true, ..Self::row(name, shape) }
    }

    /// Returns a wire with the same axes.
    pub(crate) fn renamed(&self, name: String) -> Self {
        Self { name, projection: None, ..*self }
    }
}

/// Builds an ONNX graph. Each method adds nodes, and returns the name of the value that they make.
#[derive(Default)]
pub(crate) struct Builder {
    pub graph: GraphProto,
    /// The part of the hidden state that the next operator keeps, as a row.
    pub state: String,
    /// What that operator leaves there.
    pub next_state: Vec<String>,
}

impl Builder {
    pub(crate) fn activation(&mut self, activation: Activation, wire: String) -> String {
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
            Activation::Softsign => self.node("Softsign", &[&wire], vec![]),
            Activation::Exp => self.node("Exp", &[&wire], vec![]),
            Activation::Gelu => {
                let scaled = self.with("Mul", &wire, &[std::f32::consts::FRAC_1_SQRT_2]);
                let error = self.node("Erf", &[&scaled], vec![]);
                let raised = self.with("Add", &error, &[1.0]);
                let gate = self.with("Mul", &raised, &[0.5]);
                self.node("Mul", &[&wire, &gate], vec![])
            }
        }
    }

    /// Returns a value as one row, in the order row, column, channel.
    pub(crate) fn row(&mut self, wire: &Wire) -> String {
        if !wire.is_image {
            return wire.name.clone();
        }
        let moved = self.node("Transpose", &[&wire.name], vec![integers("perm", &[0, 2, 3, 1])]);
        self.reshape(&moved, &[wire.shape.size()])
    }

    /// Returns a value in rows of this length.
    pub(crate) fn rows(&mut self, wire: &Wire, length: usize) -> String {
        let row = self.row(wire);
        self.reshape(&row, &[wire.shape.size() / length, length])
    }

    /// Undoes [`Self::rows`].
    pub(crate) fn flat(&mut self, rows: &str, shape: Shape) -> Wire {
        Wire::row(self.reshape(rows, &[shape.size()]), shape)
    }

    /// Returns a value with ONNX's axes for an image.
    pub(crate) fn image(&mut self, wire: &Wire) -> String {
        if wire.is_image {
            return wire.name.clone();
        }
        let Shape { height, width, channels } = wire.shape;
        let moved = self.reshape(&wire.name, &[height, width, channels]);
        self.node("Transpose", &[&moved], vec![integers("perm", &[0, 3, 1, 2])])
    }

    /// Returns the columns with these indices.
    pub(crate) fn gather(&mut self, row: &str, columns: &[usize]) -> String {
        let indices = self.indices(columns);
        self.node("Gather", &[row, &indices], vec![integer("axis", 1)])
    }

    pub(crate) fn slice(&mut self, wire: &str, start: usize, count: usize, axis: usize) -> String {
        let [from, to, along] = [start, start + count, axis].map(|index| self.indices(&[index]));
        self.node("Slice", &[wire, &from, &to, &along], vec![])
    }

    /// Gives each row of the batch this shape.
    pub(crate) fn reshape(&mut self, wire: &str, shape: &[usize]) -> String {
        let shape = self.indices(&[&[0], shape].concat());
        self.node("Reshape", &[wire, &shape], vec![])
    }

    pub(crate) fn clip(&mut self, wire: &str, bounds: &[[f32; 2]]) -> String {
        let [lows, highs] = [0, 1].map(|side| bounds.iter().map(|bounds| bounds[side]).collect::<Vec<_>>());
        let raised = self.with("Max", wire, &lows);
        self.with("Min", &raised, &highs)
    }

    pub(crate) fn with(&mut self, operator: &str, wire: &str, constants: &[f32]) -> String {
        let constants = self.floats(&[constants.len()], constants);
        self.node(operator, &[wire, &constants], vec![])
    }

    pub(crate) fn node(&mut self, operator: &str, inputs: &[&str], attribute: Vec<AttributeProto>) -> String {
        self.node_with(operator, inputs, attribute, 1).remove(0)
    }

    pub(crate) fn node_with(
        &mut self,
        operator: &str,
        inputs: &[impl AsRef<str>],
        attribute: Vec<AttributeProto>,
        results: usize,
    ) -> Vec<String> {
        let name = format!("{}_{}", operator.to_lowercase(), self.graph.node.len());
        let further = (1..results).map(|index| format!("{name}_{index}"));
        let output: Vec<String> = [name.clone()].into_iter().chain(further).collect();
        self.graph.node.push(NodeProto {
            name,
            op_type: operator.into(),
            input: inputs.iter().map(|input| input.as_ref().into()).collect(),
            output: output.clone(),
            attribute,
        });
        output
    }

    pub(crate) fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.constant(TensorProto {
            dims,
            data_type: FLOAT,
            float_data: values.to_vec(),
            ..Default::default()
        })
    }

    pub(crate) fn indices(&mut self, indices: &[usize]) -> String {
        let int64_data = indices.iter().map(|&index| index as i64).collect();
        self.constant(TensorProto {
            dims: vec![indices.len() as i64],
            data_type: INT64,
            int64_data,
            ..Default::default()
        })
    }

    fn constant(&mut self, tensor: TensorProto) -> String {
        let name = format!("constant_{}", self.graph.initializer.len());
        self.graph.initializer.push(TensorProto { name: name.clone(), ..tensor });
        name
    }
}

pub(crate) fn integer(name: &str, i: i64) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: INT_ATTRIBUTE, i, ..Default::default() }
}

pub(crate) fn window_attributes(
    &Window { kernel, stride, padding: [[top, bottom], [left, right]] }: &Window,
) -> Vec<AttributeProto> {
    vec![
        integers("kernel_shape", &kernel),
        integers("strides", &stride),
        integers("pads", &[top, left, bottom, right]),
    ]
}

pub(crate) fn integers(name: &str, values: &[usize]) -> AttributeProto {
    let ints = values.iter().map(|&value| value as i64).collect();
    AttributeProto { name: name.into(), r#type: INTS_ATTRIBUTE, ints, ..Default::default() }
}
