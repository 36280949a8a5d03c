//! A [`GraphNet`] on libtorch.

use policy_toolchain::internal::Cell;
use tch::{Kind, TchError, Tensor};

use super::{GraphNet, Passing};
use crate::nn::Model;
use crate::nn::torch::{Function, dense, recurrent};

/// A layer's weights and its biases.
type Layer = [Tensor; 2];

fn apply([weights, biases]: &Layer, inputs: &Tensor) -> Result<Tensor, TchError> {
    inputs.f_linear(weights, Some(biases))
}

impl Function for GraphNet {
    fn inputs(&self) -> usize {
        2 * self.size.actions()
    }

    fn parts(&self, parameters: &Tensor) -> Result<Vec<Tensor>, TchError> {
        let sizes: Vec<i64> = self.layers.iter().map(|layer| layer.parameters() as i64).collect();
        let each = self.layers.iter().zip(parameters.f_split_with_sizes(sizes, 0)?);
        let parts: Result<Vec<_>, _> = each.map(|(layer, own)| dense::parts(layer, &own)).collect();
        Ok(parts?.into_iter().flatten().collect())
    }

    fn through(&self, parts: &[Tensor], inputs: &Tensor) -> Result<Tensor, TchError> {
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
                recurrent::step(Cell::Gru, hidden_layer, &apply(input_layer, &nodes[parent])?, &state)
            })?;
            apply(decoder, &state.f_relu()?)
        };
        let outputs = layers.as_chunks().0.iter().enumerate().map(predict).collect::<Result<Vec<_>, _>>()?;
        // Autograd refuses unused parameters, such as the GRU of an object with no parent, so all are added with
        // a weight of zero.
        let mut idle = parts.iter().filter(|_| is_acted_on.contains(&false));
        idle.try_fold(Tensor::f_cat(&outputs, 1)?, |outputs, part| {
            outputs.f_add(&part.f_sum(Kind::Float)?.f_mul_scalar(0)?)
        })
    }
}

fn convolve(nodes: &[Tensor], layers: &[Layer]) -> Result<Tensor, TchError> {
    let mut values = Tensor::f_stack(nodes, 1)?;
    let rounds = layers.as_chunks().0;
    for (round, [own, all]) in (1..).zip(rounds) {
        values = apply(own, &values)?.f_add(&apply(all, &values.f_mean_dim(1, true, Kind::Float)?)?)?;
        values = if round < rounds.len() { values.f_relu_()? } else { values };
    }
    values.f_narrow(1, 0, nodes.len() as i64 - 1)?.f_flatten(1, 2)?.f_contiguous()
}
