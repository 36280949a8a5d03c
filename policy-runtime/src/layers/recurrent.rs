//! The gates of a GRU and of an LSTM, which update a state in place.
//!
//! Two dense layers have made each gate's sums: one from the input, and one from the state. The parameters say where
//! the second are, and the left shifts that turn each into Q16.16. A table of tanh follows them.

#![cfg_attr(not(feature = "recurrent"), allow(dead_code))]

use core::ops::Range;

use super::{Frame, Kind, Sizes, are_apart, name};
use crate::fixed::{Number, Quad, saturate, values_mut};
use crate::format::{Layer, span};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// Two sums that are shifted left by this many bits still add up within 32 bits.
pub const MAX_LEFT_SHIFT: u32 = 14;
/// The table has this many equal segments from zero.
pub const SEGMENTS: usize = 256;
/// Where they end. Beyond it, tanh is within 2^-22 of one.
pub const TABLE_END: u32 = 8;
const SEGMENT_BITS: u32 = ((TABLE_END << 16) / SEGMENTS as u32).ilog2();
/// Of a gate, and of the state's output.
const ONE: i32 = 1 << 15;
/// An LSTM's cell stops at ±8,192, where adding to it cannot overflow.
const LARGEST_CELL: i32 = 1 << 29;

/// A kind of recurrent layer. The gates are in PyTorch's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Reset, update and candidate.
    Gru,
    /// Input, forget, candidate and output.
    Lstm,
}

impl Cell {
    /// How many sums each unit has.
    pub const fn gates(self) -> usize {
        match self {
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// How many numbers each unit remembers.
    pub const fn memories(self) -> usize {
        match self {
            Self::Gru => 1,
            Self::Lstm => 2,
        }
    }

    /// The scratch that a state takes: its outputs, and then any cells in 32 bits each.
    pub(crate) const fn state_length(self, units: usize) -> usize {
        units.next_multiple_of(4) * (2 * self.memories() - 1)
    }
}

/// Returns the least left shift at which an input's sum that was clamped to 16 bits still opens or shuts its gate fully,
/// whatever is added by the state's sums, which have this left shift.
pub fn decisive_shift(state_shift: u32) -> u32 {
    // A sigmoid is flat from twice the end of tanh's table.
    const FLAT_SHIFT: u32 = ((2 * TABLE_END) << 16).ilog2() - 15;
    state_shift.max(FLAT_SHIFT) + 1
}

/// Returns whether a layer with these checked parameters treats a clamped sum of its input as it would any larger one.
pub(crate) fn levels_off(parameters: &[u32]) -> bool {
    matches!(*parameters, [_, input_shift, state_shift, ..] if input_shift >= decisive_shift(state_shift))
}

/// Of the input's sums, the state's sums, and the state.
pub(crate) fn spans(cell: Cell, layer: &Layer, parameters: &[u32]) -> Option<[Range<usize>; 3]> {
    let state = span(layer.target, cell.state_length(layer.outputs as usize) as u32);
    Some([layer.reads(), span(*parameters.first()?, layer.inputs), state])
}

fn check(cell: Cell, layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
    let Some(([_, left_shifts @ ..], table)) = parameters.split_first_chunk::<3>() else { return false };
    let table: &[u16] = bytemuck::must_cast_slice(table);
    layer.outputs as usize <= sizes.scratch
        && layer.inputs as usize == cell.gates() * layer.outputs as usize
        && spans(cell, layer, parameters).is_some_and(|spans| are_apart(&spans, sizes.scratch))
        && (layer.target % 4, layer.option) == (0, 0)
        && left_shifts.iter().all(|&left_shift| left_shift <= MAX_LEFT_SHIFT)
        && table.len() == SEGMENTS + 2
        && table.iter().all(|&end| i32::from(end) <= ONE)
}

/// How sums become gates.
#[derive(Clone, Copy)]
struct Gates<'a> {
    /// For the input's sums, and the state's.
    left_shifts: [u32; 2],
    table: &'a [u16; SEGMENTS + 1],
}

/// One gate's sums of the input, and of the state. Each has one for every unit.
type Sums<'a> = [&'a [i16]; 2];

