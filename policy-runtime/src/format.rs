//! The records of a policy file. docs/reference/format.md is their specification.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Deserializer, Serialize};

use crate::LayerKind;

pub(crate) const MAGIC: [u8; 4] = *b"PLCY";
/// The format version that this runtime reads and writes.
pub const VERSION: u32 = 1;
/// The magic, the version, the length and the CRC.
pub(crate) const PREAMBLE_BYTES: usize = 16;

/// The CRC-32 of zlib and Ethernet, worked out without a table, which would take 1 KiB of flash.
#[inline(never)]
pub fn checksum(bytes: &[u8]) -> u32 {
    const CRC: crc::Crc<u32, crc::NoTable> = crc::Crc::<u32, crc::NoTable>::new(&crc::CRC_32_ISO_HDLC);
    CRC.checksum(bytes)
}

/// Out of line, as postcard would otherwise spend flash on a copy of its loop for each number.
#[inline(never)]
pub(crate) fn varint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    u32::deserialize(deserializer)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header<'a> {
    // The sizes come first, where `include_policy!` finds them at compile time.
    #[serde(deserialize_with = "varint")]
    pub inputs: u32,
    #[serde(deserialize_with = "varint")]
    pub outputs: u32,
    #[serde(deserialize_with = "varint")]
    pub scratch_bytes: u32,
    #[serde(deserialize_with = "varint")]
    pub layers: u32,
    #[serde(deserialize_with = "varint")]
    pub test_vectors: u32,
    pub env: &'a str,
    pub interface: &'a [u8],
}

/// One row of the layer table.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Layer {
    /// An ASCII name, padded with zeros.
    pub(crate) kind: [u32; 2],
    /// The index of the first value read: in the observation for `input`, else in the scratch.
    pub source: u32,
    /// The number of values read.
    pub inputs: u32,
    /// The index of the first value written: in the action for a head, else in the scratch.
    pub target: u32,
    /// The number of values written.
    pub outputs: u32,
    /// Each kind gives this its own meaning.
    pub option: u32,
    /// Where the layer's parameters start among the file's, in words.
    pub(crate) offset: u32,
    /// How many words of parameters it has.
    pub words: u32,
}

impl Layer {
    /// What the layer does.
    pub fn kind(&self) -> LayerKind {
        LayerKind(bytemuck::must_cast(self.kind))
    }

    /// The values read.
    pub fn reads(&self) -> Range<usize> {
        span(self.source, self.inputs)
    }

    /// The values written.
    pub fn writes(&self) -> Range<usize> {
        span(self.target, self.outputs)
    }

    pub(crate) fn parameters<'a>(&self, all: &'a [u32]) -> Option<&'a [u32]> {
        all.get(span(self.offset, self.words))
    }
}

/// A span that overflows ends before it starts, and so indexes nothing.
pub(crate) fn span(start: u32, length: u32) -> Range<usize> {
    start as usize..start.wrapping_add(length) as usize
}

/// Views words as records, if they make a whole number of them.
pub(crate) fn records<T: Pod>(words: &[u32]) -> Option<&[T]> {
    bytemuck::try_cast_slice(words).ok()
}
