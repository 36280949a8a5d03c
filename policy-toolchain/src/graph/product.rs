//! Multiplies patches by a matrix. Each sum is added up in one order, whatever SIMD the machine has.

use super::{Matrix, Patches};

const LANES: usize = 16;
/// Patches that share each load of a weight.
const TOGETHER: usize = 4;

pub(crate) struct Product {
    patches: Patches,
    outputs: usize,
    weights: Weights,
}

enum Weights {
    /// For sums in doubles.
    Rows(Vec<f32>),
    /// For sums in floats: for every `LANES` rows, their weights column by column.
    Tiles(Vec<[f32; LANES]>),
}

impl Product {
    /// `is_large` trades doubles for speed.
    pub(crate) fn new(Matrix { patches, weights }: Matrix, is_large: bool) -> Self {
        let (size, outputs) = (patches.size(), weights.len() / patches.size());
        if !is_large && patches.count() == 1 {
            return Self { patches, outputs, weights: Weights::Rows(weights) };
        }
        let mut tiles = vec![[0.0; LANES]; outputs.div_ceil(LANES) * size];
        for (index, row) in weights.chunks(size).enumerate() {
            for (column, &weight) in tiles[index / LANES * size..].iter_mut().zip(row) {
                column[index % LANES] = weight;
            }
        }
        Self { patches, outputs, weights: Weights::Tiles(tiles) }
    }

    /// Writes the pixels of `sums` that are this matrix's.
    pub(crate) fn apply(&self, input: &[f64], sums: &mut [f64]) {
        match &self.weights {
            Weights::Rows(weights) => {
                sums.iter_mut()
                    .zip(weights.chunks(input.len()))
                    .for_each(|(sum, row)| *sum = dot(row, input));
            }
            Weights::Tiles(tiles) => pulp::Arch::new().dispatch(
                #[inline(always)]
                || {
                    let input: Vec<f32> = input.iter().map(|&value| value as f32).collect();
                    let grouped = self.patches.count() / TOGETHER * TOGETHER;
                    self.multiply::<TOGETHER>(tiles, &input, 0..grouped, sums);
                    self.multiply::<1>(tiles, &input, grouped..self.patches.count(), sums);
                },
            ),
        }
    }

    #[inline(always)]
    fn multiply<const N: usize>(
        &self,
        tiles: &[[f32; LANES]],
        input: &[f32],
        positions: std::ops::Range<usize>,
        sums: &mut [f64],
    ) {
        let size = self.patches.size();
        let mut patches = [(); N].map(|()| vec![0.0; size]);
        for first in positions.step_by(N) {
            for (position, patch) in (first..).zip(&mut patches) {
                self.patches.gather(input, position, 0.0, patch);
            }
            let starts: [usize; N] =
                std::array::from_fn(|index| self.patches.target(first + index) * self.outputs);
            for (row, tile) in (0..).step_by(LANES).zip(tiles.chunks_exact(size)) {
                for (start, totals) in starts.iter().zip(totals(tile, &patches)) {
                    let own = &mut sums[start + row..start + self.outputs];
                    own.iter_mut().zip(totals).for_each(|(sum, total)| *sum = total.into());
                }
            }
        }
    }
}

#[inline(always)]
fn totals<const N: usize>(tile: &[[f32; LANES]], patches: &[Vec<f32>; N]) -> [[f32; LANES]; N] {
    let mut totals = [[0.0; LANES]; N];
    for (column, weights) in tile.iter().enumerate() {
        for (totals, patch) in totals.iter_mut().zip(patches) {
            let value = patch[column];
            for lane in 0..LANES {
                totals[lane] += value * weights[lane];
            }
        }
    }
    totals
}

/// Eight running sums let the compiler use SIMD.
pub(crate) fn dot<T: Copy + Into<f64>>(left: &[T], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + left[lane].into() * right[lane]);
    }
    sums.into_iter().chain(left_rest.iter().zip(right_rest).map(|(&a, b)| a.into() * b)).sum()
}
