//! The tensors of a TFLite model, as wires of floats.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use tract_tflite::prelude::f16;
use tract_tflite::tflite::{Model, Tensor, TensorType};

use crate::foreign::MAX_FILE_BYTES;
use crate::onnx::nodes::Nodes;

const MAX_VALUES: usize = (MAX_FILE_BYTES / 4) as usize;
const MAX_AXES: usize = 8;

pub(super) struct Converter<'a> {
    model: Model<'a>,
    tensors: Vec<Tensor<'a>>,
    pub nodes: Nodes,
    wires: HashMap<i32, String>,
    /// The names that the inputs and the outputs have taken.
    pub names: HashSet<String>,
    /// How many values the constants so far hold. Any number of them can share one buffer.
    loaded: usize,
    /// How many operands the results so far have between them.
    pub operands: usize,
    pub is_quantized: bool,
}

pub(super) fn is_float(tensor: Tensor) -> bool {
    [TensorType::FLOAT16, TensorType::FLOAT32, TensorType::FLOAT64].contains(&tensor.type_())
}

impl<'a> Converter<'a> {
    pub(super) fn new(model: Model<'a>, tensors: Vec<Tensor<'a>>, nodes: Nodes) -> Self {
        Self {
            model,
            tensors,
            nodes,
            wires: HashMap::new(),
            names: HashSet::new(),
            loaded: 0,
            operands: 0,
            is_quantized: false,
        }
    }

    pub(super) fn tensor(&self, index: i32) -> Result<Tensor<'a>> {
        self.tensors.get(index as usize).copied().with_context(|| format!("it has no tensor {index}"))
    }

    pub(super) fn shape(&self, index: i32) -> Result<Vec<usize>> {
        let sizes = self.tensor(index)?.shape().into_iter().flatten().take(MAX_AXES + 1);
        let shape: Option<Vec<usize>> = sizes.map(|size| usize::try_from(size).ok()).collect();
        shape
            .filter(|shape| shape.len() <= MAX_AXES)
            .with_context(|| format!("its tensor {index} has a negative size, or over {MAX_AXES} axes"))
    }

    /// Returns the least and the greatest real number that a quantized tensor can hold.
    pub(super) fn range(&self, index: i32) -> Option<[f32; 2]> {
        let tensor = self.tensor(index).ok()?;
        let quantization = tensor.quantization()?;
        let scale = quantization.scale()?.iter().next()?;
        let zero = quantization.zero_point().into_iter().flatten().next().unwrap_or(0) as f32;
        let ends = match tensor.type_() {
            TensorType::INT8 => [-128.0, 127.0],
            TensorType::UINT8 => [0.0, 255.0],
            TensorType::INT16 => [-32768.0, 32767.0],
            _ => return None,
        };
        Some(ends.map(|end| (end - zero) * scale))
    }

    /// Makes a wire a tensor's value. If that `saturates` and is quantized, it keeps within what its integers can hold.
    pub(super) fn define(&mut self, index: i32, mut wire: String, saturates: bool) -> Result<()> {
        self.tensor(index)?;
        if let Some([low, high]) = self.range(index).filter(|_| saturates) {
            self.is_quantized = true;
            wire = self.nodes.with("Max", &wire, low);
            wire = self.nodes.with("Min", &wire, high);
        }
        self.wires.insert(index, wire);
        Ok(())
    }

    /// Returns the wire of a tensor that an operator has made, or that is a constant.
    pub(super) fn wire(&mut self, index: i32) -> Result<String> {
        if let Some(wire) = self.wires.get(&index) {
            return Ok(wire.clone());
        }
        let (tensor, shape, mut values) = (self.tensor(index)?, self.shape(index)?, self.numbers(index)?);
        let quantization = tensor.quantization();
        let scales: Vec<f32> =
            quantization.and_then(|own| own.scale()).into_iter().flatten().take(values.len()).collect();
        let is_float = is_float(tensor);
        if let Some(quantization) = quantization.filter(|_| !scales.is_empty() && !is_float) {
            self.is_quantized = true;
            let zeros: Vec<i64> =
                quantization.zero_point().into_iter().flatten().take(scales.len()).collect();
            // Some converters give a bias the axis that its weights have.
            let axis = if shape.len() == 1 { 0 } else { quantization.quantized_dimension() as usize };
            ensure!(
                scales.len() == 1 || shape.get(axis) == Some(&scales.len()),
                "its tensor {index} has no scale for each channel"
            );
            let run: usize = shape.iter().skip(axis.saturating_add(1)).product();
            for (place, value) in values.iter_mut().enumerate() {
                let channel = place / run % scales.len();
                *value = (*value - zeros.get(channel).or(zeros.first()).map_or(0.0, |&zero| zero as f64))
                    * f64::from(scales[channel]);
            }
        }
        let wire = if is_float || !scales.is_empty() {
            self.nodes.floats(&shape, &values.iter().map(|&value| value as f32).collect::<Vec<_>>())
        } else {
            self.nodes.shaped_integers(&shape, &values.iter().map(|&value| value as i64).collect::<Vec<_>>())
        };
        self.wires.insert(index, wire.clone());
        Ok(wire)
    }

    /// Returns the values of a constant that says how to slice, order or pad a tensor.
    pub(super) fn integers(&mut self, index: i32) -> Result<Vec<i64>> {
        Ok(self.numbers(index)?.into_iter().map(|value| (value as i32).into()).collect())
    }

    fn numbers(&mut self, index: i32) -> Result<Vec<f64>> {
        let (tensor, shape) = (self.tensor(index)?, self.shape(index)?);
        // An axis of size zero must not hide the sizes of the others.
        self.loaded = self
            .loaded
            .saturating_add(shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size.max(1))));
        ensure!(
            self.loaded <= MAX_VALUES,
            "its tensor {index} declares the shape {shape:?}, and the limit is {MAX_VALUES} weights in all"
        );
        ensure!(
            !tensor.is_variable(),
            "it keeps a state in a variable: export the state as an input and an output"
        );
        ensure!(
            tensor.sparsity().is_none(),
            "its tensor {index} is sparse: convert the model without that optimisation"
        );
        let buffers = self.model.buffers().filter(|all| (tensor.buffer() as usize) < all.len());
        let bytes = buffers
            .and_then(|all| all.get(tensor.buffer() as usize).data())
            .map_or(&[][..], |data| data.bytes());
        let count: usize = shape.iter().product();
        macro_rules! each {
            ($kind:ty) => {{
                ensure!(
                    bytes.len() == count * size_of::<$kind>(),
                    "its tensor {index} must be a constant of the shape {shape:?}, and holds {} bytes",
                    bytes.len()
                );
                bytes.as_chunks().0.iter().map(|bytes| <$kind>::from_le_bytes(*bytes))
            }};
        }
        Ok(match tensor.type_() {
            TensorType::FLOAT16 => each!(f16).map(f64::from).collect(),
            TensorType::FLOAT32 => each!(f32).map(f64::from).collect(),
            TensorType::FLOAT64 => each!(f64).collect(),
            TensorType::INT8 => each!(i8).map(f64::from).collect(),
            TensorType::UINT8 | TensorType::BOOL => each!(u8).map(f64::from).collect(),
            TensorType::INT16 => each!(i16).map(f64::from).collect(),
            TensorType::INT32 => each!(i32).map(f64::from).collect(),
            TensorType::INT64 => each!(i64).map(|value| value as f64).collect(),
            other => bail!("its tensor {index} is of the type {other:?}, which cannot be imported"),
        })
    }
}
