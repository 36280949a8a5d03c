//! A [`GraphNet`] on libtorch.

use policy_toolchain::internal::Cell;
use tch::{Kind, Tensor};

use super::{GraphNet, Passing};
use crate::nn::torch::{Computed, Forward, Inputs, Trace, recurrent};

/// A layer's weights and its biases.
type Layer = [Tensor; 2];

fn apply([weights, biases]: &Layer, inputs: &Tensor) -> Computed {
    inputs.f_linear(weights, Some(biases))
}

impl Forward for GraphNet {
    fn shapes(&self) -> Vec<Vec<usize>> {
        self.layers.iter().flat_map(Forward::shapes).collect()
    }

    fn forward(&self, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
        self.through(parts, &inputs.values).map(Trace::from)
    }

    /// Its many small layers make a shard costly, however few rows it has.
    fn shard_sizes(&self) -> std::ops::RangeInclusive<usize> {
        1024..=4096
    }
}

impl GraphNet {
    fn through(&self, parts: &[Tensor], inputs: &Tensor) -> Computed {
        let objects = self.size.objects;
        let layers = parts.as_chunks().0;
        let widths: Vec<i64> = self.layers[..=objects].iter().map(|layer| layer.inputs() as i64).collect();
        let nodes = layers.iter().zip(inputs.f_split_with_sizes(widths, 1)?);
        let nodes =
            nodes.map(|(embedding, values)| apply(embedding, &values)).collect::<Result<Vec<_>, _>>()?;
        let layers = &layers[objects + 1..];
        let Passing::Recurrent { edges, is_acted_on } = &self.passing else {
            return convolve(&nodes, layers);
        };

        let nodes = nodes.iter().map(Tensor::f_relu).collect::<Result<Vec<_>, _>>()?;
        let predict = |(child, [input_layer, hidden_layer, decoder]): (usize, &[Layer; 3])| {
            let action = is_acted_on[child].then_some(objects);
            let mut parents =
                action.into_iter().chain((0..objects).filter(|&parent| edges.joins(parent, child)));
            let state = parents.try_fold(nodes[child].shallow_clone(), |state, parent| {
                recurrent::Layer { cell: Cell::Gru, input: input_layer, state: hidden_layer }
                    .step(&nodes[parent], &state)
            })?;
            apply(decoder, &state.f_relu()?)
        };
        let outputs = layers.as_chunks().0.iter().enumerate().map(predict).collect::<Result<Vec<_>, _>>()?;
        Tensor::f_cat(&outputs, 1)
    }
}

fn convolve(nodes: &[Tensor], layers: &[Layer]) -> Computed {
    let mut values = Tensor::f_stack(nodes, 1)?;
    let rounds = layers.as_chunks().0;
    for (round, [own, all]) in (1..).zip(rounds) {
        values = apply(own, &values)?.f_add(&apply(all, &values.f_mean_dim(1, true, Kind::Float)?)?)?;
        values = if round < rounds.len() { values.f_relu_()? } else { values };
    }
    values.f_narrow(1, 0, nodes.len() as i64 - 1)?.f_flatten(1, 2)?.f_contiguous()
}
