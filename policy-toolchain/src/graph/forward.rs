//! Runs the float graph.

use std::borrow::Cow;

use anyhow::{Context, Result};
use policy_runtime::Sampler;
use policy_runtime::internal::StoredSlice;

use super::{FloatPolicy, Head, Layer, Normalizer, Product, Shape};
use crate::activation::Activation;

/// A valid policy, with its weights laid out for speed.
///
/// It works in doubles, so that an action hardly depends on the order of the sums: in a chaotic task, its last
/// bit can decide an episode. Only a large network's millions of products are summed in floats.
pub(crate) struct Forward<'a> {
    policy: Cow<'a, FloatPolicy>,
    /// The input shape of each layer, followed by the output shape of the last.
    pub shapes: Vec<Shape>,
    products: Vec<Vec<Product>>,
}

impl<'a> Forward<'a> {
    pub(crate) fn new(policy: Cow<'a, FloatPolicy>) -> Result<Self> {
        let shapes = policy.shapes()?;
        let is_large = policy.is_large();
        let products = |(layer, &input): (&Layer, &Shape)| {
            layer.matrices(input).into_iter().map(|matrix| Product::new(matrix, is_large)).collect()
        };
        Ok(Self { products: policy.layers.iter().zip(&shapes).map(products).collect(), policy, shapes })
    }

    pub(crate) fn policy(&self) -> &FloatPolicy {
        &self.policy
    }

    /// Returns the number of multiplications in one action.
    pub(crate) fn products(&self) -> usize {
        let own = |(layer, shape): (&Layer, &Shape)| {
            layer.weighted().map_or(0, |own| own.weights.len()) * shape.pixels()
        };
        self.policy.layers.iter().zip(&self.shapes[1..]).map(own).sum()
    }

    /// Returns what the first layer reads. `clips` says whether the normaliser's bounds apply.
    pub(crate) fn inputs(&self, observation: &[f32], clips: bool) -> Vec<f64> {
        if let Some(image) = &self.policy.image {
            return image.arranged(observation, |value| f64::from(value) * image.gain);
        }
        let mut values: Vec<f64> = observation.iter().map(|&value| value.into()).collect();
        if let Some(Normalizer { mean, std_dev, bounds }) = &self.policy.normalizer {
            for (((value, mean), std_dev), [low, high]) in
                values.iter_mut().zip(mean).zip(std_dev).zip(bounds)
            {
                *value = (*value - mean) / std_dev;
                *value = if clips { value.clamp(*low, *high) } else { *value };
            }
        }
        values
    }

    /// Runs the layers, and returns the last one's outputs. `watch` is shown each layer's index and its
    /// pre-activations. For a recurrent layer, those are the gate sums of its hidden state.
    pub(crate) fn run(
        &self,
        mut values: Vec<f64>,
        hidden_state: &mut [f32],
        mut watch: impl FnMut(usize, &mut [f64]),
    ) -> Vec<f64> {
        let (mut kept, mut stored) = (Vec::new(), Vec::<Vec<f64>>::new());
        for (index, layer) in self.policy.layers.iter().enumerate() {
            match layer {
                Layer::Dense(dense) | Layer::Convolution { filters: dense, .. } => {
                    values = self.sums(index, &values, &dense.bias, self.shapes[index + 1].size());
                }
                Layer::Recurrent(_) => {
                    values = self.recur(index, &values, hidden_state, |_, sums| watch(index, sums));
                    continue;
                }
                Layer::Store => stored.push(values.clone()),
                &Layer::Fetch(StoredSlice { tensor_id, start, count }, _) => {
                    values = stored[tensor_id][start..][..count].into()
                }
                &Layer::Modulate(StoredSlice { tensor_id, start, count }) => {
                    let (gains, shifts) = stored[tensor_id][start..][..count].split_at(count / 2);
                    for (value, (gain, shift)) in values.iter_mut().zip(gains.iter().zip(shifts).cycle()) {
                        *value = *value * gain + shift;
                    }
                }
                Layer::Pool(pooling, _) => {
                    let geometry = layer.geometry(self.shapes[index]).expect("the layer has a shape");
                    values = pooling.apply(&geometry, &values);
                }
                Layer::Keep => kept.push(values.clone()),
                Layer::Add => {
                    values
                        .iter_mut()
                        .zip(kept.pop().unwrap_or_default())
                        .for_each(|(value, kept)| *value += kept);
                }
                Layer::Activation(_) => {}
            }
            watch(index, &mut values);
            match layer.activation() {
                Activation::Identity => {}
                // ReLU has a loop of its own, which compiles without a branch.
                Activation::Relu => {
                    values.iter_mut().for_each(|value| *value = Activation::Relu.apply(*value))
                }
                activation => values.iter_mut().for_each(|value| *value = activation.apply(*value)),
            }
        }
        values
    }

