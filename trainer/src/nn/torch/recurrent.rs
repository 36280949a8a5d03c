//! A [`RecurrentNet`] on libtorch, and the steps of a cell.

use policy_toolchain::internal::Cell;
use tch::{TchError, Tensor};

use super::{ShardedModel, Trace, dense, upload};
use crate::nn::Model;
use crate::nn::Rows;
use crate::nn::recurrent::{FeedForward, RecurrentNet};
use crate::nn::sequences::Packing;

impl ShardedModel for RecurrentNet {
    fn trace(&self, parameters: &Tensor, inputs: Rows) -> Result<Trace, TchError> {
        trace(self, parameters, inputs)
    }
}

fn trace(net: &RecurrentNet, parameters: &Tensor, inputs: Rows) -> Result<Trace, TchError> {
    let all = parameters.f_split_with_sizes(net.sizes().map(|size| size as i64), 0)?;
    let Trace { mut parts, outputs: sums, .. } = match &net.front {
        FeedForward::Dense(mlp) => dense::trace(mlp, &all[0], inputs.values)?,
        FeedForward::Convolutional(front) => front.trace(&all[0], inputs)?,
    };
    let state = dense::parts(&net.state, &all[1])?;
    let back = dense::parts(&net.back, &all[2])?;
    let hidden_state = unroll(net.cell, &state, &sums, inputs)?;
    let row = dense::through(&net.back, &back, &hidden_state.f_narrow(1, 0, net.units() as i64)?)?;
    let policy = net.back.computed() as i64 - 1;
    let columns = row.f_split_with_sizes([policy, 1, net.back.outputs() as i64 - policy - 1], 1)?;
    parts.extend(state.into_iter().chain(back));
    let outputs = Tensor::f_cat(&[&columns[0], &columns[2], &columns[1]], 1)?;
    Ok(Trace { hidden_state: Some(hidden_state), ..Trace::new(parts, outputs) })
}

/// Runs a cell along the batch's sequences, and returns the hidden state after each row.
///
/// `input_sums` is the inputs' part of the gates' pre-activations, and `state` holds the recurrent weights and biases.
pub(crate) fn unroll(
    cell: Cell,
    state: &[Tensor],
    input_sums: &Tensor,
    inputs: Rows,
) -> Result<Tensor, TchError> {
    let rows = input_sums.size()[0];
    let device = input_sums.device();
    let Packing { order, times } = Packing::new(0..rows as usize, inputs.follows);
    let order = Tensor::f_from_slice(&order.iter().map(|&row| row as i64).collect::<Vec<_>>())?
        .f_to_device(device)?;
    let counts: Vec<i64> = times.iter().map(|places| places.len() as i64).collect();
    let mut states = vec![upload(inputs.hidden_state, &[rows, -1], device)?.f_index_select(0, &order)?];
    for input_sums in input_sums.f_index_select(0, &order)?.f_split_with_sizes(counts, 0)? {
        let before = states[states.len() - 1].f_narrow(0, 0, input_sums.size()[0])?;
        states.push(step(cell, state, &input_sums, &before)?);
    }
    Tensor::f_cat(&states[1..], 0)?.f_index_select(0, &order.f_argsort(0, false)?)
}

/// Takes one step of a cell, and returns the new hidden state: the output, followed in an LSTM by the cell state.
pub(crate) fn step(
    cell: Cell,
    state: &[Tensor],
    input_sums: &Tensor,
    before: &Tensor,
) -> Result<Tensor, TchError> {
    let before = before.f_chunk(cell.memories() as i64, 1)?;
    let hidden_sums = before[0].f_linear(&state[0], Some(&state[1]))?;
    if cell == Cell::Lstm {
        let sums = input_sums.f_add(&hidden_sums)?.f_chunk(4, 1)?;
        let cells =
            sums[1].f_sigmoid()?.f_mul(&before[1])?.f_addcmul(&sums[0].f_sigmoid()?, &sums[2].f_tanh()?)?;
        return Tensor::f_cat(&[sums[3].f_sigmoid()?.f_mul(&cells.f_tanh()?)?, cells], 1);
    }
    let input_sums = input_sums.f_chunk(3, 1)?;
    let hidden_sums = hidden_sums.f_chunk(3, 1)?;
    let gate = |gate: usize| input_sums[gate].f_add(&hidden_sums[gate])?.f_sigmoid();
    input_sums[2].f_addcmul(&gate(0)?, &hidden_sums[2])?.f_tanh()?.f_lerp_tensor(&before[0], &gate(1)?)
}
