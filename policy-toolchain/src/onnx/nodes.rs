//! Writes nodes into a graph that is being read, in the place of those that the reader does not know.

use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, TensorProto};

/// Each method that adds something returns the name of the wire that it makes.
pub(crate) struct Nodes {
    /// What the names of the new wires start with.
    prefix: &'static str,
    nodes: Vec<NodeProto>,
    constants: Vec<TensorProto>,
    /// The name that messages give the new nodes.
    pub label: String,
}

impl Nodes {
    pub(crate) fn new(prefix: &'static str) -> Self {
        Self { prefix, nodes: Vec::new(), constants: Vec::new(), label: String::new() }
    }

    fn name(&self) -> String {
        format!("{} {}", self.prefix, self.nodes.len() + self.constants.len())
    }

    pub(crate) fn keep(&mut self, node: NodeProto) {
        self.nodes.push(node);
    }

    pub(crate) fn add(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.add_with(operator, inputs, Vec::new())
    }

    pub(crate) fn add_with(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attribute: Vec<AttributeProto>,
    ) -> String {
        let output = self.name();
        let input = inputs.iter().map(|&input| input.into()).collect();
        let (name, op_type) = (self.label.clone(), operator.into());
        self.keep(NodeProto {
            name,
            op_type,
            input,
            output: vec![output.clone()],
            attribute,
            ..Default::default()
        });
        output
    }

    /// Gives a wire another name too.
    pub(crate) fn rename(&mut self, wire: &str, name: &str) {
        self.add("Identity", &[wire]);
        self.nodes.last_mut().into_iter().for_each(|node| node.output = vec![name.into()]);
    }

    /// Makes a wire the first result of a node that is left out.
    pub(crate) fn stand_for(&mut self, node: &NodeProto, wire: &str) {
        self.rename(wire, node.output.first().map_or("", String::as_str));
    }

    fn constant(&mut self, dims: &[usize], data_type: DataType, raw_data: &[u8]) -> String {
        let (name, dims) = (self.name(), dims.iter().map(|&size| size as i64).collect());
        self.constants.push(TensorProto {
            name: name.clone(),
            dims,
            data_type: data_type.into(),
            raw_data: raw_data.into(),
            ..Default::default()
        });
        name
    }

    pub(crate) fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        self.constant(shape, DataType::Float, bytemuck::cast_slice(values))
    }

    pub(crate) fn integers(&mut self, values: &[i64]) -> String {
        self.shaped_integers(&[values.len()], values)
    }

    pub(crate) fn shaped_integers(&mut self, shape: &[usize], values: &[i64]) -> String {
        self.constant(shape, DataType::Int64, bytemuck::cast_slice(values))
    }

    /// Applies an operator to a wire and a number.
    pub(crate) fn with(&mut self, operator: &str, wire: &str, number: f32) -> String {
        let number = self.floats(&[], &[number]);
        self.add(operator, &[wire, &number])
    }

    /// Makes these the graph's nodes.
    pub(crate) fn finish(self, graph: &mut GraphProto) {
        graph.node = self.nodes;
        graph.initializer.extend(self.constants);
    }
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind.into(), ..Default::default() }
}

pub(crate) fn integer(name: &str, i: i64) -> AttributeProto {
    AttributeProto { i, ..attribute(name, AttributeType::Int) }
}

pub(crate) fn integers(name: &str, values: &[i64]) -> AttributeProto {
    AttributeProto { ints: values.into(), ..attribute(name, AttributeType::Ints) }
}

pub(crate) fn float(name: &str, f: f32) -> AttributeProto {
    AttributeProto { f, ..attribute(name, AttributeType::Float) }
}

pub(crate) fn text(name: &str, text: &str) -> AttributeProto {
    AttributeProto { s: text.into(), ..attribute(name, AttributeType::String) }
}
