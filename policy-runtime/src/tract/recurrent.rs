//! Recurrent cells, with tract's own sigmoid and tanh. An LSTM's cells are real numbers, in the first half of their room.

use alloc::vec::Vec;
use core::ops::Range;

use tract_core::internal::*;
use tract_core::ops::{math, nn};

use super::graph::Graph;
use crate::format::Layer;
use crate::layers::Kind;
use crate::layers::recurrent::{Cell, Gru, Lstm, spans};

const ONE: f32 = 32768.0;

/// Where each state is.
pub(super) fn states(layers: &[Layer], parameters: &[u32]) -> Vec<Range<usize>> {
    let state = |layer: &Layer| {
        let kinds = [(Gru::NAME, Cell::Gru), (Lstm::NAME, Cell::Lstm)];
        let (_, cell) = kinds.into_iter().find(|(name, _)| *name == layer.kind)?;
        spans(cell, layer, layer.parameters(parameters)?).map(|[_, _, state]| state)
    };
    let mut states: Vec<_> = layers.iter().filter_map(state).collect();
    states.dedup();
    states
}

impl Graph {
    pub(super) fn recur(&mut self, cell: Cell, layer: &Layer, parameters: &[u32]) -> TractResult<()> {
        let ([given, recalled, state], units) =
            (spans(cell, layer, parameters).context("spans")?, layer.outputs as usize);
        let mut terms = Vec::new();
        for offset in (0..cell.gates()).map(|gate| gate * units) {
            let [first, second] =
                [(&given, parameters[1]), (&recalled, parameters[2])].map(|(sums, left_shift)| {
                    self.scaled(sums.start + offset, units, (1 << left_shift) as f32 / 65536.0)
                });
            terms.push([first?, second?]);
        }
        let output = if cell == Cell::Gru {
            let [reset, update] = [self.gate(terms[0])?, self.gate(terms[1])?];
            let recalled = self.wire(math::mul(), &[reset, terms[2][1]])?;
            let candidate = self.candidate([terms[2][0], recalled])?;
            let before = self.scaled(state.start, units, ONE.recip())?;
            let change = self.wire(math::sub(), &[before, candidate])?;
            let kept = self.wire(math::mul(), &[update, change])?;
            self.wire(math::add(), &[candidate, kept])?
        } else {
            let [input, forget, output] = [self.gate(terms[0])?, self.gate(terms[1])?, self.gate(terms[3])?];
            let start = state.start + units.next_multiple_of(4);
            let (before, candidate) = (self.read(start..start + units)?.0, self.candidate(terms[2])?);
            let parts =
                [self.wire(math::mul(), &[forget, before])?, self.wire(math::mul(), &[input, candidate])?];
            let cells = self.wire(math::add(), &parts)?;
            self.written.push((start..start + units, cells));
            let squashed = self.wire(math::tanh(), &[cells])?;
            self.wire(math::mul(), &[output, squashed])?
        };
        let output = self.with(math::mul(), output, &[ONE])?;
        self.written.push((layer.writes(), output));
        Ok(())
    }

    fn scaled(&mut self, start: usize, count: usize, factor: f32) -> TractResult<OutletId> {
        let (wire, _) = self.read(start..start + count)?;
        self.with(math::mul(), wire, &[factor])
    }

    fn gate(&mut self, terms: [OutletId; 2]) -> TractResult<OutletId> {
        let sum = self.wire(math::add(), &terms)?;
        self.wire(nn::sigmoid(), &[sum])
    }

    fn candidate(&mut self, terms: [OutletId; 2]) -> TractResult<OutletId> {
        let sum = self.wire(math::add(), &terms)?;
        self.wire(math::tanh(), &[sum])
    }
}
