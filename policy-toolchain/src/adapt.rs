//! Folds an environment's wrappers and history into a policy that was made behind them.

use std::sync::Arc;

use simulator::internal::{Adapter, Affine, Setup};

use crate::activation::Activation;
use crate::graph::{FloatPolicy, Head, Kind, Normalizer};
use crate::operators::{self, Dense};

/// A dense layer that only rescales this many outputs is still small.
const MAX_DENSE_OUTPUTS: usize = 64;

/// Turns a valid policy for `adapter.spec()` into the one that acts the same in the environment itself.
pub fn fold_adapter(mut policy: FloatPolicy, adapter: &Adapter, setup: &Setup) -> FloatPolicy {
    if !adapter.angles.is_empty() {
        policy.fold_angles(&adapter.angles);
    }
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
    let Normalizer { mean, std_dev, bounds } =
        policy.normalizer.get_or_insert_with(|| Normalizer::identity(inputs));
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

/// Multiplies the outputs of each action by a gain, and adds an offset.
pub(crate) fn scale_outputs(policy: &mut FloatPolicy, gains_and_offsets: &[[f32; 2]]) {
    let each = gains_and_offsets
        .iter()
        .zip(policy.head_widths())
        .flat_map(|(pair, width)| vec![pair.map(f64::from); width]);
    let each: Vec<[f64; 2]> = each.collect();
    let outputs = each.len();
    let graph = &mut policy.graph;
    graph.then(operators::Affine::unclipped(each), Activation::Identity);
    graph.simplify();
    // What the last layer could not take in becomes a dense layer, as every build of the runtime has those.
    if let Some(last) = graph.nodes()[graph.output()]
        .downcast::<operators::Affine>()
        .filter(|last| !last.clips() && outputs <= MAX_DENSE_OUTPUTS)
    {
        let dense = Dense::identity(outputs)
            .scaled(&last.gains_and_offsets, outputs)
            .expect("the gains repeat over the outputs");
        graph.replace(graph.output(), Kind::Operator(Arc::new(dense)));
    }
}
