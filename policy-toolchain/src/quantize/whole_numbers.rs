//! Makes an action with no fraction bits the nearest whole number, where the runtime would round it down.

use crate::activation::Activation;
use crate::adapt::scale_outputs;
use crate::graph::{FloatPolicy, Head};

/// Adds a half to each action that has no fraction bits. A tanh head first becomes layers, as the half must come after
/// it.
pub(super) fn add_halves(mut policy: FloatPolicy) -> FloatPolicy {
    let fields = policy.spec.actions.clone();
    if policy.head == Head::Argmax || fields.iter().all(|field| field.fraction_bits > 0) {
        return policy;
    }
    // Each action is a gain times an output, plus an offset.
    let mut affines: Vec<[f32; 2]> =
        fields.iter().map(|field| [1.0, 0.5 * f32::from(field.fraction_bits == 0)]).collect();
    if policy.head == Head::Tanh {
        for ([gain, offset], field) in affines.iter_mut().zip(&fields) {
            let (low, high) = field.domain.bounds();
            (*gain, *offset) = (0.5 * (high - low), *offset + low.midpoint(high));
        }
        // Noise would now come after the tanh, so such a file gives only its likeliest action.
        policy = FloatPolicy { head: Head::Clip, std_devs: None, ..policy }.activation(Activation::Tanh);
    }
    scale_outputs(&mut policy, &affines);
    policy
}
