//! A run's whole state as one safetensors file: arrays as tensors, and the rest as JSON metadata.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh64::Xxh64;

use crate::divergence::check_finite;

const VERSION: u32 = 1;
const CHECKSUM: &str = "checksum";

#[derive(Default)]
pub(crate) struct Checkpoint {
    tensors: BTreeMap<String, Vec<f32>>,
    /// These are stored as tensors of bytes.
    blobs: BTreeMap<String, Vec<u8>>,
    metadata: BTreeMap<String, String>,
}

impl Checkpoint {
    pub(crate) fn put(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.metadata.insert(name.into(), serde_json::to_string(value)?);
        Ok(())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = self.metadata.get(name).with_context(|| format!("it has no `{name}`"))?;
        serde_json::from_str(text).with_context(|| format!("its `{name}` is damaged"))
    }

    /// Fails on a NaN, so that a diverged run never replaces a good checkpoint.
    pub(crate) fn put_tensor(&mut self, name: &str, values: Vec<f32>) -> Result<()> {
        check_finite(&values, name)?;
        self.tensors.insert(name.into(), values);
        Ok(())
    }

    pub(crate) fn tensor(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        let values = self.tensors.get(name).with_context(|| format!("it has no `{name}`"))?;
        ensure!(
            values.len() == length,
            "its `{name}` has {} values, but the config needs {length}",
            values.len()
        );
        Ok(values.clone())
    }

    #[cfg(feature = "torch")]
    pub(crate) fn tensors(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.tensors.iter().map(|(name, values)| (name.as_str(), values.as_slice()))
    }

    pub(crate) fn put_blob(&mut self, name: &str, bytes: Vec<u8>) {
        self.blobs.insert(name.into(), bytes);
    }

    pub(crate) fn blob(&self, name: &str) -> Result<&[u8]> {
        Ok(self.blobs.get(name).with_context(|| format!("it has no `{name}`"))?)
    }

    pub(crate) fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.put("version", &VERSION)?;
        self.put(CHECKSUM, &self.checksum())?;
        let floats = self
            .tensors
            .iter()
            .map(|(name, values)| (name, Dtype::F32, values.len(), bytemuck::cast_slice(values)));
        let blobs = self.blobs.iter().map(|(name, bytes)| (name, Dtype::U8, bytes.len(), &bytes[..]));
        let view = |(name, kind, length, bytes)| Ok((name, TensorView::new(kind, vec![length], bytes)?));
        let views: Result<Vec<_>> = floats.chain(blobs).map(view).collect();
        Ok(safetensors::serialize(views?, Some(self.metadata.into_iter().collect()))?)
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes = &std::fs::read(path)?;
        let metadata = SafeTensors::read_metadata(bytes)?.1.metadata().clone().unwrap_or_default();
        let mut checkpoint = Self { metadata: metadata.into_iter().collect(), ..Self::default() };
        for (name, view) in SafeTensors::deserialize(bytes)?.iter() {
            if view.dtype() == Dtype::U8 {
                checkpoint.put_blob(name, view.data().into());
            } else {
                let floats = view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
                checkpoint.tensors.insert(name.into(), floats.collect());
            }
        }
        let version: u32 = checkpoint.get("version")?;
        ensure!(version == VERSION, "it has version {version}, and this trainer reads version {VERSION}");
        ensure!(
            checkpoint.get::<String>(CHECKSUM)? == checkpoint.checksum(),
            "it is damaged: its checksum does not match"
        );
        Ok(checkpoint)
    }

    /// Returns a hash of the contents. safetensors has no checksum, so a damaged weight would otherwise go unnoticed.
    fn checksum(&self) -> String {
        let tensors = self.tensors.iter().map(|(name, values)| (name, bytemuck::cast_slice(values)));
        let metadata = self.metadata.iter().map(|(name, text)| (name, text.as_bytes()));
        let blobs = self.blobs.iter().map(|(name, bytes)| (name, &bytes[..]));
        let mut hash = Xxh64::new(0);
        for (name, bytes) in tensors.chain(blobs).chain(metadata).filter(|(name, _)| *name != CHECKSUM) {
            hash.update(name.as_bytes());
            hash.update(bytes);
        }
        format!("{:016x}", hash.digest())
    }
}
