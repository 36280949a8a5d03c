//! The weights that read a recurrent layer's state, and the constants of its gates.

use anyhow::{Result, ensure};
use policy_runtime::internal::{DenseRow, MAX_LEFT_SHIFT, Operation, Recurrence, SEGMENTS, TABLE_END, Width};
use rayon::prelude::*;

use super::{Activations, Quantizer, Reader, dense, largest};
use crate::graph::Recurrent;

/// Of the state's outputs, which lie within ±1.
const OUTPUT_STEP: f64 = 1.0 / 32768.0;
/// Of the sums, as the gates add them.
const SUM_STEP: f64 = 1.0 / 65536.0;

fn left_shift(step: f64) -> u32 {
    ((step / SUM_STEP).ceil() as u32).min(1 << 31).next_power_of_two().ilog2()
}

/// The finest step that is at least all of these, and that a shift takes to the gates' own.
pub(super) fn power_of_two_steps(steps: Vec<f64>) -> Vec<f64> {
    vec![SUM_STEP * f64::from(1u32 << left_shift(largest(steps.iter().copied()))); steps.len()]
}

pub(super) fn operation(
    layer: &Recurrent,
    width: Width,
    rows: Vec<DenseRow>,
    left_shifts: [u32; 2],
) -> Operation {
    let end = |index: usize| libm::tanh(f64::from(TABLE_END) * index as f64 / SEGMENTS as f64) / OUTPUT_STEP;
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
    /// Each sample steps from the state that the float policy had there.
    pub(super) fn recur(
        &self,
        index: usize,
        recurrent: &Recurrent,
        width: Width,
        activations: &mut Activations,
    ) -> Result<Operation> {
        let given_step = activations.steps[0];
        let rounded =
            |outputs: &[f64]| outputs.iter().map(|output| (output / OUTPUT_STEP).round() as i16).collect();
        let simulate = |(sums, memory): (&Vec<i16>, &Vec<f32>)| -> (Vec<Vec<i16>>, Vec<i16>) {
            let (sums, mut states) =
                (Vec::from_iter(sums.iter().map(|&sum| f64::from(sum) * given_step)), Vec::new());
            let outputs = self
                .forward
                .recur(index, &sums, &mut memory.clone(), |before, _| states.push(rounded(before)));
            (states, rounded(&outputs))
        };
        let (states, samples): (Vec<_>, _) =
            activations.samples.par_iter().zip(&self.memories).map(simulate).unzip();
        let states = Activations { steps: vec![OUTPUT_STEP; recurrent.units()], samples: states.concat() };

        let layer = &self.layers[index];
        let steps = self.output_steps(layer, dense::finest_steps(layer, &states.steps), Reader::Gates);
        let left_shifts = [given_step, steps[0]].map(left_shift);
        ensure!(
            left_shifts.iter().all(|&left_shift| left_shift <= MAX_LEFT_SHIFT),
            "its gates' sums are too large for 16 bits"
        );
        let rows = self.round(layer, width, &states, &steps)?.remove(0);
        *activations = Activations { steps: states.steps, samples };
        Ok(operation(recurrent, width, rows, left_shifts))
    }
}