    fn sums(&self, index: usize, values: &[f64], bias: &[f32], count: usize) -> Vec<f64> {
        let mut sums = vec![0.0; count];
        self.products[index].iter().for_each(|product| product.apply(values, &mut sums));
        for pixel in sums.chunks_mut(bias.len()) {
            pixel.iter_mut().zip(bias).for_each(|(sum, &bias)| *sum += f64::from(bias));
        }
        sums
    }

    /// Runs the recurrent layer with this index, and returns its outputs. `hidden_state` is the whole policy's. At each
    /// time step, `watch` is shown the previous outputs and the gate sums made of them.
    pub(crate) fn recur(
        &self,
        index: usize,
        given: &[f64],
        hidden_state: &mut [f32],
        mut watch: impl FnMut(&[f64], &mut [f64]),
    ) -> Vec<f64> {
        let layers = &self.policy.layers;
        let Layer::Recurrent(layer) = &layers[index] else { unreachable!("the layer is recurrent") };
        let state = match layer.positions {
            Some(_) => &mut vec![0.0; layer.state_length()],
            None => {
                &mut hidden_state[layers[..index].iter().map(Layer::hidden_state_len).sum()..]
                    [..layer.state_length()]
            }
        };
        let outputs =
            |state: &[f32]| state[..layer.units()].iter().map(|&value| value.into()).collect::<Vec<f64>>();
        let step = |given: &[f64]| {
            let before = outputs(state);
            let mut recalled = self.sums(index, &before, &layer.state.bias, given.len());
            watch(&before, &mut recalled);
            layer.step(given, &recalled, state);
            outputs(state)
        };
        given
            .chunks(layer.state.bias.len())
            .cycle()
            .take(layer.positions.unwrap_or(1))
            .flat_map(step)
            .collect()
    }

    pub(crate) fn outputs(&self, observation: &[f32], hidden_state: &mut [f32]) -> Vec<f32> {
        let outputs = self.run(self.inputs(observation, true), hidden_state, |_, _| {});
        outputs.into_iter().map(|value| value as f32).collect()
    }

    /// Computes one action. A `sampler` is drawn from just as the runtime draws, so that the two policies get the same
    /// random numbers.
    pub(crate) fn act(
        &self,
        observation: &[f32],
        hidden_state: &mut [f32],
        mask: Option<&[bool]>,
        mut sampler: Option<&mut Sampler>,
        action: &mut [f32],
    ) -> Result<()> {
        let policy = self.policy();
        let outputs = self.outputs(observation, hidden_state);
        let mut start = 0;
        for (index, (action, field)) in action.iter_mut().zip(&policy.spec.actions).enumerate() {
            let span = start..start + field.domain.width();
            start = span.end;
            let own = outputs.get(span.clone()).context("the last layer has too few outputs")?;
            if policy.head == Head::Argmax {
                let allowed = mask.map(|mask| &mask[span]);
                let choice = choose(own, allowed, sampler.as_deref_mut());
                *action = choice
                    .with_context(|| format!("the mask forbids every choice of `{}`", field.name))?
                    as f32;
                continue;
            }
            let noise = policy.std_devs.as_ref().zip(sampler.as_deref_mut());
            let value =
                noise.map_or(own[0], |(std_devs, sampler)| own[0] + std_devs[index] * sampler.normal());
            let (low, high) = field.domain.bounds();
            let [least, greatest] = policy.action_limits(index);
            *action = match policy.head {
                Head::Tanh => low.midpoint(high) + 0.5 * (high - low) * libm::tanhf(value),
                _ => value,
            }
            .clamp(least, greatest);
        }
        Ok(())
    }
}

/// Returns the first greatest of the allowed logits, or a draw from their softmax.
fn choose(logits: &[f32], allowed: Option<&[bool]>, sampler: Option<&mut Sampler>) -> Option<usize> {
    let choices = || (0..logits.len()).filter(|&choice| allowed.is_none_or(|allowed| allowed[choice]));
    let best = choices().reduce(|best, next| if logits[next] > logits[best] { next } else { best })?;
    let Some(sampler) = sampler else { return Some(best) };
    let likelihood = |choice: usize| libm::expf(logits[choice] - logits[best]);
    let mut left = sampler.uniform() * choices().map(likelihood).sum::<f32>();
    let drawn = choices().find(|&choice| {
        left -= likelihood(choice);
        left < 0.0
    });
    drawn.or(Some(best))
}