/// Returns whether an LSTM's cell was clamped.
#[inline(never)]
fn step(cell: Cell, layer: &Layer, parameters: &[u32], scratch: &mut [Quad]) -> Option<bool> {
    let [given, recalled, state] =
        values_mut(scratch).get_disjoint_mut(spans(cell, layer, parameters)?).ok()?;
    let (&[_, first, second], table) = parameters.split_first_chunk()?;
    let table = bytemuck::must_cast_slice::<_, u16>(table).first_chunk()?;
    let (gates, units) = (Gates { left_shifts: [first % 32, second % 32], table }, layer.outputs as usize);
    let run = if cell == Cell::Gru { gru } else { lstm };
    run(gates, [given, recalled], units, state)
}

/// Takes the next gate's sums off the front.
#[inline(always)]
fn next_gate<'a>([given, recalled]: &mut Sums<'a>, units: usize) -> Option<Sums<'a>> {
    Some([given.split_off(..units)?, recalled.split_off(..units)?])
}

impl Gates<'_> {
    /// In Q16.16.
    #[inline(always)]
    fn terms(self, sums: Sums, unit: usize) -> Option<[i32; 2]> {
        let term = |side: usize| Some(i32::from(*sums[side].get(unit)?).wrapping_shl(self.left_shifts[side]));
        Some([term(0)?, term(1)?])
    }

    #[inline(always)]
    fn sigmoid(self, sums: Sums, unit: usize) -> Option<i32> {
        let [given, recalled] = self.terms(sums, unit)?;
        Some((ONE + 1 + self.tanh((given + recalled) >> 1)) >> 1)
    }

    /// From Q16.16 to a count of 2^-15.
    #[inline(always)]
    fn tanh(self, value: i32) -> i32 {
        let size = value.unsigned_abs().min((TABLE_END << 16) - 1) as usize;
        let (index, along) = (size >> SEGMENT_BITS, size as i32 & ((1 << SEGMENT_BITS) - 1));
        let (start, end) = (i32::from(self.table[index]), i32::from(self.table[index + 1]));
        let result = start + (((end - start) * along + (1 << (SEGMENT_BITS - 1))) >> SEGMENT_BITS);
        // This gives the result the value's sign with no branch.
        let sign = value >> 31;
        (result ^ sign) - sign
    }
}

/// Rounds to nearest.
#[inline(always)]
fn times(value: i32, gate: i32) -> i32 {
    if cfg!(dsp) {
        ((i64::from(value) * i64::from(gate) + i64::from(ONE / 2)) >> 15) as i32
    } else {
        // In two halves, as a long multiply is slow or missing on the other small cores.
        (value >> 15) * gate + (((value & (ONE - 1)) * gate + ONE / 2) >> 15)
    }
}

pub(crate) struct Gru;

impl Kind for Gru {
    const NAME: [u32; 2] = name("gru");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        check(Cell::Gru, layer, parameters, sizes)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        step(Cell::Gru, layer, parameters, frame.scratch).map(drop)
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        graph.recur(Cell::Gru, layer, parameters)
    }
}

#[inline(never)]
fn gru(gates: Gates, mut sums: Sums, units: usize, state: &mut [i16]) -> Option<bool> {
    let mut next = || next_gate(&mut sums, units);
    let (resets, updates, candidates) = (next()?, next()?, next()?);
    for (unit, output) in state.get_mut(..units)?.iter_mut().enumerate() {
        let reset = gates.sigmoid(resets, unit)?;
        let [given, recalled] = gates.terms(candidates, unit)?;
        let candidate = gates.tanh(given + times(recalled, reset));
        *output = saturate(candidate + times(i32::from(*output) - candidate, gates.sigmoid(updates, unit)?));
    }
    Some(false)
}

