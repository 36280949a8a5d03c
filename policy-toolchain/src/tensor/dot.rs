//! Dot products in doubles. Each is added up in one order, whatever SIMD the machine has.

use std::array::from_fn;

use pulp::{Simd, WithSimd};

/// Each dot product has this many running sums, so that it can use SIMD.
const LANES: usize = 8;
/// An addition waits for the last one of its row, so this many rows take turns.
const TOGETHER: usize = 4;

/// Returns the dot product.
#[inline(always)]
pub(crate) fn dot<T: Copy + Into<f64>>(left: &[T], right: &[f64]) -> f64 {
    let (left, left_rest) = left.as_chunks::<LANES>();
    let (right, right_rest) = right.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        sums = from_fn(|lane| sums[lane] + left[lane].into() * right[lane]);
    }
    total(sums, left_rest, right_rest)
}

/// Adds up the running sums, and then the products that were left over.
#[inline(always)]
fn total<T: Copy + Into<f64>>(sums: [f64; LANES], left_rest: &[T], right_rest: &[f64]) -> f64 {
    sums.into_iter().chain(left_rest.iter().zip(right_rest).map(|(&a, b)| a.into() * b)).sum()
}

/// Writes the dot product of `right` with each of the `rows`, which lie end to end. It uses the machine's widest SIMD.
pub(crate) fn dots<T: Copy + Into<f64>>(rows: &[T], right: &[f64], sums: &mut [f64]) {
    pulp::Arch::new().dispatch(DotsJob { rows, right, sums });
}

struct DotsJob<'a, T> {
    rows: &'a [T],
    right: &'a [f64],
    sums: &'a mut [f64],
}

impl<T: Copy + Into<f64>> WithSimd for DotsJob<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, right, sums } = self;
        let groups = rows.chunks_exact(TOGETHER * right.len());
        let (grouped, lone) = sums.split_at_mut(TOGETHER * groups.len());
        for (sum, row) in lone.iter_mut().zip(groups.remainder().chunks(right.len())) {
            *sum = dot(row, right);
        }
        for (sums, rows) in grouped.as_chunks_mut().0.iter_mut().zip(groups) {
            *sums = dots_together(simd, rows, right);
        }
    }
}

/// It avoids fused multiply-adds, which would round differently from a machine without them.
#[inline(always)]
fn dots_together<S: Simd, T: Copy + Into<f64>>(simd: S, rows: &[T], right: &[f64]) -> [f64; TOGETHER] {
    let rows: [&[T]; TOGETHER] = from_fn(|index| &rows[index * right.len()..][..right.len()]);
    let (right, right_rest) = right.as_chunks::<LANES>();
    let chunks: [&[[T; LANES]]; TOGETHER] = from_fn(|index| &rows[index].as_chunks().0[..right.len()]);
    let mut sums = [[0.0; LANES]; TOGETHER];
    for (index, right) in right.iter().enumerate() {
        for (sums, chunks) in sums.iter_mut().zip(chunks) {
            let left: [f64; LANES] = from_fn(|lane| chunks[index][lane].into());
            let factors = S::as_simd_f64s(&left).0.iter().zip(S::as_simd_f64s(right).0);
            for (sum, (&left, &right)) in S::as_mut_simd_f64s(sums).0.iter_mut().zip(factors) {
                *sum = simd.add_f64s(*sum, simd.mul_f64s(left, right));
            }
        }
    }
    from_fn(|index| total(sums[index], &rows[index][LANES * right.len()..], right_rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_of_simd_gives_the_bits_of_the_plain_dot_product() {
        const ROWS: usize = 2 * TOGETHER + 3;
        for length in [1, 7, 8, 9, 64, 203] {
            let rows: &[f32] = &Vec::from_iter((0..ROWS * length).map(|index| (index as f32).sin()));
            let right: &[f64] = &Vec::from_iter((0..length).map(|index| (index as f64).cos() * 1e3));
            let [mut widest, mut scalar] = [[0.0; ROWS]; 2];
            dots(rows, right, &mut widest);
            pulp::Arch::Scalar.dispatch(DotsJob { rows, right, sums: &mut scalar });
            let plain: Vec<f64> = rows.chunks(length).map(|row| dot(row, right)).collect();
            assert!(plain == widest && plain == scalar, "{length}");
        }
    }
}
