//! An ONNX model that is about to be read.

use anyhow::{Context, Result};
use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    GraphProto, ModelProto, OperatorSetIdProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto,
    type_proto,
};

use super::nodes::Nodes;
use super::run::OnnxModel;

/// The version of the operators that [`Model::new`] is given.
const OPSET: i64 = 17;

pub(crate) struct Model {
    pub(super) proto: ModelProto,
    /// The input and the output of each state that its converter knows of.
    pub(super) states: Vec<(String, String)>,
}

impl Model {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let model = ModelProto::decode(bytes)
            .ok()
            .filter(|model| model.graph.is_some() && !model.opset_import.is_empty());
        model.map(|proto| Self { proto, states: Vec::new() }).context(
            "it is not an ONNX, TorchScript or TFLite file or a Stable-Baselines3 .zip, or it is cut short",
        )
    }

    /// Makes a model of some nodes. Each input and each output is a name with a shape.
    pub(crate) fn new(
        nodes: Nodes,
        inputs: &[(String, Vec<usize>)],
        outputs: &[(String, Vec<usize>)],
    ) -> Self {
        let declared = |(name, shape): &(String, Vec<usize>)| {
            let dim = shape
                .iter()
                .map(|&size| Dimension {
                    value: Some(dimension::Value::DimValue(size as i64)),
                    ..Default::default()
                })
                .collect();
            let tensor = type_proto::Tensor {
                elem_type: DataType::Float.into(),
                shape: Some(TensorShapeProto { dim }),
            };
            let kind = TypeProto { value: Some(type_proto::Value::TensorType(tensor)), ..Default::default() };
            ValueInfoProto { name: name.clone(), r#type: Some(kind), ..Default::default() }
        };
        let mut graph = GraphProto {
            input: inputs.iter().map(declared).collect(),
            output: outputs.iter().map(declared).collect(),
            ..Default::default()
        };
        nodes.finish(&mut graph);
        let opset_import = vec![OperatorSetIdProto { version: OPSET, ..Default::default() }];
        Self {
            proto: ModelProto { graph: Some(graph), opset_import, ..Default::default() },
            states: Vec::new(),
        }
    }

    /// Returns the whole graph in tract, for inputs of these shapes.
    pub(crate) fn runnable(&self, shapes: Vec<Vec<usize>>) -> Result<OnnxModel> {
        OnnxModel::reference(self.proto.clone(), None, shapes)
    }

    /// Says that an output comes back as an input, which starts each episode with these values.
    pub(crate) fn add_state(&mut self, input: &str, output: &str, shape: &[usize], values: &[f32]) {
        let dims = shape.iter().map(|&size| size as i64).collect();
        let tensor = TensorProto {
            name: input.into(),
            dims,
            data_type: DataType::Float.into(),
            float_data: values.into(),
            ..Default::default()
        };
        self.states.push((input.into(), output.into()));
        self.proto.graph.get_or_insert_default().initializer.push(tensor);
    }
}