pub(crate) struct Lstm;

impl Kind for Lstm {
    const NAME: [u32; 2] = name("lstm");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        check(Cell::Lstm, layer, parameters, sizes)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = step(Cell::Lstm, layer, parameters, frame.scratch)?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        graph.recur(Cell::Lstm, layer, parameters)
    }
}

#[inline(never)]
fn lstm(gates: Gates, mut sums: Sums, units: usize, state: &mut [i16]) -> Option<bool> {
    let mut next = || next_gate(&mut sums, units);
    let (input_gates, forget_gates, candidates, output_gates) = (next()?, next()?, next()?, next()?);
    let (outputs, cells) = state.split_at_mut_checked(units.next_multiple_of(4))?;
    let cells: &mut [i32] = bytemuck::try_cast_slice_mut(cells).ok()?;
    let mut is_clamped = false;
    for (unit, (output, cell)) in
        outputs.get_mut(..units)?.iter_mut().zip(cells.get_mut(..units)?).enumerate()
    {
        let [given, recalled] = gates.terms(candidates, unit)?;
        let added = times(2 * gates.tanh(given + recalled), gates.sigmoid(input_gates, unit)?);
        if !(-LARGEST_CELL..=LARGEST_CELL).contains(cell) {
            core::hint::cold_path();
            *cell = (*cell).clamp(-LARGEST_CELL, LARGEST_CELL);
            is_clamped = true;
        }
        *cell = times(*cell, gates.sigmoid(forget_gates, unit)?) + added;
        *output = saturate(times(gates.tanh(*cell), gates.sigmoid(output_gates, unit)?));
    }
    Some(is_clamped)
}

/// Where each state is.
#[cfg(feature = "tract")]
pub(crate) fn states(layers: &[Layer], parameters: &[u32]) -> Vec<Range<usize>> {
    let state = |layer: &Layer| {
        let kinds = [(Gru::NAME, Cell::Gru), (Lstm::NAME, Cell::Lstm)];
        let (_, cell) = kinds.into_iter().find(|(name, _)| *name == layer.kind)?;
        spans(cell, layer, layer.parameters(parameters)?).map(|[_, _, state]| state)
    };
    let mut states: Vec<_> = layers.iter().filter_map(state).collect();
    states.dedup();
    states
}

/// The gates use tract's own sigmoid and tanh. An LSTM's cells are real numbers, in the first half of their room.
#[cfg(feature = "tract")]
impl Graph {
    fn recur(&mut self, cell: Cell, layer: &Layer, parameters: &[u32]) -> TractResult<()> {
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
            let before = self.scaled(state.start, units, (ONE as f32).recip())?;
            let change = self.wire(math::sub(), &[before, candidate])?;
            let kept = self.wire(math::mul(), &[update, change])?;
            self.wire(math::add(), &[candidate, kept])?
        } else {
            let [input, forget, output] = [self.gate(terms[0])?, self.gate(terms[1])?, self.gate(terms[3])?];
            let start = state.start + units.next_multiple_of(4);
            let (before, candidate) = (self.read(start..start + units)?, self.candidate(terms[2])?);
            let parts =
                [self.wire(math::mul(), &[forget, before])?, self.wire(math::mul(), &[input, candidate])?];
            let cells = self.wire(math::add(), &parts)?;
            self.write(start..start + units, cells);
            let squashed = self.wire(math::tanh(), &[cells])?;
            self.wire(math::mul(), &[output, squashed])?
        };
        let output = self.with(math::mul(), output, &[ONE as f32])?;
        self.write(layer.writes(), output);
        Ok(())
    }

    fn scaled(&mut self, start: usize, count: usize, factor: f32) -> TractResult<OutletId> {
        let wire = self.read(start..start + count)?;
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
