//! The weights that read a recurrent layer's state, and the constants of its gates.

use anyhow::{Result, ensure};
use policy_runtime::internal::{DenseRow, MAX_LEFT_SHIFT, Operation, Recurrence, SEGMENTS, TABLE_END, Width};
use rayon::prelude::*;

use super::{Activations, Consumer, Quantizer, dense, largest};
use crate::graph::Recurrent;

/// The scale of the hidden state's outputs, which lie within ±1.
const OUTPUT_SCALE: f64 = 1.0 / 32768.0;
/// The scale at which the gates add their sums, which is Q16.16.
const SUM_SCALE: f64 = 1.0 / 65536.0;

fn left_shift(scale: f64) -> u32 {
    ((scale / SUM_SCALE).ceil() as u32).min(1 << 31).next_power_of_two().ilog2()
}

/// Returns one scale for all channels: the finest that is at least each of these, and that a left shift turns into the
/// gates' own.
pub(super) fn power_of_two_scales(scales: Vec<f64>) -> Vec<f64> {
    vec![SUM_SCALE * f64::from(1u32 << left_shift(largest(scales.iter().copied()))); scales.len()]
}

pub(super) fn operation(
    layer: &Recurrent,
    width: Width,
    rows: Vec<DenseRow>,
    left_shifts: [u32; 2],
) -> Operation {
    let end = |index: usize| libm::tanh(f64::from(TABLE_END) * index as f64 / SEGMENTS as f64) / OUTPUT_SCALE;
    let table = (0..=SEGMENTS).map(|index| end(index).round() as u16).collect();
    Operation::Recurrent(Recurrence {
        cell: layer.cell,
        width,
        rows,
        left_shifts,
        table,
        positions: layer.positions,
    })
}

impl Quantizer<'_> {
    /// Quantizes a recurrent layer. Each sample steps from the hidden state that the float policy had there.
    pub(super) fn recur(
        &self,
        index: usize,
        recurrent: &Recurrent,
        width: Width,
        activations: &mut Activations,
    ) -> Result<Operation> {
        let input_scale = activations.scales[0];
        let rounded =
            |outputs: &[f64]| outputs.iter().map(|output| (output / OUTPUT_SCALE).round() as i16).collect();
        let simulate = |(sums, hidden_state): (&Vec<i16>, &Vec<f32>)| -> (Vec<Vec<i16>>, Vec<i16>) {
            let (sums, mut states) =
                (Vec::from_iter(sums.iter().map(|&sum| f64::from(sum) * input_scale)), Vec::new());
            let outputs = self
                .forward
                .recur(index, &sums, &mut hidden_state.clone(), |before, _| states.push(rounded(before)));
            (states, rounded(&outputs))
        };
        let (states, samples): (Vec<_>, _) =
            activations.samples.par_iter().zip(&self.hidden_states).map(simulate).unzip();
        let states = Activations { scales: vec![OUTPUT_SCALE; recurrent.units()], samples: states.concat() };

        let layer = &self.layers[index];
        let scales = self.output_scales(layer, dense::finest_scales(layer, &states.scales), Consumer::Gates);
        let left_shifts = [input_scale, scales[0]].map(left_shift);
        ensure!(
            left_shifts.iter().all(|&left_shift| left_shift <= MAX_LEFT_SHIFT),
            "its gates' sums are too large for 16 bits"
        );
        let rows = self.round(layer, width, &states, &scales)?.remove(0);
        *activations = Activations { scales: states.scales, samples };
        Ok(operation(recurrent, width, rows, left_shifts))
    }
}
