//! Runs the float graph.

use std::borrow::Cow;

use std::ops::Range;

use anyhow::{Context, Result};
use policy_runtime::Sampler;

use super::{FloatPolicy, Head, Kind, Normalizer, Source};
use crate::activation::Activation;
use crate::operators::Step;
use crate::tensor::{Product, Shape};

/// A valid policy, with its weights laid out for speed.
///
/// It works in doubles, so that an action hardly depends on the order of the sums: in a chaotic task, its last
/// bit can decide an episode. Only a large network's millions of products are summed in floats.
pub(crate) struct Forward<'a> {
    policy: Cow<'a, FloatPolicy>,
    /// The shape of each node's value.
    pub shapes: Vec<Shape>,
    /// The shapes of each node's operands.
    pub inputs: Vec<Vec<Shape>>,
    products: Vec<Vec<Product>>,
    states: Vec<Range<usize>>,
}

impl<'a> Forward<'a> {
    pub(crate) fn new(policy: Cow<'a, FloatPolicy>) -> Result<Self> {
        let shapes = policy.graph.shapes()?;
        let is_large = policy.is_large();
        let nodes = policy.graph.nodes();
        let inputs: Vec<Vec<Shape>> =
            nodes.iter().map(|node| node.inputs.iter().map(|&input| shapes[input]).collect()).collect();
        let matrices = nodes
            .iter()
            .zip(&inputs)
            .map(|(node, inputs)| node.operator().map_or(Vec::new(), |own| own.matrices(inputs)));
        let products = matrices
            .map(|own| own.into_iter().map(|matrix| Product::new(matrix, is_large)).collect())
            .collect();
        Ok(Self { products, states: policy.graph.state_spans(), policy, shapes, inputs })
    }

    pub(crate) fn policy(&self) -> &FloatPolicy {
        &self.policy
    }

    /// Returns the number of multiplications in one action.
    pub(crate) fn products(&self) -> usize {
        let each = self.policy.graph.nodes().iter().zip(&self.shapes);
        each.filter_map(|(node, &shape)| Some(node.operator()?.products(shape))).sum::<usize>().max(1)
    }

    /// Returns the network's inputs after the normaliser. `clips` says whether its bounds apply.
    pub(crate) fn inputs(&self, observation: &[f32], clips: bool) -> Vec<f64> {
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

    /// Runs the graph, and returns its output. `watch` is shown each node's index and its pre-activations. For a recurrent
    /// layer those are the gate sums of its hidden state, and for a state they are what the hidden state holds.
    pub(crate) fn run(
        &self,
        features: Vec<f64>,
        hidden_state: &mut [f32],
        mut watch: impl FnMut(usize, &mut [f64]),
    ) -> Vec<f64> {
        let graph = &self.policy.graph;
        let mut values = Vec::<Vec<f64>>::with_capacity(graph.nodes().len());
        for (index, node) in graph.nodes().iter().enumerate() {
            let hidden_state = &mut hidden_state[self.states[index].clone()];
            let mut watch = |values: &mut [f64]| watch(index, values);
            let mut own = match &node.kind {
                Kind::Source(source) => source.read(&features, hidden_state, watch),
                Kind::Operator(operator) => {
                    let mut step = Step {
                        values: &values,
                        operands: &node.inputs,
                        inputs: &self.inputs[index],
                        output: self.shapes[index],
                        products: &self.products[index],
                        hidden_state,
                        watch: Some(&mut watch),
                    };
                    let mut own = operator.forward(&mut step);
                    if let Some(watch) = step.watch {
                        watch(&mut own);
                    }
                    own
                }
            };
            match node.activation {
                Activation::Identity => {}
                // ReLU has a loop of its own, which compiles without a branch.
                Activation::Relu => own.iter_mut().for_each(|value| *value = Activation::Relu.apply(*value)),
                activation => own.iter_mut().for_each(|value| *value = activation.apply(*value)),
            }
            values.push(own);
        }
        for update in graph.updates() {
            let next = values[update.next].iter().zip(update.initial);
            for (kept, (value, &initial)) in
                hidden_state[self.states[update.state].clone()].iter_mut().zip(next)
            {
                *kept = (value - f64::from(initial)) as f32;
            }
        }
        values.swap_remove(graph.output())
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
        let (mut start, mut rest) = (0, mask);
        for (index, (action, field)) in action.iter_mut().zip(&policy.spec.actions).enumerate() {
            let span = start..start + field.domain.width();
            start = span.end;
            let own = outputs.get(span.clone()).context("the last layer has too few outputs")?;
            if field.domain.choices().is_some() {
                let allowed = rest.as_mut().and_then(|rest| rest.split_off(..span.len()));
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

impl Source {
    fn read(&self, features: &[f64], hidden_state: &[f32], mut watch: impl FnMut(&mut [f64])) -> Vec<f64> {
        match self {
            Self::Features(columns) => features[columns.clone()].into(),
            Self::Pixels { start, image } => {
                image.arranged(&features[*start..][..image.shape().size()], |value| value * image.gain)
            }
            Self::Angles(angles) => {
                angles.iter().map(|angle| features[angle.column] * angle.rate + angle.offset).collect()
            }
            Self::State { initial, .. } => {
                let mut kept: Vec<f64> = hidden_state.iter().map(|&value| value.into()).collect();
                watch(&mut kept);
                kept.iter().zip(initial).map(|(kept, &initial)| kept + f64::from(initial)).collect()
            }
        }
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
