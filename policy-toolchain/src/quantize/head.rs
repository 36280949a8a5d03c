//! The layers that turn the last activations into actions.

use anyhow::Result;
use policy_runtime::internal::{ActionScaling, Number, Operation};
use simulator::Field;

use super::fixed_point::resolution;
use crate::activation::Activation;
use crate::adapt::scale_outputs;
use crate::graph::{FloatPolicy, Head};
use crate::integer::{
    ActionNeed, Activations, Consumer, HEADROOM, MAX_ACTIVATION, PROBE_HEADROOM, Quantizing, RealChannel,
    StatsBySource, largest,
};
use crate::operators::{Gather, Identity};
use crate::tensor::cyclic;

/// Simplifies the graph, and ends it in a node that can take a tanh head and noise without any other reader's seeing them.
pub(super) fn with_own_output(mut policy: FloatPolicy) -> FloatPolicy {
    if policy.head == Head::Tanh && policy.has_choices() {
        policy = with_tanh_as_layers(policy);
    }
    let graph = &mut policy.graph;
    graph.simplify();
    let last = &graph.nodes()[graph.output()];
    let is_own = graph.readers()[graph.output()] == 1
        && last.activation == Activation::Identity
        && last.operator().is_some_and(|operator| operator.takes_activation());
    if !is_own && (policy.head == Head::Tanh || policy.std_devs.is_some()) {
        graph.then(Identity, Activation::Identity);
    }
    policy
}

/// Makes an action with no fraction bits the nearest whole number, by adding a half where the runtime would round it down.
pub(super) fn with_halves(mut policy: FloatPolicy) -> FloatPolicy {
    let is_whole = |field: &Field| field.fraction_bits == 0 && field.domain.choices().is_none();
    if !policy.spec.actions.iter().any(is_whole) {
        return policy;
    }
    if policy.head == Head::Tanh {
        policy = with_tanh_as_layers(policy);
    }
    let halves: Vec<[f32; 2]> =
        policy.spec.actions.iter().map(|field| [1.0, 0.5 * f32::from(is_whole(field))]).collect();
    scale_outputs(&mut policy, &halves);
    policy
}

/// Turns a tanh head into layers. Noise would then come after the tanh, so such a file gives only its likeliest action.
fn with_tanh_as_layers(mut policy: FloatPolicy) -> FloatPolicy {
    let values = policy.graph.output();
    let squashed = policy.graph.then(Identity, Activation::Tanh);
    if policy.has_choices() {
        let operands = policy
            .spec
            .actions
            .iter()
            .flat_map(|field| vec![u32::from(field.domain.choices().is_none()); field.domain.width()]);
        let sources: Vec<_> = operands.zip(0..).map(|(operand, index)| Some([operand, index])).collect();
        policy
            .graph
            .push(Gather { sources, ..Gather::of(0..policy.head_widths().sum()) }, &[values, squashed]);
    }
    let stretch = |field: &Field| {
        let (low, high) = field.domain.bounds();
        if field.domain.choices().is_some() { [1.0, 0.0] } else { [0.5 * (high - low), low.midpoint(high)] }
    };
    let stretches: Vec<[f32; 2]> = policy.spec.actions.iter().map(stretch).collect();
    scale_outputs(&mut policy, &stretches);
    FloatPolicy { head: Head::Clip, std_devs: None, ..policy }
}

/// Returns what the action with this index needs of its outputs.
fn need(policy: &FloatPolicy, index: usize) -> ActionNeed {
    let field = &policy.spec.actions[index];
    if field.domain.choices().is_some() {
        return ActionNeed::Logit;
    }
    // A whole number has had a half added, and is then rounded down.
    let half = if field.fraction_bits == 0 { 0.5 } else { 0.0 };
    let bound = half + largest(policy.action_limits(index).map(f64::from));
    ActionNeed::Continuous { bound, noise: policy.std_devs.as_ref().map_or(0.0, |all| all[index].into()) }
}

/// Returns what each of the last layer's outputs must hold.
fn needs(policy: &FloatPolicy) -> Vec<ActionNeed> {
    policy.head_widths().enumerate().flat_map(|(index, width)| vec![need(policy, index); width]).collect()
}

pub(super) fn consumer(policy: &FloatPolicy) -> Consumer {
    if policy.head == Head::Argmax { Consumer::OneScale } else { Consumer::Actions(needs(policy)) }
}

