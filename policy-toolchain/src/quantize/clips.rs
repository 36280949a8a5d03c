//! Clips each frame of a history at its own normaliser's bounds, where one input range for all frames cannot.

use std::sync::Arc;

use super::InputRange;
use super::ranges::clip;
use crate::activation::Activation;
use crate::graph::{FloatPolicy, Kind, Node};
use crate::operators::{Affine, Dense};

/// Returns an equivalent policy in which no normaliser's clip lies inside an input's range.
///
/// Before a dense layer, a new one of ReLUs does the clipping, as `clip(x) = low + relu(x - low) - relu(x - high)`. That keeps
/// a chain within the runtime's default features.
pub(super) fn spell_out(mut policy: FloatPolicy, ranges: &[InputRange]) -> FloatPolicy {
    let Some(normalizer) = &policy.normalizer else { return policy };
    let inputs = ranges.len();
    // Each unit is a column, the normalised value at which it bends, and its sign in the column's sum.
    let mut units = Vec::new();
    let mut lows = Vec::new();
    let mut is_needed = false;
    for (column, range) in ranges.iter().enumerate() {
        let [low, high] = clip(&policy, column);
        let normalized =
            |value: f32| ((f64::from(value) - normalizer.mean[column]) / normalizer.std_dev[column]) as f32;
        lows.push(normalized(low.max(range.low)));
        units.push((column, lows[column], 1.0));
        units.extend((high < range.high).then(|| (column, normalized(high), -1.0)));
        is_needed |= low > range.low || high < range.high;
    }
    if !is_needed {
        return policy;
    }
    let Some((index, first)) = policy.graph.first_dense() else {
        let clips = Affine::new(vec![[1.0, 0.0]], normalizer.bounds.clone());
        policy.graph.insert_after(0, Node::new(Arc::new(clips), &[]));
        return policy;
    };
    let selects =
        |&(column, ..): &(usize, f32, f32)| (0..inputs).map(move |input| f32::from(input == column));
    let clips = Dense {
        weights: units.iter().flat_map(selects).collect(),
        bias: units.iter().map(|(_, bend, _)| -bend).collect(),
    };
    let rows = || first.weights.chunks(inputs);
    let at_lows = |row: &[f32]| row.iter().zip(&lows).map(|(weight, low)| weight * low).sum::<f32>();
    let reader = Dense {
        weights: rows().flat_map(|row| units.iter().map(|&(column, _, sign)| sign * row[column])).collect(),
        bias: rows().zip(&first.bias).map(|(row, bias)| bias + at_lows(row)).collect(),
    };
    policy.graph.replace(index, Kind::Operator(Arc::new(reader)));
    policy.graph.insert_after(0, Node { activation: Activation::Relu, ..Node::new(Arc::new(clips), &[]) });
    policy
}
