//! The layers that turn the last activations into actions.

use policy_runtime::internal::{ActionScaling, Number, Operation};
use simulator::Field;

use super::fixed_point::resolution;
use super::network::{Stats, StatsBySource};
use super::{HEADROOM, MAX_ACTIVATION, PROBE_HEADROOM, largest};
use crate::graph::{FloatPolicy, Head};

/// A mean that is this many standard deviations past a bound is clipped to it whatever the noise.
const NOISE_REACH: f64 = 4.0;
/// Bounds that are wider than this many times the calibrated range would waste too many bits.
const MAX_BOUNDS_RATIO: f64 = 16.0;

/// Returns the greatest magnitude that each action needs room for, before its limits. A tanh can reach those.
pub(super) fn reach(policy: &FloatPolicy, outputs: &StatsBySource) -> Vec<f64> {
    let reach = |(index, (visited, probed)): (usize, (&Stats, &Stats))| {
        let seen = [
            HEADROOM * largest([visited.least, visited.greatest]),
            PROBE_HEADROOM * largest([probed.least, probed.greatest]),
        ];
        if policy.head == Head::Clip { covering(policy, index, largest(seen)) } else { f64::INFINITY }
    };
    outputs.visited.iter().zip(&outputs.probed).enumerate().map(reach).collect()
}

/// Returns the range that an output needs for the action with this index, if calibration asks for `seen`.
fn covering(policy: &FloatPolicy, index: usize, seen: f64) -> f64 {
    // A whole number has had a half added, and is then rounded down.
    let half = if policy.spec.actions[index].fraction_bits == 0 { 0.5 } else { 0.0 };
    let bound = half + largest(policy.action_limits(index).map(f64::from));
    let noise = policy.std_devs.as_ref().map_or(0.0, |all| NOISE_REACH * f64::from(all[index]));
    noise + if bound <= MAX_BOUNDS_RATIO * (seen + noise) { bound } else { seen }
}

/// Makes each output reach its action's bounds, and no further, as the rest is clipped.
pub(super) fn cover_action_bounds(policy: &FloatPolicy, ranges: &mut [f64]) {
    let seen = ranges.to_vec();
    ranges.fill(0.0);
    for (index, channel) in (0..policy.spec.actions.len()).zip((0..seen.len()).cycle()) {
        ranges[channel] = covering(policy, index, seen[channel]).max(ranges[channel]);
    }
}

pub(super) fn noise(policy: &FloatPolicy, scales: &[f64]) -> Option<Operation> {
    let quantized = |(&std_dev, scale): (&f32, &f64)| {
        (f64::from(std_dev) / scale).min(MAX_ACTIVATION * MAX_ACTIVATION) as f32
    };
    Some(Operation::Noise(
        policy.std_devs.as_ref()?.iter().zip(scales.iter().cycle()).map(quantized).collect(),
    ))
}

pub(super) fn actions(policy: &FloatPolicy, scales: &[f64]) -> Vec<Operation> {
    if policy.head == Head::Argmax {
        return policy
            .head_widths()
            .map(|choices| Operation::Argmax { choices, logit_scale: scales[0] as f32 })
            .collect();
    }
    let scalings =
        scales.iter().cycle().take(policy.spec.actions.len()).enumerate().map(|(index, &scale)| {
            scaling(policy.head, &policy.spec.actions[index], policy.action_limits(index), scale)
        });
    vec![Operation::Output(scalings.collect())]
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
