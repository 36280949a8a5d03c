//! Loads constants, and has tract run one node on them. Sizes are checked before memory is taken.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use tract_onnx::prelude::*;

use super::indices::check_indices;
use super::operators::{self, attribute};
use crate::foreign::MAX_FILE_BYTES;
use crate::onnx::run::{catching_panics, floats, parser};

/// The weights may hold this many values in all, and so may the constants that are computed from them.
const MAX_VALUES: f64 = (MAX_FILE_BYTES / 4) as f64;

/// Computes the parts of a graph that do not depend on its inputs, within a limit on their size.
pub(super) struct ConstantFolder<'a> {
    parser: tract_onnx::Onnx,
    /// A model with the graph's operator sets and no graph, to wrap single nodes in.
    empty: &'a ModelProto,
    folder: Option<&'a str>,
    loaded: f64,
    computed: f64,
}

impl<'a> ConstantFolder<'a> {
    pub(super) fn new(empty: &'a ModelProto, folder: Option<&'a str>) -> Self {
        Self { parser: parser(), empty, folder, loaded: 0.0, computed: 0.0 }
    }

    pub(super) fn load(&mut self, proto: &TensorProto) -> Result<Tensor> {
        let name = proto.name.escape_debug();
        let shape = &proto.dims;
        // A negative size counts as a huge one. An axis of size zero must not hide the sizes of the others.
        let extent: f64 = shape.iter().map(|&size| (size as u64).max(1) as f64).product();
        let size = if shape.contains(&0) { 0.0 } else { extent };
        self.loaded += size;
        ensure!(
            self.loaded.max(extent) <= MAX_VALUES,
            "`{name}` declares the shape {shape:?}, and the limit is {MAX_VALUES} weights in all"
        );
        for entry in &proto.external_data {
            let is_inside = Path::new(&entry.value)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(entry.key != "location" || is_inside, "`{name}` is kept outside the file's folder");
            ensure!(
                entry.key != "length" || entry.value.parse::<f64>()? <= 8.0 * size,
                "`{name}` is longer than its shape"
            );
        }
        let mut bytes = proto.raw_data.len();
        if !proto.external_data.is_empty() || bytes == 0 {
            bytes = size as usize * bytes_of(proto.data_type);
        }
        ensure!(
            bytes == size as usize * bytes_of(proto.data_type),
            "`{name}` declares the shape {shape:?}, and holds {bytes} bytes"
        );
        let resolver = tract_onnx::data_resolver::default();
        catching_panics(|| plain(&tract_onnx::tensor::load_tensor(&*resolver, proto, self.folder)?))
            .with_context(|| format!("cannot read `{name}`"))
    }

    /// Does what [`Self::run`] does, for results that are not kept.
    pub(super) fn run_briefly(
        &mut self,
        node: &NodeProto,
        operands: &[Option<Tensor>],
    ) -> Result<Vec<Tensor>> {
        let kept = std::mem::take(&mut self.computed);
        let results = self.run(node, operands);
        self.computed = kept;
        results
    }

    /// Runs one node in tract. `operands` has an entry for each of its inputs, and the result one for each of its
    /// outputs.
    pub(super) fn run(&mut self, node: &NodeProto, operands: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        if let Some(proto) = node.attribute.iter().find_map(|attribute| attribute.t.as_ref()) {
            let tensor = self.load(proto)?;
            if node.op_type == "Constant" {
                return Ok(vec![tensor]);
            }
        }
        check_indices(node, operands)?;
        self.computed += max_values(node, operands)?;
        ensure!(
            self.computed <= MAX_VALUES,
            "the graph's constants would grow past the limit of {MAX_VALUES} values"
        );

        let mut node = node.clone();
        let mut graph = GraphProto::default();
        for (index, (wire, tensor)) in node.input.iter_mut().zip(operands).enumerate() {
            *wire = tensor.as_ref().map_or(String::new(), |_| format!("operand {index}"));
            graph.initializer.extend(tensor.as_ref().map(|tensor| stored(wire, tensor)));
        }
        graph.output = node
            .output
            .iter()
            .map(|name| ValueInfoProto { name: name.clone(), ..Default::default() })
            .collect();
        graph.node.push(node);
        catching_panics(|| {
            let model =
                self.parser.parse(&ModelProto { graph: Some(graph), ..self.empty.clone() }, None)?.model;
            model.into_typed()?.into_runnable()?.run(tvec![])?.iter().map(|tensor| plain(tensor)).collect()
        })
    }
}

