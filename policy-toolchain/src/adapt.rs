//! Folds an environment's wrappers and history into a policy that was made behind them.

use simulator::internal::{Adapter, Affine, Setup};

use crate::graph::{Layer, Normalizer};
use crate::{Activation, FloatPolicy, Head};

/// Turns a valid policy for `adapter.spec()` into the one that acts the same in the environment itself.
pub fn fold_adapter(mut policy: FloatPolicy, adapter: &Adapter, setup: &Setup) -> FloatPolicy {
    if !adapter.inputs.is_empty() {
        fold_inputs(&mut policy, &adapter.inputs);
    }
    if !adapter.actions.is_empty() {
        fold_actions(&mut policy, &adapter.actions);
    }
    policy.spec = adapter.encoding.spec.clone();
    policy.spec.observations = adapter.encoding.features();
    FloatPolicy { encoding: adapter.encoding.clone(), setup: setup.clone(), ..policy }
}

fn fold_inputs(policy: &mut FloatPolicy, affines: &[Affine]) {
    let inputs = policy.spec.observations.len();
    let Normalizer { mean, std_dev, bounds } = policy.normalizer.get_or_insert_with(|| Normalizer {
        mean: vec![0.0; inputs],
        std_dev: vec![1.0; inputs],
        bounds: vec![[f64::NEG_INFINITY, f64::INFINITY]; inputs],
    });
    for (index, affine) in affines.iter().enumerate() {
        let [low, high] = bounds[index];
        bounds[index] = [affine.low, affine.high]
            .map(|bound| ((f64::from(bound) - mean[index]) / std_dev[index]).clamp(low, high));
        let [scale, offset] = [affine.scale, affine.offset].map(f64::from);
        (mean[index], std_dev[index]) = ((mean[index] - offset) / scale, std_dev[index] / scale);
    }
}

fn fold_actions(policy: &mut FloatPolicy, affines: &[Affine]) {
    for (limits, affine) in policy.limits.iter_mut().zip(affines) {
        *limits = limits.map(|limit| affine.apply(limit));
    }
    // A tanh head stretches to whatever bounds its actions have.
    if policy.head == Head::Tanh {
        return;
    }
    for (std_dev, affine) in policy.std_devs.iter_mut().flatten().zip(affines) {
        *std_dev *= affine.scale;
    }
    scale_outputs(policy, &affines.iter().map(|affine| [affine.scale, affine.offset]).collect::<Vec<_>>());
}

/// Multiplies each output by a gain and adds an offset, in the last layer if that is linear, or else in a new one.
pub(crate) fn scale_outputs(policy: &mut FloatPolicy, gains_and_offsets: &[[f32; 2]]) {
    let outputs = gains_and_offsets.len();
    if !matches!(policy.layers.last(), Some(Layer::Dense(last)) if last.activation == Activation::Identity) {
        let weights = (0..outputs.pow(2)).map(|index| f32::from(index % (outputs + 1) == 0));
        *policy = policy.clone().dense(weights.collect(), vec![0.0; outputs], Activation::Identity);
    }
    let last = policy.layers.last_mut().and_then(Layer::weighted_mut).expect("there is one by now");
    let inputs = last.weights.len() / outputs;
    for ((row, bias), [gain, offset]) in
        last.weights.chunks_mut(inputs).zip(&mut last.bias).zip(gains_and_offsets)
    {
        row.iter_mut().for_each(|weight| *weight *= gain);
        *bias = *bias * gain + offset;
    }
}
