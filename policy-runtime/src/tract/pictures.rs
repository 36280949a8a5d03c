//! The layers that work on pictures. Each gathers its windows by their indices.

use alloc::vec;
use alloc::vec::Vec;

use tract_core::internal::*;
use tract_core::ops::array::{Gather, TypedConcat};
use tract_core::ops::einsum::EinSum;
use tract_core::ops::math;
use tract_core::ops::nn::{Reduce, Reducer};

use super::graph::Graph;
use crate::fixed::Scale;
use crate::format::Layer;
use crate::geometry::{ConvGeometry, Run};
use crate::layers::Kind;
use crate::layers::dense::Row;
use crate::layers::pictures::add::FACTOR_BITS;
use crate::layers::pictures::convolution::Filters;
use crate::layers::pictures::modulate::SHIFT_BITS;
use crate::layers::pictures::pool;
use crate::parameters::Width;

impl Graph {
    pub(super) fn convolution(
        &mut self,
        width: Width,
        is_transposed: bool,
        layer: &Layer,
        parameters: &[u32],
    ) -> TractResult<OutletId> {
        let filters = Filters::new(layer, parameters, width, is_transposed).context("filters")?;
        let (geometry, mut passes) = (filters.geometry, Vec::new());
        let note = |runs, blocks, block_words| {
            passes.push((runs, Row::all(width, blocks, block_words).take(filters.count)));
            Some(())
        };
        filters.passes(note).context("blocks")?;

        // `order` says where among the passes' pixels each of the output's is.
        let (mut parts, mut order, mut next) = (Vec::new(), vec![0i64; geometry.positions() as usize], 0..);
        for ([rows, columns], own) in passes {
            let windows = self.windows(layer, geometry, [rows, columns], 0.0)?;
            let (count, patch) =
                (rows.count * columns.count, rows.taps * columns.taps * geometry.channels as usize);
            let patches = self.reshape(windows, &[count, patch])?;
            let (weights, biases) = self.matrix(width, own, patch)?;
            let products =
                self.wire(EinSum::new("pk,mk->pm".parse()?, f32::datum_type()), &[patches, weights])?;
            let biases = self.constant(Tensor::from_shape(&[1, biases.len()], &biases)?)?;
            parts.push(self.wire(math::add(), &[products, biases])?);
            for (position, index) in (0..count).zip(&mut next) {
                let line = rows.target(position / columns.count) * usize::from(geometry.columns.output);
                order[line + columns.target(position % columns.count)] = index;
            }
        }
        let [pixels, order] = [self.wire(TypedConcat::new(0), &parts)?, self.constant(tensor1(&order))?];
        let picture = self.wire(Gather::new(0), &[pixels, order])?;
        let sums = self.reshape(picture, &[layer.outputs as usize])?;
        self.clamp(layer, sums)
    }

    pub(super) fn pool(&mut self, layer: &Layer, parameters: &[u32]) -> TractResult<OutletId> {
        let (geometry, _) = ConvGeometry::split(parameters).context("sweep")?;
        let runs @ [rows, columns] = [geometry.rows.run(), geometry.columns.run()];
        let (outside, reducer, divisor) = match layer.kind {
            pool::MaxPool::NAME => (i16::MIN.into(), Reducer::Max, 1),
            _ => (0.0, Reducer::Sum, rows.taps * columns.taps),
        };
        let windows = self.windows(layer, geometry, runs, outside)?;
        let reduced = self.wire(Reduce::new(tvec![1], reducer), &[windows])?;
        let flat = self.reshape(reduced, &[layer.outputs as usize])?;
        self.with(math::div(), flat, &[divisor as f32])
    }

    pub(super) fn residual(&mut self, layer: &Layer, factors: &[[i16; 2]]) -> TractResult<OutletId> {
        let mut terms = Vec::new();
        for (side, span) in [layer.writes(), layer.reads()].into_iter().enumerate() {
            let (wire, count) = self.read(span)?;
            let real = factors.iter().map(|pair| f32::from(pair[side]) / (1 << FACTOR_BITS) as f32);
            terms.push(self.with(math::mul(), wire, &real.cycle().take(count).collect::<Vec<_>>())?);
        }
        let sums = self.wire(math::add(), &terms)?;
        self.clamp(layer, sums)
    }

    pub(super) fn modulated(&mut self, layer: &Layer, scales: &[[Scale; 2]]) -> TractResult<OutletId> {
        let ((picture, count), mut controls) = (self.read(layer.writes())?, Vec::new());
        for (side, left_shift) in [0, SHIFT_BITS].into_iter().enumerate() {
            let start = layer.reads().start + side * scales.len();
            let (wire, channels) = self.read(start..start + scales.len())?;
            let factors = scales.iter().map(|pair| (pair[side].factor() * f64::from(1 << left_shift)) as f32);
            let scaled = self.with(math::mul(), wire, &factors.collect::<Vec<_>>())?;
            controls.push(self.join(&vec![scaled; count / channels])?);
        }
        let products = self.wire(math::mul(), &[picture, controls[0]])?;
        let sums = self.wire(math::add(), &[products, controls[1]])?;
        self.clamp(layer, sums)
    }

    /// By window, tap and channel. A pixel of `outside` follows the picture, for the taps that miss it.
    fn windows(
        &mut self,
        layer: &Layer,
        geometry: &ConvGeometry,
        [rows, columns]: [Run; 2],
        outside: f32,
    ) -> TractResult<OutletId> {
        let (channels, pixels) = (geometry.channels as usize, rows.input * columns.input);
        let [picture, beyond] =
            [self.read(layer.reads())?.0, self.constant(tensor1(&vec![outside; channels]))?];
        let extended = self.wire(TypedConcat::new(0), &[picture, beyond])?;
        let extended = self.reshape(extended, &[pixels + 1, channels])?;
        let place = |run: Run, position: usize, tap: usize| {
            (position * run.stride + tap).checked_add_signed(run.origin).filter(|&index| index < run.input)
        };
        let shape @ [count, taps] = [rows.count * columns.count, rows.taps * columns.taps];
        let pixel = |index: usize| {
            let (window, tap) = (index / taps, index % taps);
            let row = place(rows, window / columns.count, tap / columns.taps);
            let column = place(columns, window % columns.count, tap % columns.taps);
            row.zip(column).map_or(pixels, |(row, column)| row * columns.input + column) as i64
        };
        let indices =
            self.constant(Tensor::from_shape(&shape, &(0..count * taps).map(pixel).collect::<Vec<_>>())?)?;
        self.wire(Gather::new(0), &[extended, indices])
    }
}
