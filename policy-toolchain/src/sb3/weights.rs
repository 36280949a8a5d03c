//! A PyTorch state dictionary, as `torch.save` writes it: an archive of one pickle and each tensor's bytes.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};

use super::archive::Archive;
use super::pickle::{Node, Pickle};
use crate::activation::Activation;
use crate::foreign::{MAX_FILE_BYTES, MAX_LAYER_WIDTH};
use crate::graph::Dense;

pub(super) struct Weights {
    archive: Archive<Cursor<Vec<u8>>>,
    /// The tensors that have not been taken yet, by name.
    tensors: BTreeMap<String, Option<Stored>>,
}

struct Stored {
    kind: String,
    storage: String,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Weights {
    pub(super) fn read(bytes: Vec<u8>) -> Result<Self> {
        ensure!(
            bytes.starts_with(b"PK"),
            "its weights are from PyTorch 1.5 or before: load the agent and save it again"
        );
        let mut archive = Archive::open(Cursor::new(bytes))?;
        let pickle = archive.read("data.pkl")?;
        let pickle = Pickle::read(&pickle)?;
        let tensors = pickle
            .root()
            .entries()
            .into_iter()
            .map(|(name, tensor)| (name.to_owned(), stored(tensor)))
            .collect();
        Ok(Self { archive, tensors })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub(super) fn has(&self, prefix: &str) -> bool {
        self.names().any(|name| name.starts_with(prefix))
    }

    /// Takes the linear layer with this name, or else those of the `Sequential` with this name.
    pub(super) fn take_layers(&mut self, name: &str, activation: Activation) -> Result<Vec<Dense>> {
        let place = |key: &str| match key.strip_prefix(name)?.strip_suffix(".weight")? {
            "" => Some((0, name.to_owned())),
            index => Some((index.strip_prefix('.')?.parse::<u32>().ok()?, format!("{name}{index}"))),
        };
        let names: BTreeMap<u32, String> = self.names().filter_map(place).collect();
        // An activation has no weights, and shows only as a gap in the numbers.
        ensure!(
            names.keys().copied().eq((0..).step_by(2).take(names.len())),
            "its `{name}` holds more than linear layers with an activation after each: export the agent to ONNX"
        );
        names.values().map(|name| self.take_layer(name, activation)).collect()
    }

    fn take_layer(&mut self, name: &str, activation: Activation) -> Result<Dense> {
        let (weights, shape) = self.take(&format!("{name}.weight"))?;
        let [rows, 1..=MAX_LAYER_WIDTH] = shape[..] else {
            bail!("`{}` is not a linear layer", name.escape_debug())
        };
        let bias = format!("{name}.bias");
        let bias = if self.tensors.contains_key(&bias) { self.take(&bias)?.0 } else { vec![0.0; rows] };
        ensure!(
            rows > 0 && bias.len() == rows,
            "the weights and the biases of `{}` do not match",
            name.escape_debug()
        );
        Ok(Dense { weights, bias, activation })
    }

    /// Takes a tensor, and returns its values row by row, and its shape.
    pub(super) fn take(&mut self, name: &str) -> Result<(Vec<f32>, Vec<usize>)> {
        let shown = name.escape_debug();
        let Stored { kind, storage, offset, shape, strides } =
            self.tensors.remove(name).flatten().with_context(|| format!("`{shown}` is not a tensor"))?;
        let fits = shape.len() <= 2
            && shape.len() == strides.len()
            && shape.iter().all(|&size| size <= MAX_LAYER_WIDTH);
        ensure!(
            fits && shape.iter().product::<usize>() as u64 <= MAX_FILE_BYTES / 4,
            "`{shown}` declares the shape {shape:?}: only linear layers within the limit of {MAX_LAYER_WIDTH} units can be imported"
        );
        let bytes = self.archive.read(&format!("data/{storage}"))?;
        let count = shape.iter().product();
        let value = |mut index: usize| {
            let mut place = offset;
            for (size, stride) in shape.iter().zip(&strides).rev() {
                place = place.checked_add((index % size).checked_mul(*stride)?)?;
                index /= size;
            }
            match kind.as_str() {
                "FloatStorage" => bytes.as_chunks().0.get(place).map(|bytes| f32::from_le_bytes(*bytes)),
                "DoubleStorage" => {
                    bytes.as_chunks().0.get(place).map(|bytes| f64::from_le_bytes(*bytes) as f32)
                }
                _ => None,
            }
        };
        let values = (0..count).map(value).collect::<Option<_>>().filter(|_| count <= bytes.len());
        Ok((
            values.with_context(|| {
                format!("`{shown}` does not hold the floats that its shape {shape:?} declares")
            })?,
            shape,
        ))
    }
}

fn stored(tensor: Node) -> Option<Stored> {
    let ("_rebuild_tensor_v2", arguments) = tensor.call()? else { return None };
    let &[storage, offset, shape, strides] = arguments.first_chunk()?;
    let &[_, kind, storage] = storage.items().first_chunk()?;
    let sizes =
        |tuple: Node| tuple.items().iter().map(|size| Some(size.number()? as usize)).collect::<Option<_>>();
    Some(Stored {
        kind: kind.text()?.into(),
        storage: storage.text()?.into(),
        offset: offset.number()? as usize,
        shape: sizes(shape)?,
        strides: sizes(strides)?,
    })
}
