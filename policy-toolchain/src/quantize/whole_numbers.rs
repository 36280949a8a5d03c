//! Makes an action with no fraction bits the nearest whole number, where the runtime would round it down.

use crate::graph::Layer;
use crate::{Activation, FloatPolicy, Head};

/// Adds a half to each such action. A tanh head first becomes layers, as the half must come after it.
pub(super) fn add_halves(mut policy: FloatPolicy) -> FloatPolicy {
    let fields = policy.spec.actions.clone();
    if policy.head == Head::Argmax || fields.iter().all(|field| field.fraction_bits > 0) {
        return policy;
    }
    // Each action is a gain times an output, plus an offset.
    let mut lines: Vec<[f32; 2]> =
        fields.iter().map(|field| [1.0, 0.5 * f32::from(field.fraction_bits == 0)]).collect();
    if policy.head == Head::Tanh {
        for ([gain, offset], field) in lines.iter_mut().zip(&fields) {
            let (low, high) = field.domain.bounds();
            (*gain, *offset) = (0.5 * (high - low), *offset + low.midpoint(high));
        }
        // Noise would now come after the tanh, so such a file gives only its likeliest action.
        policy = FloatPolicy { head: Head::Clip, deviations: None, ..policy }.activation(Activation::Tanh);
    }
    match policy.layers.last_mut() {
        Some(Layer::Dense(last)) if last.activation == Activation::Identity => {
            last.bias.iter_mut().zip(lines).for_each(|(bias, [_, offset])| *bias += offset);
            policy
        }
        _ => {
            let mut weights = vec![0.0; lines.len().pow(2)];
            weights
                .iter_mut()
                .step_by(lines.len() + 1)
                .zip(&lines)
                .for_each(|(weight, [gain, _])| *weight = *gain);
            policy.dense(weights, lines.iter().map(|[_, offset]| *offset).collect(), Activation::Identity)
        }
    }
}
