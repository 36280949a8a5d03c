//! Matrices whose rows are padded with zeros to whole cache lines, so that no kernel has to handle a remainder.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};

/// The number of floats in a cache line, which is also that in the widest SIMD vector.
pub(super) const CACHE_LINE: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; CACHE_LINE]);

/// Returns the stride of a matrix with this many columns.
pub(super) fn padded(columns: usize) -> usize {
    let whole = columns.next_multiple_of(CACHE_LINE);
    // Rows that are a large power of two apart would all compete for a few sets of the cache.
    if whole.is_multiple_of(8 * CACHE_LINE) { whole + CACHE_LINE } else { whole }
}

/// A buffer of floats that is aligned to a cache line.
#[derive(Clone, Default)]
pub(super) struct Floats(Vec<CacheLine>);

impl Floats {
    pub(super) fn zeros(length: usize) -> Self {
        let mut floats = Self::default();
        floats.grow(length);
        floats
    }

    pub(super) fn grow(&mut self, length: usize) {
        if length > self.len() {
            self.0.resize(length.div_ceil(CACHE_LINE), CacheLine::zeroed());
        }
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::must_cast_slice(&self.0)
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::must_cast_slice_mut(&mut self.0)
    }
}

/// Returns the range of floats that these rows take, in a matrix with this stride.
pub(super) fn span(rows: &Range<usize>, stride: usize) -> Range<usize> {
    rows.start * stride..rows.end * stride
}

/// Copies the first `columns` of each row. Each slice comes with its stride.
pub(super) fn copy_rows(from: (&[f32], usize), to: (&mut [f32], usize), columns: usize) {
    if columns > CACHE_LINE {
        let rows = from.0.chunks_exact(from.1).zip(to.0.chunks_exact_mut(to.1));
        return rows.for_each(|(from, to)| to[..columns].copy_from_slice(&from[..columns]));
    }
    // Short rows are copied column by column, as a call to `memcpy` for each would cost more.
    for column in 0..columns {
        let rows = from.0.chunks_exact(from.1).zip(to.0.chunks_exact_mut(to.1));
        rows.for_each(|(from, to)| to[column] = from[column]);
    }
}

/// Writes some `columns` of `from`, which has this many padded rows of this `width`, into padded rows of `to`.
pub(super) fn transpose(from: &[f32], [rows, width]: [usize; 2], columns: Range<usize>, to: &mut [f32]) {
    let from_stride = padded(width);
    let to_stride = padded(rows);
    // Four rows are taken at a time, so that each write is a whole short vector.
    for (index, from) in from.chunks(4 * from_stride).enumerate() {
        let row = |row: usize| &from[(row * from_stride).min(from.len() - from_stride)..][columns.clone()];
        let first = 4 * index;
        let count = from.len() / from_stride;
        let quads = row(0).iter().zip(row(1)).zip(row(2)).zip(row(3));
        for ((((&a, &b), &c), &d), to) in quads.zip(to.chunks_exact_mut(to_stride)) {
            match count {
                4 => to[first..first + 4].copy_from_slice(&[a, b, c, d]),
                _ => to[first..first + count].copy_from_slice(&[a, b, c][..count]),
            }
        }
    }
}

/// A growable matrix of padded rows. Its width is fixed, so its padding stays zero.
pub(super) struct Matrix {
    floats: Floats,
    pub columns: usize,
}

impl Matrix {
    pub(super) fn new(columns: usize) -> Self {
        Self { floats: Floats::default(), columns }
    }

    pub(super) fn make_room(&mut self, rows: usize) {
        self.floats.grow(rows * padded(self.columns));
    }

    /// Returns these rows, with their padding.
    pub(super) fn rows(&self, rows: &Range<usize>) -> &[f32] {
        &self.floats[span(rows, padded(self.columns))]
    }

    pub(super) fn rows_mut(&mut self, rows: &Range<usize>) -> &mut [f32] {
        &mut self.floats[span(rows, padded(self.columns))]
    }

    /// Returns one row, without its padding.
    pub(super) fn row(&self, row: usize) -> &[f32] {
        &self.floats[row * padded(self.columns)..][..self.columns]
    }

    pub(super) fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.floats[row * padded(self.columns)..][..self.columns]
    }
}