/// Returns the greatest magnitude that each action needs room for, before its limits. A tanh can reach those.
pub(super) fn reach(policy: &FloatPolicy, outputs: &StatsBySource) -> Vec<f64> {
    let reach = |(index, start): (usize, usize)| {
        let (visited, probed) = (outputs.visited[start], outputs.probed[start]);
        let seen = [
            HEADROOM * largest([visited.least, visited.greatest]),
            PROBE_HEADROOM * largest([probed.least, probed.greatest]),
        ];
        if policy.head == Head::Clip { need(policy, index).covering(largest(seen)) } else { f64::INFINITY }
    };
    policy.head_starts().into_iter().enumerate().map(reach).collect()
}

pub(super) fn add_noise(q: &mut Quantizing, policy: &FloatPolicy, means: Activations) -> Activations {
    let Some(std_devs) = &policy.std_devs else { return means };
    let quantized = |(&std_dev, scale): (&f32, &f64)| {
        (f64::from(std_dev) / scale).min(MAX_ACTIVATION * MAX_ACTIVATION) as f32
    };
    let noise = Operation::Noise(std_devs.iter().zip(means.scales.iter().cycle()).map(quantized).collect());
    Activations { node: q.push(noise, &[&means], 0, Vec::new(), Vec::new()).node, ..means }
}

/// Returns the outputs with no offsets, and with one scale for the logits of each action.
pub(super) fn conform(
    q: &mut Quantizing,
    policy: &FloatPolicy,
    outputs: &Activations,
) -> Result<Activations> {
    let spans = || {
        policy.head_starts().into_iter().zip(policy.head_widths()).map(|(start, width)| start..start + width)
    };
    let is_even = spans().all(|span| {
        span.clone().all(|index| cyclic(&outputs.scales, index) == cyclic(&outputs.scales, span.start))
    });
    if is_even && outputs.offsets.iter().all(|&offset| offset == 0.0) {
        return Ok(outputs.clone());
    }
    let mut scales = outputs.channel_scales(outputs.length);
    for span in spans() {
        let coarsest = largest(scales[span.clone()].iter().copied());
        scales[span].fill(coarsest);
    }
    q.affine(outputs, &[RealChannel::UNCHANGED], scales)
}

/// Appends an `argmax` for each discrete action, and an `output` for each run of continuous ones.
pub(super) fn push(q: &mut Quantizing, policy: &FloatPolicy, outputs: &Activations) {
    let mut operations = Vec::new();
    for (index, (field, start)) in policy.spec.actions.iter().zip(policy.head_starts()).enumerate() {
        let scale = cyclic(&outputs.scales, start);
        let continuous = || scaling(policy.head, field, policy.action_limits(index), scale);
        match (field.domain.choices(), operations.last_mut()) {
            (Some(choices), _) => {
                operations.push(Operation::Argmax { choices: choices as usize, logit_scale: scale as f32 })
            }
            (None, Some(Operation::Output(earlier))) => earlier.push(continuous()),
            (None, _) => operations.push(Operation::Output(vec![continuous()])),
        }
    }
    for operation in operations {
        q.push(operation, &[outputs], 0, Vec::new(), Vec::new());
    }
}

fn scaling(head: Head, field: &Field, [least, greatest]: [f32; 2], scale: f64) -> ActionScaling {
    let (low, high) = field.domain.bounds();
    let (centre, stretch) =
        if head == Head::Tanh { (low.midpoint(high), 0.5 * (high - low)) } else { (0.0, 1.0) };
    let gain = scale * f64::from(stretch) / resolution(field.fraction_bits);
    let multiplier = |shift: u16| (gain * (1u64 << shift) as f64).round();
    let shift = (0..32).rfind(|&shift| multiplier(shift) <= i32::MAX.into()).unwrap_or(0);
    // Rounded inwards, so that no action lies outside the space.
    let fixed = |value: f32| f64::from(value) / resolution(field.fraction_bits);
    let low = fixed(least).ceil() as i32;
    let high = fixed(greatest).floor() as i32;
    ActionScaling {
        low: low.min(high),
        high,
        offset: centre.to_fixed(field.fraction_bits.into()),
        multiplier: multiplier(shift) as i32,
        shift,
        fraction_bits: field.fraction_bits.into(),
    }
}
