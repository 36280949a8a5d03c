//! Counts the values that had to be clamped, where that can change an action.

use crate::format::{Layer, records};
use crate::layers::{Kind, noise::Noise, output::Output};
use crate::parameters::ActionScaling;

/// What had to be clamped in one `act`.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub struct Saturations {
    /// The number of observed values that were out of range.
    pub inputs: u32,
    /// The number of layers in which a hidden value was.
    pub layers: u32,
}

/// The layers whose clamped values change nothing, as what reads them treats any larger value the same.
///
/// It has a bit for each of the last 32 layers, from the last. In an earlier one, every clamp counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Harmless(u32);

impl Harmless {
    /// Takes in the next layer, which has been checked, with its own parameters. A loader starts with the first.
    pub(crate) fn push(&mut self, layer: &Layer, own: &[u32], _before: &[Layer]) {
        let levels_off = match layer.kind {
            Output::NAME => records(own).unwrap_or_default().iter().all(ActionScaling::clips_both_ends),
            #[cfg(feature = "smooth-activations")]
            crate::layers::table::Table::NAME => crate::layers::table::is_level_at_both_ends(own),
            _ => false,
        };
        // Only in a graph can a layer read something else than what the one before it wrote.
        #[cfg(feature = "graph")]
        let levels_off =
            levels_off && _before.last().is_some_and(|before| before.writes().contains(&layer.reads().start));
        // Noise may lie between a layer and its reader. It clamps nothing itself, so its own bit marks it.
        let source = 2 << (self.0 & 1);
        self.0 = self.0 << 1 | u32::from(layer.kind == Noise::NAME) | if levels_off { source } else { 0 };
        #[cfg(feature = "recurrent")]
        self.mark_gate_sums(layer, own, _before);
    }

    /// Marks the layer that made a recurrent layer's sums of the input. That of the state's sums lies between the two.
    #[cfg(feature = "recurrent")]
    fn mark_gate_sums(&mut self, layer: &Layer, own: &[u32], before: &[Layer]) {
        use crate::layers::recurrent::{Gru, Lstm, levels_off};
        if matches!(layer.kind, Gru::NAME | Lstm::NAME) && levels_off(own) {
            let mut earlier = before.iter().rev().zip(1..u32::BITS);
            let writer = earlier.find(|(other, _)| other.writes().contains(&layer.reads().start));
            self.0 |= writer.map_or(0, |(_, distance)| 1 << distance);
        }
    }

    /// Whether it holds the layer that has this many others after it.
    #[inline(always)]
    pub(crate) fn holds(self, later: usize) -> bool {
        self.0.checked_shr(later as u32).unwrap_or(0) & 1 == 1
    }
}
