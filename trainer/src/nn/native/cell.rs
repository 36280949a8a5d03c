//! The forward and backward passes of one GRU or LSTM step, for one sample.
//!
//! On entry to a forward step, `gates` holds the input's part of the pre-activations, and `hidden_sums` the
//! hidden state's part. The step overwrites `gates` with the gates' values. `previous` is a GRU's previous
//! output, or an LSTM's previous cell state.

use pulp::{Simd, WithSimd};

use super::elementwise::kernels;
use crate::nn::math::tanh;

#[inline(always)]
fn sigmoid(value: f32) -> f32 {
    0.5 + 0.5 * tanh(0.5 * value)
}

#[inline(always)]
fn split<const N: usize>(values: &[f32], units: usize) -> [&[f32]; N] {
    std::array::from_fn(|gate| &values[gate * units..][..units])
}

#[inline(always)]
fn split_mut<const N: usize>(values: &mut [f32], units: usize) -> [&mut [f32]; N] {
    let mut gates = values.chunks_exact_mut(units);
    std::array::from_fn(|_| gates.next().expect("each gate has its sums"))
}

kernels! {
    Gru(gates: &'a mut [f32], hidden_sums: &'a [f32], previous: &'a [f32], outputs: &'a mut [f32]) -> () {
        let units = outputs.len();
        for (gate, hidden_sums) in gates[..2 * units].iter_mut().zip(hidden_sums) {
            *gate = sigmoid(*gate + hidden_sums);
        }
        let [reset, update, candidate] = split_mut(gates, units);
        let [.., hidden_sums] = split::<3>(hidden_sums, units);
        for ((candidate, reset), hidden_sums) in candidate.iter_mut().zip(reset).zip(hidden_sums) {
            *candidate = tanh(*candidate + *reset * hidden_sums);
        }
        for (((output, before), candidate), update) in outputs.iter_mut().zip(previous).zip(candidate).zip(update) {
            *output = *candidate + *update * (before - *candidate);
        }
    }

    /// Takes `grads`, the gradient at the outputs, back through a GRU step. `results` receives the gradients at
    /// the input's sums, at `hidden_sums` and at `previous`.
    GruBackward(gates: &'a [f32], hidden_sums: &'a [f32], previous: &'a [f32], grads: &'a [f32], results: [&'a mut [f32]; 3]) -> () {
        let units = grads.len();
        let [grad_input_sums, grad_hidden_sums, grad_previous] = results;
        let [reset, update, candidate] = split(gates, units);
        let [.., hidden_sums] = split::<3>(hidden_sums, units);
        let [grad_reset, grad_update, grad_candidate] = split_mut(grad_input_sums, units);
        let previous = &previous[..units];
        let grad_previous = &mut grad_previous[..units];
        for unit in 0..units {
            grad_previous[unit] = grads[unit] * update[unit];
            let renewed = grads[unit] - grad_previous[unit];
            grad_candidate[unit] = renewed * (1.0 - candidate[unit] * candidate[unit]);
            grad_update[unit] = renewed * update[unit] * (previous[unit] - candidate[unit]);
            grad_reset[unit] = grad_candidate[unit] * hidden_sums[unit] * reset[unit] * (1.0 - reset[unit]);
        }
        grad_hidden_sums[..3 * units].copy_from_slice(&grad_input_sums[..3 * units]);
        for (grad, reset) in grad_hidden_sums[2 * units..].iter_mut().zip(reset) {
            *grad *= reset;
        }
    }

    /// Takes one LSTM step. `results` receives the outputs and the new cell state.
    Lstm(gates: &'a mut [f32], hidden_sums: &'a [f32], previous: &'a [f32], results: [&'a mut [f32]; 2]) -> () {
        let [outputs, cells] = results;
        let units = outputs.len();
        for (index, (gate, hidden_sums)) in split_mut::<4>(gates, units).into_iter().zip(split::<4>(hidden_sums, units)).enumerate() {
            for (gate, hidden_sums) in gate.iter_mut().zip(hidden_sums) {
                *gate = if index == 2 { tanh(*gate + hidden_sums) } else { sigmoid(*gate + hidden_sums) };
            }
        }
        let [input, forget, candidate, output] = split(gates, units);
        let previous = &previous[..units];
        let cells = &mut cells[..units];
        for unit in 0..units {
            cells[unit] = forget[unit] * previous[unit] + input[unit] * candidate[unit];
            outputs[unit] = output[unit] * tanh(cells[unit]);
        }
    }

    /// Takes `grads`, the gradient at the outputs, back through an LSTM step. `cells` holds the cell state before
    /// and after it. The first of `results` receives the gradient at the pre-activations. The second holds the
    /// gradient at the new cell state, and is overwritten with that at the previous one.
    LstmBackward(gates: &'a [f32], cells: [&'a [f32]; 2], grads: &'a [f32], results: [&'a mut [f32]; 2]) -> () {
        let units = grads.len();
        let [grad_sums, grad_cells] = results;
        let [input, forget, candidate, output] = split(gates, units);
        let [before, after] = cells.map(|cells| &cells[..units]);
        let [grad_input, grad_forget, grad_candidate, grad_output] = split_mut(grad_sums, units);
        let grad_cells = &mut grad_cells[..units];
        for unit in 0..units {
            let squashed = tanh(after[unit]);
            let grad_cell = grad_cells[unit] + grads[unit] * output[unit] * (1.0 - squashed * squashed);
            grad_input[unit] = grad_cell * candidate[unit] * input[unit] * (1.0 - input[unit]);
            grad_forget[unit] = grad_cell * before[unit] * forget[unit] * (1.0 - forget[unit]);
            grad_candidate[unit] = grad_cell * input[unit] * (1.0 - candidate[unit] * candidate[unit]);
            grad_output[unit] = grads[unit] * squashed * output[unit] * (1.0 - output[unit]);
            grad_cells[unit] = grad_cell * forget[unit];
        }
    }
}