fn bytes_of(data_type: i32) -> usize {
    match DataType::try_from(data_type) {
        Ok(DataType::Double | DataType::Int64 | DataType::Uint64) => 8,
        Ok(DataType::Float | DataType::Int32 | DataType::Uint32) => 4,
        Ok(DataType::Float16 | DataType::Int16 | DataType::Uint16) => 2,
        _ => 1,
    }
}

/// Casts a tensor to `f32`, `i64` or `bool`.
fn plain(tensor: &Tensor) -> Result<Tensor> {
    let kind = match tensor.datum_type() {
        DatumType::Bool => DatumType::Bool,
        kind if kind.is_float() => DatumType::F32,
        _ => DatumType::I64,
    };
    Ok(tensor.cast_to_dt(kind)?.into_owned())
}

fn stored(name: &str, tensor: &Tensor) -> TensorProto {
    let data_type = match tensor.datum_type() {
        DatumType::Bool => DataType::Bool,
        DatumType::F32 => DataType::Float,
        _ => DataType::Int64,
    };
    let dims = tensor.shape().iter().map(|&size| size as i64).collect();
    TensorProto {
        name: name.into(),
        dims,
        data_type: data_type.into(),
        raw_data: tensor.as_bytes().into(),
        ..Default::default()
    }
}

/// Returns an upper bound on the number of values that the node makes.
fn max_values(node: &NodeProto, operands: &[Option<Tensor>]) -> Result<f64> {
    let tensors: Vec<&Tensor> = operands.iter().flatten().collect();
    let lengths = || tensors.iter().map(|tensor| tensor.len().max(1) as f64);
    Ok(match (node.op_type.as_str(), &tensors[..]) {
        ("ConstantOfShape" | "Expand", [before @ .., shape]) => {
            let shape = floats(shape)?;
            let sizes = shape.iter().map(|size| f64::from(size.abs().max(1.0)));
            sizes.chain(lengths().take(before.len())).product()
        }
        ("Tile", [data, repeats]) => {
            floats(repeats)?.iter().map(|&times| f64::from(times.max(1.0))).product::<f64>()
                * data.len() as f64
        }
        ("Pad", [data, rest @ ..]) => {
            let given = attribute(node, "pads").map(|pads| pads.ints.iter().map(|&pad| pad as f32).collect());
            let pads = given.map_or_else(|| rest.first().map_or(Ok(Vec::new()), |pads| floats(pads)), Ok)?;
            let half = pads.len() / 2;
            let added = |axis: usize| f64::from(pads[axis].max(0.0) + pads[half + axis].max(0.0));
            // With `axes`, the padding may be of any of them.
            let size = |axis: usize| if half == data.rank() { data.shape()[axis].max(1) as f64 } else { 1.0 };
            (0..half).map(|axis| 1.0 + added(axis) / size(axis)).product::<f64>() * data.len().max(1) as f64
        }
        ("Range", [start, end, step]) => {
            let [start, end, step] = [start, end, step]
                .map(|tensor| floats(tensor).ok().and_then(|all| all.first().copied()).unwrap_or(f32::NAN));
            let count = f64::from((end - start) / step).abs();
            if count.is_nan() { f64::INFINITY } else { count }
        }
        ("Gemm" | "MatMul", [left, right, ..]) if left.rank().max(right.rank()) <= 2 => {
            let longest = |tensor: &Tensor| tensor.shape().iter().copied().max().unwrap_or(1) as f64;
            longest(left) * longest(right)
        }
        ("Gather", [data, indices]) if data.rank() > 0 => {
            let axis =
                attribute(node, "axis").map_or(0, |axis| axis.i.rem_euclid(data.rank() as i64) as usize);
            (data.len() / data.shape()[axis].max(1)) as f64 * indices.len() as f64
        }
        ("GatherND" | "Gemm" | "MatMul", _) => lengths().take(2).product(),
        _ if operators::is_pointwise(node) => {
            broadcast(tensors.iter().map(|tensor| tensor.shape())).iter().map(|&size| size as f64).product()
        }
        _ => lengths().sum(),
    })
}

/// Returns the shape that these come to together, if they fit each other.
pub(super) fn broadcast<'a>(shapes: impl Iterator<Item = &'a [usize]>) -> Vec<usize> {
    let mut reversed = Vec::new();
    for shape in shapes {
        reversed.resize(reversed.len().max(shape.len()), 1);
        reversed.iter_mut().zip(shape.iter().rev()).for_each(|(common, &size)| *common = size.max(*common));
    }
    reversed.into_iter().rev().collect()
}
