//! Where the tensors of a PyTorch state dictionary are, in either of the forms that `torch.save` has had.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::pickle::{Node, Pickle};

/// Each entry of a state dictionary by its name, if it is a tensor.
pub(super) type Tensors = BTreeMap<String, Option<Stored>>;

pub(super) struct Stored {
    kind: String,
    /// The name of the bytes that hold it.
    pub storage: String,
    offset: usize,
    pub shape: Vec<usize>,
    strides: Vec<usize>,
}

const MAX_AXES: usize = 4;
/// A state dictionary may have this many entries, and each a name of this many bytes.
const MAX_TENSORS: usize = 4096;
const MAX_NAME_BYTES: usize = 512;

pub(super) fn tensors(pickle: &Pickle) -> Result<Tensors> {
    let entries = pickle.root().entries();
    ensure!(
        entries.len() <= MAX_TENSORS && entries.iter().all(|(name, _)| name.len() <= MAX_NAME_BYTES),
        "its weights are over the limit of {MAX_TENSORS} tensors, or of {MAX_NAME_BYTES} bytes in a name"
    );
    Ok(entries.into_iter().map(|(name, tensor)| (name.to_owned(), stored(tensor))).collect())
}

/// Reads the form of PyTorch 1.5 and before: five pickles, and then each storage after its length. Also returns where those are.
pub(super) fn legacy(bytes: &[u8]) -> Result<(Tensors, BTreeMap<String, Range<usize>>)> {
    // A mark, a version and the writer's machine come first.
    let start = (0..3).try_fold(bytes, |rest, _| Pickle::read(rest).map(|pickle| pickle.rest))?;
    let dictionary = Pickle::read(start)?;
    let (tensors, keys) = (tensors(&dictionary)?, Pickle::read(dictionary.rest)?);
    let sizes: BTreeMap<&str, _> =
        tensors.values().flatten().map(|stored| (stored.storage.as_str(), stored.value_bytes())).collect();
    let mut end = bytes.len() - keys.rest.len();
    let place = |key: Node| {
        let count = usize::try_from(u64::from_le_bytes(*bytes.get(end..)?.first_chunk()?)).ok()?;
        let start = end + 8;
        end = start
            .checked_add(count.checked_mul((*sizes.get(key.text()?)?)?)?)
            .filter(|&end| end <= bytes.len())?;
        Some((key.text()?.to_owned(), start..end))
    };
    let storages = keys.root().items().into_iter().take(MAX_TENSORS).map(place).collect::<Option<_>>();
    Ok((tensors, storages.context("its weights are damaged or cut short")?))
}

fn stored(tensor: Node) -> Option<Stored> {
    let ("_rebuild_tensor" | "_rebuild_tensor_v2", arguments) = tensor.call()? else { return None };
    let &[storage, offset, shape, strides] = arguments.first_chunk()?;
    let &[_, kind, storage] = storage.items().first_chunk()?;
    let sizes = |tuple: Node| {
        Some(tuple.items())
            .filter(|sizes| sizes.len() <= MAX_AXES)?
            .iter()
            .map(|size| Some(size.number()? as usize))
            .collect::<Option<Vec<_>>>()
    };
    let text = |node: Node| node.text().filter(|text| text.len() <= MAX_NAME_BYTES).map(str::to_owned);
    Some(Stored {
        kind: text(kind)?,
        storage: text(storage)?,
        offset: offset.number()? as usize,
        shape: sizes(shape)?,
        strides: sizes(strides)?,
    })
}

impl Stored {
    fn value_bytes(&self) -> Option<usize> {
        Some(match self.kind.strip_suffix("Storage")? {
            "Double" | "Long" => 8,
            "Float" | "Int" => 4,
            "Half" | "BFloat16" | "Short" => 2,
            "Byte" | "Char" | "Bool" => 1,
            _ => return None,
        })
    }

    /// Returns the values row by row, unless they are not floats that `storage` holds.
    pub(super) fn values(&self, storage: &[u8]) -> Option<Vec<f32>> {
        let count = self.shape.iter().try_fold(1, |all: usize, &size| all.checked_mul(size))?;
        let value = |mut index: usize| {
            let mut place = self.offset;
            for (size, stride) in self.shape.iter().zip(&self.strides).rev() {
                place = place.checked_add((index % size).checked_mul(*stride)?)?;
                index /= size;
            }
            match self.kind.as_str() {
                "FloatStorage" => storage.as_chunks().0.get(place).map(|bytes| f32::from_le_bytes(*bytes)),
                "DoubleStorage" => {
                    storage.as_chunks().0.get(place).map(|bytes| f64::from_le_bytes(*bytes) as f32)
                }
                _ => None,
            }
        };
        (count <= storage.len() / 4 && self.shape.len() == self.strides.len())
            .then(|| (0..count).map(value).collect())?
    }
}
