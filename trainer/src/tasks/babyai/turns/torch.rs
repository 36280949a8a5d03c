//! [`Turns`] on libtorch.

use std::ops::RangeInclusive;

use tch::{Kind, Tensor};

use super::{Part, Turns};
use crate::nn::Model;
use crate::nn::torch::transfer::upload_indices;
use crate::nn::torch::{Computed, Forward, Inputs, Trace};

impl Forward for Turns {
    fn shapes(&self) -> Vec<Vec<usize>> {
        self.parts.iter().flat_map(|part| part.model.shapes()).collect()
    }

    fn forward(&self, mut tensors: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
        let device = inputs.values.device();
        let mut outputs =
            Tensor::f_zeros([inputs.len() as i64, self.outputs() as i64], (Kind::Float, device))?;
        let mut hidden_state = inputs.hidden_state.as_ref().map(Tensor::shallow_clone);
        let mut statistics = Vec::new();
        for (role, part) in (0..).zip(&self.parts) {
            let own = tensors.split_off(..part.model.shapes().len()).expect("each role has its parameters");
            let (places, follows) = turns_of(role, inputs);
            if places.is_empty() {
                continue;
            }
            let places = upload_indices(places, device)?;
            let span = [part.hidden_state.start, part.hidden_state.end].map(|column| column as i64);
            let own_state = |all: &Tensor| all.f_slice(1, span[0], span[1], 1);
            let share = Inputs {
                hidden_state: (hidden_state.as_ref().map(|all| own_state(all)?.f_index_select(0, &places)))
                    .transpose()?,
                follows,
                ..features(part, &inputs.values.f_index_select(0, &places)?)?.into()
            };
            let trace = part.model.forward(own, &share)?;

            let columns = trace.outputs.f_split_with_sizes([part.logits.len() as i64, 1], 1)?;
            let padding = [part.logits.start, self.outputs() - 1 - part.logits.end].map(|count| count as i64);
            let rows = Tensor::f_cat(&[&columns[0].f_constant_pad_nd(padding)?, &columns[1]], 1)?;
            outputs = outputs.f_index_copy(0, &places, &rows)?;
            if let (Some(all), Some(after)) = (&mut hidden_state, trace.hidden_state) {
                let updated = own_state(all)?.f_index_copy(0, &places, &after)?;
                *all = all.f_slice_scatter(&updated, 1, span[0], span[1], 1)?;
            }
            statistics.extend(trace.statistics);
        }
        Ok(Trace { outputs, hidden_state, statistics })
    }

    fn shard_sizes(&self) -> RangeInclusive<usize> {
        // Each role has about half of the turns.
        let (least, most) = self.parts[0].model.shard_sizes().into_inner();
        2 * least..=2 * most
    }

    fn agent_boundaries(&self) -> Vec<usize> {
        vec![self.parts[1].parameters.start]
    }

    fn takes_turns(&self) -> bool {
        true
    }
}

/// Returns the rows that are one role's turns and, if the rows are sequences, whether each continues its last turn.
fn turns_of(role: u8, inputs: &Inputs) -> (Vec<usize>, Vec<bool>) {
    let places: Vec<usize> = (0..inputs.turns.len()).filter(|&place| inputs.turns[place] == role).collect();
    if inputs.follows.is_empty() {
        return (places, Vec::new());
    }
    let is_unbroken = |&[last, place]: &[usize; 2]| !inputs.follows[last + 1..=place].contains(&false);
    let follows = [false].into_iter().chain(places.array_windows().map(is_unbroken)).collect();
    (places, follows)
}

/// Encodes each field as its one-hot minus that of its first choice, so an empty cell is all zeros.
fn features(part: &Part, rows: &Tensor) -> Computed {
    let (&count, firsts) = part.features.split_last().expect("there is the end");
    let choices = rows.f_narrow(1, 1, firsts.len() as i64)?.f_to_kind(Kind::Int64)?;
    let firsts = upload_indices(firsts.iter().copied(), rows.device())?;
    let zeros = Tensor::f_zeros([rows.size()[0], count as i64], (Kind::Float, rows.device()))?;
    let one_hot = zeros.f_scatter_value(1, &choices.f_add(&firsts)?, 1.0)?;
    one_hot.f_sub(&zeros.f_scatter_value(1, &firsts.f_expand_as(&choices)?, 1.0)?)
}
