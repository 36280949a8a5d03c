//! A matrix product with very few output columns, which is vectorised along the inner dimension instead.

use pulp::{Simd, WithSimd};

use super::matrix::padded;

/// With more columns than this, a [`Product`](super::product::Product) is faster.
pub(super) const MAX_DOTS: usize = 4;

/// Computes the dot product of each row of `left` with each row of `right`. Both have padded rows of `depth` floats.
pub(super) struct Dots<'a> {
    pub depth: usize,
    pub left: &'a [f32],
    pub right: &'a [f32],
    /// The bias has a value for each row of `right`, or is empty.
    pub bias: &'a [f32],
    pub result: &'a mut [f32],
    pub result_stride: usize,
}

impl WithSimd for Dots<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let stride = padded(self.depth);
        let used = self.depth.next_multiple_of(S::F32_LANES);
        for (column, right) in self.right.chunks_exact(stride).enumerate() {
            let bias = self.bias.get(column).unwrap_or(&0.0);
            let right = S::as_simd_f32s(&right[..used]).0;
            for (left, result) in
                self.left.chunks_exact(stride).zip(self.result.chunks_exact_mut(self.result_stride))
            {
                let mut sum = simd.splat_f32s(0.0);
                for (&left, &right) in S::as_simd_f32s(&left[..used]).0.iter().zip(right) {
                    sum = simd.mul_add_e_f32s(left, right, sum);
                }
                result[column] = bias + simd.reduce_sum_f32s(sum);
            }
        }
    }
}
