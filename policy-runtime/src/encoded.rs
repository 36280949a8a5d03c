//! A layer that is ready for a file, but for its place in the scratch.

use alloc::vec;
use alloc::vec::Vec;

/// An operation that is one layer. Each kind's own file makes these.
#[derive(Clone, Debug)]
pub struct Encoded {
    /// An ASCII name, padded with zeros.
    pub kind: [u32; 2],
    /// The row's `option`.
    pub option: u32,
    /// The layer's parameters.
    pub parameters: Vec<u32>,
    /// How many values it writes. With `None`, it changes its first operand in place, and reads its last.
    pub outputs: Option<usize>,
}

/// Copies values into words, and pads the last one with zeros.
pub fn words<T: bytemuck::Pod>(values: &[T]) -> Vec<u32> {
    let bytes: &[u8] = bytemuck::cast_slice(values);
    let mut words = vec![0; bytes.len().div_ceil(4)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}
