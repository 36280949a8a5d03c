//! The matrix product behind forward passes, input gradients and weight gradients.
//!
//! Each result is one chain of multiply-adds in a fixed order, so a row's outputs do not depend on
//! the rows that it is batched with.

use pulp::{Simd, WithSimd};

use super::matrix::padded;

/// A strided view of a matrix. It is read one value at a time, so transposing it is free.
#[derive(Clone, Copy)]
pub(super) struct Strided<'a> {
    values: &'a [f32],
    row_step: usize,
    column_step: usize,
}

impl<'a> Strided<'a> {
    /// Makes a view of `values`, which holds padded rows of `columns` floats.
    pub(super) fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, row_step: padded(columns), column_step: 1 }
    }

    pub(super) fn transposed(self) -> Self {
        Self { row_step: self.column_step, column_step: self.row_step, ..self }
    }
}

/// The initial value of each sum.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    Zero,
    /// Every row of the result starts from this one row.
    Bias(&'a [f32]),
    /// The product is added to what the result already holds.
    Existing,
}

/// The operation that is applied to each sum before it is stored.
#[derive(Clone, Copy)]
pub(super) enum Finish<'a> {
    Keep,
    Relu,
    /// A sum is zeroed wherever this matrix is not positive. That is the backward pass of the ReLU that gave the matrix.
    WherePositive(&'a [f32]),
}

/// Computes `result = finish(start + left × right)`. Every matrix but `left` has padded rows of `columns` floats.
pub(super) struct Product<'a> {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: Strided<'a>,
    pub right: &'a [f32],
    pub start: Start<'a>,
    pub finish: Finish<'a>,
    pub result: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let stride = padded(self.columns);
        self.check_lengths(stride);
        let vectors = self.columns.div_ceil(S::F32_LANES);
        let mut vector = 0;
        while vector < vectors {
            let column = vector * S::F32_LANES;
            // SAFETY: the lengths are checked, and each panel ends within the `vectors` of a padded row.
            vector += unsafe {
                match vectors - vector {
                    4.. if S::REGISTER_COUNT >= 32 => self.panel::<S, 4>(simd, column, stride),
                    2.. => self.panel::<S, 2>(simd, column, stride),
                    _ => self.panel::<S, 1>(simd, column, stride),
                }
            };
        }
    }
}

impl Product<'_> {
    #[inline(always)]
    fn check_lengths(&self, stride: usize) {
        let Self { rows, depth, left, .. } = *self;
        assert!(rows > 0 && depth > 0);
        assert!((rows - 1) * left.row_step + (depth - 1) * left.column_step < left.values.len());
        assert!(self.right.len() >= depth * stride && self.result.len() >= rows * stride);
        assert!(!matches!(self.start, Start::Bias(bias) if bias.len() < stride));
        assert!(!matches!(self.finish, Finish::WherePositive(mask) if mask.len() < rows * stride));
    }

    /// Computes `VECTORS` vectors of columns, starting at `column`, for every row. Returns `VECTORS`.
    ///
    /// # Safety
    /// The lengths are checked, and `VECTORS` vectors from `column` end within `stride`.
    #[inline(always)]
    unsafe fn panel<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
        stride: usize,
    ) -> usize {
        let mut row = 0;
        while row < self.rows {
            // SAFETY: as the caller promises, and each tile ends within the rows.
            row += unsafe {
                match self.rows - row {
                    // One vector needs eight rows to keep two multiply-add units busy.
                    8 | 12.. if VECTORS == 1 => self.tile::<S, 8, VECTORS>(simd, row, column, stride),
                    // Eight rows go better as two fours, since two rows cannot hide a multiply-add's latency.
                    6 | 7 | 9.. => self.tile::<S, 6, VECTORS>(simd, row, column, stride),
                    4 | 8 => self.tile::<S, 4, VECTORS>(simd, row, column, stride),
                    3 | 5 => self.tile::<S, 3, VECTORS>(simd, row, column, stride),
                    2 => self.tile::<S, 2, VECTORS>(simd, row, column, stride),
                    _ => self.tile::<S, 1, VECTORS>(simd, row, column, stride),
                }
            };
        }
        VECTORS
    }

    /// Computes one tile of the result, which is small enough to stay in registers. Returns `ROWS`.
    ///
    /// # Safety
    /// As for [`Self::panel`], and `row + ROWS` is at most the number of rows.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "plain loops unroll; closures may lose the instruction set"
    )]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
        stride: usize,
    ) -> usize {
        let corner = row * stride + column;
        let zero = simd.splat_f32s(0.0);
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: every access is to a row below `rows` or `depth`, and to columns within the stride,
        // all of which `check_lengths` has shown to lie inside the slices.
        unsafe {
            for r in 0..ROWS {
                match self.start {
                    Start::Zero => {}
                    Start::Bias(bias) => sums[r] = load::<S, VECTORS>(bias, column),
                    Start::Existing => sums[r] = load::<S, VECTORS>(self.result, corner + r * stride),
                }
            }
            let Strided { values, row_step, column_step } = self.left;
            let mut left = values.as_ptr().add(row * row_step);
            let mut right = self.right.as_ptr().add(column);
            for _ in 0..self.depth {
                let vectors = right.cast::<[S::f32s; VECTORS]>().read_unaligned();
                for r in 0..ROWS {
                    let factor = simd.splat_f32s(*left.add(r * row_step));
                    for v in 0..VECTORS {
                        sums[r][v] = simd.mul_add_e_f32s(factor, vectors[v], sums[r][v]);
                    }
                }
                (left, right) = (left.wrapping_add(column_step), right.wrapping_add(stride));
            }
            match self.finish {
                Finish::Keep => {}
                Finish::Relu => {
                    for sum in sums.as_flattened_mut() {
                        // In this order a NaN stays a NaN.
                        *sum = simd.select_f32s(simd.less_than_f32s(*sum, zero), zero, *sum);
                    }
                }
                Finish::WherePositive(mask) => {
                    for r in 0..ROWS {
                        let mask = load::<S, VECTORS>(mask, corner + r * stride);
                        for v in 0..VECTORS {
                            sums[r][v] =
                                simd.select_f32s(simd.greater_than_f32s(mask[v], zero), sums[r][v], zero);
                        }
                    }
                }
            }
            for r in 0..ROWS {
                let place = self.result.as_mut_ptr().add(corner + r * stride);
                place.cast::<[S::f32s; VECTORS]>().write_unaligned(sums[r]);
            }
        }
        ROWS
    }
}

/// # Safety
/// `values` holds `VECTORS` vectors from `start`.
#[inline(always)]
unsafe fn load<S: Simd, const VECTORS: usize>(values: &[f32], start: usize) -> [S::f32s; VECTORS] {
    // SAFETY: as the caller promises.
    unsafe { values.as_ptr().add(start).cast::<[S::f32s; VECTORS]>().read_unaligned() }
}
