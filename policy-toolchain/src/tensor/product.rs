//! Multiplies patches by a matrix. Each sum is added up in one order, whatever SIMD the machine has.

use pulp::{Simd, WithSimd};

use super::{Matrix, Patches, dots};

const LANES: usize = 16;
/// This many patches share each load of a weight.
const TOGETHER: usize = 6;

pub(crate) struct Product {
    patches: Patches,
    outputs: usize,
    weights: Weights,
}

enum Weights {
    /// The weights row by row, for sums in doubles.
    Rows(Vec<f32>),
    /// The weights column by column, for sums in floats over one patch.
    Columns(Vec<f32>),
    /// The weights of every `LANES` rows, column by column, for sums in floats over many patches.
    Tiles(Vec<[f32; LANES]>),
}

impl Product {
    /// Lays a matrix out for multiplying. With `is_large`, sums are in floats and not in doubles, for speed.
    pub(crate) fn new(Matrix { patches, weights }: Matrix, is_large: bool) -> Self {
        let size = patches.size();
        let outputs = weights.len() / patches.size();
        if !is_large && patches.count() == 1 {
            return Self { patches, outputs, weights: Weights::Rows(weights) };
        }
        if patches.count() == 1 {
            let columns =
                (0..size).flat_map(|column| weights[column..].iter().step_by(size)).copied().collect();
            return Self { patches, outputs, weights: Weights::Columns(columns) };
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
            Weights::Rows(weights) => dots(weights, input, sums),
            Weights::Columns(columns) => {
                let mut patch = vec![0.0; self.patches.size()];
                let mut totals = vec![0.0f32; self.outputs];
                self.patches.gather(input, 0, 0.0, &mut patch);
                pulp::Arch::new().dispatch(ColumnsJob { columns, patch: &patch, totals: &mut totals });
                let own = &mut sums[self.patches.target(0) * self.outputs..];
                own.iter_mut().zip(totals).for_each(|(sum, total)| *sum = total.into());
            }
            Weights::Tiles(tiles) => {
                let input = input.iter().map(|&value| value as f32).collect();
                pulp::Arch::new().dispatch(TilesJob { product: self, tiles, input, sums });
            }
        }
    }
}

/// Adds each column, times its value in the patch, to the totals.
struct ColumnsJob<'a> {
    columns: &'a [f32],
    patch: &'a [f64],
    totals: &'a mut [f32],
}

impl WithSimd for ColumnsJob<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { columns, patch, totals } = self;
        // Half of a ReLU's outputs are zero, so their columns are skipped. A branch on each would often be mispredicted.
        let mut nonzero = vec![0; patch.len()];
        let mut count = 0;
        for (index, &value) in patch.iter().enumerate() {
            nonzero[count] = index;
            count += usize::from(value != 0.0);
        }
        let rows = totals.len();
        let column = |index: usize| &columns[index * rows..][..rows];
        // Four columns share each load and store of a total.
        let (groups, rest) = nonzero[..count].as_chunks::<4>();
        for &[a, b, c, d] in groups {
            let values = [patch[a] as f32, patch[b] as f32, patch[c] as f32, patch[d] as f32];
            let weights = column(a).iter().zip(column(b)).zip(column(c)).zip(column(d));
            for (total, (((w0, w1), w2), w3)) in totals.iter_mut().zip(weights) {
                *total = *total + values[0] * w0 + values[1] * w1 + values[2] * w2 + values[3] * w3;
            }
        }
        for &index in rest {
            let value = patch[index] as f32;
            totals.iter_mut().zip(column(index)).for_each(|(total, weight)| *total += value * weight);
        }
    }
}

struct TilesJob<'a> {
    product: &'a Product,
    tiles: &'a [[f32; LANES]],
    input: Vec<f32>,
    sums: &'a mut [f64],
}

impl WithSimd for TilesJob<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let count = self.product.patches.count();
        let grouped = count - count % TOGETHER;
        self.multiply::<S, TOGETHER>(simd, 0..grouped);
        self.multiply::<S, 1>(simd, grouped..count);
    }
}

impl TilesJob<'_> {
    #[inline(always)]
    fn multiply<S: Simd, const N: usize>(&mut self, simd: S, positions: std::ops::Range<usize>) {
        let &Product { patches, outputs, .. } = self.product;
        let mut gathered = vec![0.0; N * patches.size()];
        for first in positions.step_by(N) {
            for (position, patch) in (first..).zip(gathered.chunks_mut(patches.size())) {
                patches.gather(&self.input, position, 0.0, patch);
            }
            let starts: [usize; N] = std::array::from_fn(|index| patches.target(first + index) * outputs);
            for (row, tile) in (0..).step_by(LANES).zip(self.tiles.chunks_exact(patches.size())) {
                for (start, totals) in starts.iter().zip(&totals::<S, N>(simd, tile, &gathered)) {
                    let own = &mut self.sums[start + row..start + outputs];
                    own.iter_mut().zip(totals).for_each(|(sum, &total)| *sum = total.into());
                }
            }
        }
    }
}

/// Multiplies `N` patches by one tile. It avoids fused multiply-adds, which would round differently from a machine
/// without them.
#[inline(always)]
fn totals<S: Simd, const N: usize>(simd: S, tile: &[[f32; LANES]], patches: &[f32]) -> [[f32; LANES]; N] {
    let patches: [&[f32]; N] = std::array::from_fn(|index| &patches[index * tile.len()..][..tile.len()]);
    let mut totals = [[0.0; LANES]; N];
    for (column, weights) in tile.iter().enumerate() {
        for (totals, patch) in totals.iter_mut().zip(patches) {
            let value = simd.splat_f32s(patch[column]);
            for (total, &weight) in S::as_mut_simd_f32s(totals).0.iter_mut().zip(S::as_simd_f32s(weights).0) {
                *total = simd.add_f32s(*total, simd.mul_f32s(value, weight));
            }
        }
    }
    totals
}
