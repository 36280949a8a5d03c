//! Runs the float graph.

use anyhow::{Context, Result};
use policy_runtime::Sampler;

use super::{FloatPolicy, Head, Layer, Normalizer, Product, Shape};
use crate::Activation;

/// A valid policy, with its weights laid out for speed.
///
/// It works in doubles, so that an action hardly depends on the order of the sums: in a chaotic task, its last
/// bit can decide an episode. Only a picture's millions of products are summed in floats.
pub(crate) struct Forward<'a> {
    pub policy: &'a FloatPolicy,
    /// What each layer reads, and then what the last one writes.
    pub shapes: Vec<Shape>,
    products: Vec<Vec<Product>>,
}

impl<'a> Forward<'a> {
    pub(crate) fn new(policy: &'a FloatPolicy) -> Result<Self> {
        let shapes = policy.shapes()?;
        let products = |(layer, &input): (&Layer, &Shape)| {
            layer
                .matrices(input)
                .into_iter()
                .map(|matrix| Product::new(matrix, policy.picture.is_some()))
                .collect()
        };
        Ok(Self { policy, products: policy.layers.iter().zip(&shapes).map(products).collect(), shapes })
    }

    /// What the first layer reads. `clips` says whether the normaliser's bounds apply.
    pub(crate) fn inputs(&self, observation: &[f32], clips: bool) -> Vec<f64> {
        if let Some(picture) = &self.policy.picture {
            return picture.arranged(observation, |value| f64::from(value) * picture.gain);
        }
        let mut values: Vec<f64> = observation.iter().map(|&value| value.into()).collect();
        if let Some(Normalizer { mean, deviation, bounds }) = &self.policy.normalizer {
            for (((value, mean), deviation), [low, high]) in
                values.iter_mut().zip(mean).zip(deviation).zip(bounds)
            {
                *value = (*value - mean) / deviation;
                *value = if clips { value.clamp(*low, *high) } else { *value };
            }
        }
        values
    }

    /// The last layer's outputs. `watch` is shown each layer's index, and its values before the activation.
    pub(crate) fn run(&self, mut values: Vec<f64>, mut watch: impl FnMut(usize, &mut [f64])) -> Vec<f64> {
        let mut kept = Vec::new();
        for (index, layer) in self.policy.layers.iter().enumerate() {
            match layer {
                Layer::Dense(dense) | Layer::Convolution { filters: dense, .. } => {
                    let mut sums = vec![0.0; self.shapes[index + 1].size()];
                    self.products[index].iter().for_each(|product| product.apply(&values, &mut sums));
                    for pixel in sums.chunks_mut(dense.bias.len()) {
                        pixel.iter_mut().zip(&dense.bias).for_each(|(sum, &bias)| *sum += f64::from(bias));
                    }
                    values = sums;
                }
                Layer::Pool(pooling, _) => {
                    let sweep = layer.sweep(self.shapes[index]).expect("the layer has a shape");
                    values = pooling.apply(&sweep, &values);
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
                // On its own, so that it has no branch.
                Activation::Relu => {
                    values.iter_mut().for_each(|value| *value = Activation::Relu.apply(*value))
                }
                activation => values.iter_mut().for_each(|value| *value = activation.apply(*value)),
            }
        }
        values
    }

    pub(crate) fn outputs(&self, observation: &[f32]) -> Vec<f32> {
        self.run(self.inputs(observation, true), |_, _| {}).into_iter().map(|value| value as f32).collect()
    }

    /// A `sampler` is drawn from just as the runtime draws, so that the two policies meet the same luck.
    pub(crate) fn act(
        &self,
        observation: &[f32],
        mask: Option<&[bool]>,
        mut sampler: Option<&mut Sampler>,
        action: &mut [f32],
    ) -> Result<()> {
        let (policy, outputs, mut start) = (self.policy, self.outputs(observation), 0);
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
            let noise = policy.deviations.as_ref().zip(sampler.as_deref_mut());
            let value =
                noise.map_or(own[0], |(deviations, sampler)| own[0] + deviations[index] * sampler.normal());
            let ((low, high), [least, greatest]) = (field.domain.bounds(), policy.action_limits(index));
            *action = match policy.head {
                Head::Tanh => low.midpoint(high) + 0.5 * (high - low) * libm::tanhf(value),
                _ => value,
            }
            .clamp(least, greatest);
        }
        Ok(())
    }
}

/// The first greatest of the allowed logits, or a draw from their softmax.
fn choose(logits: &[f32], allowed: Option<&[bool]>, sampler: Option<&mut Sampler>) -> Option<usize> {
    let choices = || (0..logits.len()).filter(|&choice| allowed.is_none_or(|allowed| allowed[choice]));
    let best = choices().reduce(|best, next| if logits[next] > logits[best] { next } else { best })?;
    let Some(sampler) = sampler else { return Some(best) };
    let odds = |choice: usize| libm::expf(logits[choice] - logits[best]);
    let mut left = sampler.uniform() * choices().map(odds).sum::<f32>();
    let drawn = choices().find(|&choice| {
        left -= odds(choice);
        left < 0.0
    });
    drawn.or(Some(best))
}
