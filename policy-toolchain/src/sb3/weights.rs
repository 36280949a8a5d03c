//! A PyTorch state dictionary, whose layers are taken out one by one.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::pickle::Pickle;
use super::tensors::{self, Tensors};
use crate::foreign::{Archive, MAX_FILE_BYTES, MAX_LAYER_WIDTH};
use crate::operators::Dense;

pub(super) struct Weights {
    storages: Storages,
    /// The tensors that have not been taken yet.
    tensors: Tensors,
    /// How many more values may be taken, as any number of tensors can share their bytes.
    allowance: usize,
}

enum Storages {
    Archive(Archive<Cursor<Vec<u8>>>),
    Legacy(Vec<u8>, BTreeMap<String, Range<usize>>),
}

/// A module of a `Sequential` that has weights.
pub(super) enum Module {
    Linear(Dense),
    /// A batch renormalisation, as a gain and an offset for each value.
    Renorm(Vec<[f32; 2]>),
}

impl Weights {
    pub(super) fn read(bytes: Vec<u8>) -> Result<Self> {
        let allowance = (MAX_FILE_BYTES / 4) as usize;
        if !bytes.starts_with(b"PK") {
            let (tensors, places) = tensors::legacy(&bytes).context("cannot read its weights")?;
            return Ok(Self { storages: Storages::Legacy(bytes, places), tensors, allowance });
        }
        let mut archive = Archive::open(Cursor::new(bytes))?;
        let tensors = tensors::tensors(&Pickle::read(&archive.read("data.pkl")?)?)?;
        Ok(Self { storages: Storages::Archive(archive), tensors, allowance })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub(super) fn has(&self, prefix: &str) -> bool {
        self.names().any(|name| name.starts_with(prefix))
    }

    /// Takes the linear layer with this name, or else the modules of the `Sequential` with this name. `epsilon` is that of any
    /// batch renormalisation.
    pub(super) fn take_modules(&mut self, name: &str, epsilon: f32) -> Result<Vec<Module>> {
        if self.tensors.contains_key(&format!("{name}.weight")) {
            return Ok(vec![Module::Linear(self.take_linear(name)?)]);
        }
        let mut modules = Vec::new();
        let mut index = 0;
        loop {
            let own = format!("{name}.{index}");
            if self.has(&format!("{own}.weight")) {
                modules.push(Module::Linear(self.take_linear(&own)?));
                // An activation has no weights, and shows only as a gap in the numbers.
                index += 2;
            } else if self.has(&format!("{own}.ra_mean")) {
                modules.push(Module::Renorm(self.take_renorm(&own, epsilon)?));
                index += 1;
            } else {
                break;
            }
        }
        ensure!(
            !self.names().any(|key| key
                .strip_prefix(name)
                .is_some_and(|rest| rest.starts_with('.') && rest.ends_with(".weight"))),
            "its `{name}` holds more than linear layers with an activation after each: export the agent to ONNX"
        );
        Ok(modules)
    }

    pub(super) fn take_linear(&mut self, name: &str) -> Result<Dense> {
        let (layer, shape) = self.take_layer(&format!("{name}.weight"), &format!("{name}.bias"))?;
        ensure!(shape.len() == 2, "`{}` is not a linear layer", name.escape_debug());
        Ok(layer)
    }

    /// Takes some weights and any bias that they have. Also returns the weights' shape.
    pub(super) fn take_layer(&mut self, name: &str, bias: &str) -> Result<(Dense, Vec<usize>)> {
        let (weights, shape) = self.take(name)?;
        let [rows @ (1..), (1..), ..] = shape[..] else {
            bail!("`{}` is not a linear layer", name.escape_debug())
        };
        let bias = if self.tensors.contains_key(bias) { self.take(bias)?.0 } else { vec![0.0; rows] };
        ensure!(bias.len() == rows, "the weights and the biases of `{}` do not match", name.escape_debug());
        Ok((Dense { weights, bias }, shape))
    }

    fn take_renorm(&mut self, name: &str, epsilon: f32) -> Result<Vec<[f32; 2]>> {
        self.tensors.remove(&format!("{name}.steps"));
        let mut take = |part: &str| self.take(&format!("{name}.{part}")).map(|(values, _)| values);
        let [means, variances, gains, biases] =
            [take("ra_mean")?, take("ra_var")?, take("scale")?, take("bias")?];
        ensure!(
            [&variances, &gains, &biases].iter().all(|own| own.len() == means.len()),
            "the statistics of `{name}` do not match"
        );
        let each = |index: usize| {
            let gain = gains[index] / (variances[index] + epsilon).sqrt();
            [gain, biases[index] - gain * means[index]]
        };
        Ok((0..means.len()).map(each).collect())
    }

    /// Takes a tensor, and returns its values row by row, and its shape.
    fn take(&mut self, name: &str) -> Result<(Vec<f32>, Vec<usize>)> {
        let shown = name.escape_debug();
        let stored =
            self.tensors.remove(name).flatten().with_context(|| format!("`{shown}` is not a tensor"))?;
        let shape = &stored.shape;
        let fits = shape.iter().all(|&size| size <= MAX_LAYER_WIDTH);
        self.allowance = fits.then(|| self.allowance.checked_sub(shape.iter().product())).flatten().with_context(|| {
            format!("`{shown}` declares the shape {shape:?}, and the limit is {MAX_LAYER_WIDTH} units in a layer and {} weights in all", MAX_FILE_BYTES / 4)
        })?;
        let values = match &mut self.storages {
            Storages::Archive(archive) => stored.values(&archive.read(&format!("data/{}", stored.storage))?),
            Storages::Legacy(bytes, places) => {
                places.get(&stored.storage).and_then(|place| stored.values(&bytes[place.clone()]))
            }
        };
        Ok((
            values.with_context(|| {
                format!("`{shown}` does not hold the floats that its shape {shape:?} declares")
            })?,
            stored.shape,
        ))
    }
}
