//! One sample's step through the gates of a GRU or an LSTM, and its way back.
//!
//! A step turns the input's sums into the gates' values, in place. What is `carried` is a GRU's outputs, and an LSTM's cells.

use pulp::{Simd, WithSimd};

use super::elementwise::{kernels, tanh};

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
    Gru(gates: &'a mut [f32], recalled: &'a [f32], carried: &'a [f32], outputs: &'a mut [f32]) -> () {
        let units = outputs.len();
        for (gate, recalled) in gates[..2 * units].iter_mut().zip(recalled) {
            *gate = sigmoid(*gate + recalled);
        }
        let ([reset, update, candidate], [.., recalled]) = (split_mut(gates, units), split::<3>(recalled, units));
        for ((candidate, reset), recalled) in candidate.iter_mut().zip(reset).zip(recalled) {
            *candidate = tanh(*candidate + *reset * recalled);
        }
        for (((output, before), candidate), update) in outputs.iter_mut().zip(carried).zip(candidate).zip(update) {
            *output = *candidate + *update * (before - *candidate);
        }
    }

    /// `grads` is the loss's at the outputs. It writes that at the input's sums, at the state's, and at what was carried.
    GruBackward(gates: &'a [f32], recalled: &'a [f32], carried: &'a [f32], grads: &'a [f32], results: [&'a mut [f32]; 3]) -> () {
        let (units, [at_given, at_recalled, at_carried]) = (grads.len(), results);
        let ([reset, update, candidate], [.., recalled]) = (split(gates, units), split::<3>(recalled, units));
        let ([at_reset, at_update, at_candidate], carried, at_carried) =
            (split_mut(at_given, units), &carried[..units], &mut at_carried[..units]);
        for unit in 0..units {
            at_carried[unit] = grads[unit] * update[unit];
            let renewed = grads[unit] - at_carried[unit];
            at_candidate[unit] = renewed * (1.0 - candidate[unit] * candidate[unit]);
            at_update[unit] = renewed * update[unit] * (carried[unit] - candidate[unit]);
            at_reset[unit] = at_candidate[unit] * recalled[unit] * reset[unit] * (1.0 - reset[unit]);
        }
        at_recalled[..3 * units].copy_from_slice(&at_given[..3 * units]);
        for (grad, reset) in at_recalled[2 * units..].iter_mut().zip(reset) {
            *grad *= reset;
        }
    }

    /// It writes the outputs, and the new cells.
    Lstm(gates: &'a mut [f32], recalled: &'a [f32], carried: &'a [f32], results: [&'a mut [f32]; 2]) -> () {
        let [outputs, cells] = results;
        let units = outputs.len();
        for (index, (gate, recalled)) in split_mut::<4>(gates, units).into_iter().zip(split::<4>(recalled, units)).enumerate() {
            for (gate, recalled) in gate.iter_mut().zip(recalled) {
                *gate = if index == 2 { tanh(*gate + recalled) } else { sigmoid(*gate + recalled) };
            }
        }
        let ([input, forget, candidate, output], carried, cells) = (split(gates, units), &carried[..units], &mut cells[..units]);
        for unit in 0..units {
            cells[unit] = forget[unit] * carried[unit] + input[unit] * candidate[unit];
            outputs[unit] = output[unit] * tanh(cells[unit]);
        }
    }

    /// `cells` are those before and after. It writes the loss's slopes at the sums, and takes those at the cells one step back.
    LstmBackward(gates: &'a [f32], cells: [&'a [f32]; 2], grads: &'a [f32], results: [&'a mut [f32]; 2]) -> () {
        let (units, [at_sums, at_cells]) = (grads.len(), results);
        let ([input, forget, candidate, output], [before, after]) = (split(gates, units), cells.map(|cells| &cells[..units]));
        let ([at_input, at_forget, at_candidate, at_output], at_cells) = (split_mut(at_sums, units), &mut at_cells[..units]);
        for unit in 0..units {
            let squashed = tanh(after[unit]);
            let at_cell = at_cells[unit] + grads[unit] * output[unit] * (1.0 - squashed * squashed);
            at_input[unit] = at_cell * candidate[unit] * input[unit] * (1.0 - input[unit]);
            at_forget[unit] = at_cell * before[unit] * forget[unit] * (1.0 - forget[unit]);
            at_candidate[unit] = at_cell * input[unit] * (1.0 - candidate[unit] * candidate[unit]);
            at_output[unit] = grads[unit] * squashed * output[unit] * (1.0 - output[unit]);
            at_cells[unit] = at_cell * forget[unit];
        }
    }
}
