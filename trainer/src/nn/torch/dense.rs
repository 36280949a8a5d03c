//! An [`Mlp`] on libtorch.

use std::ops::RangeInclusive;

use tch::Tensor;

use super::{Computed, Forward, Inputs, Trace, activate, layer_norm};
use crate::nn::{Mlp, Model};

/// A shard has about this many multiply-accumulates at the least, beside which its calls into libtorch cost little.
const MIN_SHARD_WORK: usize = 1 << 23;
/// A shard's widest layer has about this many values at the most, which stay in a core's cache.
const MAX_SHARD_VALUES: usize = 1 << 18;
const MIN_SHARD: usize = 128;

impl Forward for Mlp {
    /// The parts are each layer's weights and biases, and then any constants.
    fn shapes(&self) -> Vec<Vec<usize>> {
        let layers = self.layers().flat_map(|layer| {
            let weights = if layer.is_norm { vec![layer.outputs] } else { vec![layer.outputs, layer.inputs] };
            [weights, vec![layer.outputs]]
        });
        layers.chain((self.constants > 0).then(|| vec![self.constants])).collect()
    }

    fn forward(&self, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
        through(self, parts, &inputs.values).map(Trace::from)
    }

    fn shard_sizes(&self) -> RangeInclusive<usize> {
        let most = (MAX_SHARD_VALUES / self.widths.iter().max().unwrap_or(&1)).max(MIN_SHARD);
        (MIN_SHARD_WORK / self.parameters()).clamp(MIN_SHARD, most)..=most
    }
}

/// Returns the values after as many layers as there are parts for.
pub(super) fn through(shape: &Mlp, parts: &[Tensor], inputs: &Tensor) -> Computed {
    let mut values = inputs.shallow_clone();
    let (layers, constants) = parts.as_chunks::<2>();
    let mut appended = Vec::new();
    for (layer, [weights, biases]) in shape.layers().zip(layers) {
        if shape.shows_features && layer.is_last {
            appended.push(values.f_detach()?);
        }
        values = if layer.is_norm {
            layer_norm(&values, weights, biases)?
        } else {
            values.f_linear(weights, Some(biases))?
        };
        if let Some(activation) = layer.activation {
            values = activate(activation, values)?;
        }
    }
    if let [constants] = constants {
        appended.push(constants.f_expand([values.size()[0], -1], false)?);
    }
    if appended.is_empty() {
        return Ok(values);
    }
    appended.insert(0, values);
    Tensor::f_cat(&appended, 1)
}
