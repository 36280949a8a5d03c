//! A [`RecurrentNet`] on libtorch, and libtorch's fused recurrent layers.

use policy_toolchain::internal::Cell;
use tch::{Device, Tensor};

use super::transfer::{upload_indices, upload_permutation};
use super::{Computed, Forward, Inputs, Trace, convolutional, dense};
use crate::nn::Model;
use crate::nn::recurrent::{FeedForward, RecurrentNet};
use crate::nn::sequences::Packing;

impl Forward for RecurrentNet {
    fn shapes(&self) -> Vec<Vec<usize>> {
        [self.front.model().shapes(), self.state.shapes(), self.back.shapes()].concat()
    }

    fn forward(&self, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
        // The front's last layer gives the inputs' part of the gates, and so is a part of the fused layer.
        let (rest, back) = parts.split_at(parts.len() - self.back.shapes().len());
        let (front, own) = rest.split_at(rest.len() - 4);
        let features = match &self.front {
            FeedForward::Dense(mlp) => dense::through(mlp, front, &inputs.values)?,
            FeedForward::Convolutional(net) => convolutional::trunk(net, front, inputs)?,
        };
        let layer = Layer { cell: self.cell, input: &own[..2], state: &own[2..] };
        let (outputs, hidden_state) = layer.unroll(&features, inputs)?;
        let row = dense::through(&self.back, back, &outputs)?;
        let policy = self.back.computed() as i64 - 1;
        let columns = row.f_split_with_sizes([policy, 1, self.back.outputs() as i64 - policy - 1], 1)?;
        Ok(Trace { hidden_state, ..Tensor::f_cat(&[&columns[0], &columns[2], &columns[1]], 1)?.into() })
    }

    fn shard_sizes(&self) -> std::ops::RangeInclusive<usize> {
        self.front.model().shard_sizes()
    }
}

/// A GRU or an LSTM. Its hidden state is its output, followed in an LSTM by the cell state.
pub(crate) struct Layer<'a> {
    pub cell: Cell,
    /// The weights and the biases that read the input.
    pub input: &'a [Tensor],
    /// The weights and the biases that read the previous output.
    pub state: &'a [Tensor],
}

impl Layer<'_> {
    /// Takes one step, and returns the new hidden state.
    pub(crate) fn step(&self, features: &Tensor, before: &Tensor) -> Computed {
        let Self { input, state, .. } = self;
        let biases = [Some(&input[1]), Some(&state[1])];
        if self.cell == Cell::Gru {
            return features.f_gru_cell(before, &input[0], &state[0], biases[0], biases[1]);
        }
        let (output, cells) = features.f_lstm_cell(
            &Vec::from_iter(&before.f_chunk(2, 1)?),
            &input[0],
            &state[0],
            biases[0],
            biases[1],
        )?;
        Tensor::f_cat(&[output, cells], 1)
    }

    /// Runs along the batch's sequences, and returns the output for each row. If the rows are not sequences, it also
    /// returns the hidden state after each.
    pub(crate) fn unroll(&self, features: &Tensor, inputs: &Inputs) -> Computed<(Tensor, Option<Tensor>)> {
        let before = inputs.hidden_state.as_ref().expect("a recurrent network's rows have a hidden state");
        if inputs.follows.is_empty() {
            let after = self.step(features, before)?;
            return Ok((after.f_narrow(1, 0, self.units())?, Some(after)));
        }
        let Packing { order, times } = Packing::new(0..inputs.len(), &inputs.follows);
        let [order, places] = &upload_permutation(&order, features.device())?;
        let first = before.f_index_select(0, &order.f_narrow(0, 0, times[0].len() as i64)?)?;
        let counts = times.iter().map(|places| places.len());
        let outputs = self.run_packed(&features.f_index_select(0, order)?, counts, &first)?;
        Ok((outputs.f_index_select(0, places)?, None))
    }

    /// Runs from a state of zeros along features that are by time, sample and column. Returns the outputs in that form.
    pub(crate) fn scan(&self, features: &Tensor) -> Computed {
        let (times, samples, _) = features.size3()?;
        let size = [samples, self.cell.memories() as i64 * self.units()];
        let zeros = Tensor::f_zeros(size, (features.f_kind()?, features.device()))?;
        let counts = std::iter::repeat_n(samples as usize, times as usize);
        self.run_packed(&features.f_flatten(0, 1)?, counts, &zeros)?.f_unflatten(0, [times, samples])
    }

    /// Returns the outputs for rows in the order of a [`Packing`], which has `counts` of them at each time step.
    fn run_packed(&self, features: &Tensor, counts: impl Iterator<Item = usize>, first: &Tensor) -> Computed {
        let counts = upload_indices(counts, Device::Cpu)?;
        let first = first.f_unsqueeze(0)?.f_chunk(self.cell.memories() as i64, 2)?;
        let first = first.iter().map(Tensor::f_contiguous).collect::<Computed<Vec<_>>>()?;
        let weights = self.adjacent_weights()?;
        Ok(match self.cell {
            Cell::Gru => {
                Tensor::f_gru_data(features, &counts, &first[0], &weights, true, 1, 0.0, true, false)?.0
            }
            Cell::Lstm => {
                Tensor::f_lstm_data(features, &counts, &first, &weights, true, 1, 0.0, true, false)?.0
            }
        })
    }

    /// Returns the weights and then the biases as views of one tensor, which is how cuDNN must have them.
    fn adjacent_weights(&self) -> Computed<Vec<Tensor>> {
        let parts = [&self.input[0], &self.state[0], &self.input[1], &self.state[1]];
        let flat = parts.iter().map(|part| part.f_view([-1])).collect::<Computed<Vec<_>>>()?;
        let views = Tensor::f_cat(&flat, 0)?.f_split_with_sizes(parts.map(|part| part.numel() as i64), 0)?;
        views.iter().zip(parts).map(|(view, part)| view.f_view_as(part)).collect()
    }

    fn units(&self) -> i64 {
        self.state[0].size()[1]
    }
}
