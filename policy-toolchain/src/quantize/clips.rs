//! Clips each frame of a history at its own normaliser's bounds, where one input range for all frames cannot.

use super::InputRange;
use super::ranges::clip;
use crate::activation::Activation;
use crate::graph::{Dense, FloatPolicy, Layer};

/// Returns an equivalent policy in which no normaliser's clip lies inside an input's range, or `None` if none did. A
/// new first layer of ReLUs does the clipping, as `clip(x) = low + relu(x - low) - relu(x - high)`.
pub(super) fn spell_out(policy: &FloatPolicy, ranges: &[InputRange]) -> Option<FloatPolicy> {
    let normalizer = policy.normalizer.as_ref()?;
    let inputs = ranges.len();
    // Each unit is a column, the normalised value at which it bends, and its sign in the column's sum.
    let mut units = Vec::new();
    let mut lows = Vec::new();
    let mut is_needed = false;
    for (column, range) in ranges.iter().enumerate() {
        let [low, high] = clip(policy, column);
        let normalized =
            |value: f32| ((f64::from(value) - normalizer.mean[column]) / normalizer.std_dev[column]) as f32;
        lows.push(normalized(low.max(range.low)));
        units.push((column, lows[column], 1.0));
        units.extend((high < range.high).then(|| (column, normalized(high), -1.0)));
        is_needed |= low > range.low || high < range.high;
    }
    let Layer::Dense(first) = policy.layers.first().filter(|_| is_needed)? else { return None };

    let selects =
        |&(column, ..): &(usize, f32, f32)| (0..inputs).map(move |input| f32::from(input == column));
    let clips = Dense {
        weights: units.iter().flat_map(selects).collect(),
        bias: units.iter().map(|(_, bend, _)| -bend).collect(),
        activation: Activation::Relu,
    };
    let rows = || first.weights.chunks(inputs);
    let at_lows = |row: &[f32]| row.iter().zip(&lows).map(|(weight, low)| weight * low).sum::<f32>();
    let reader = Dense {
        weights: rows().flat_map(|row| units.iter().map(|&(column, _, sign)| sign * row[column])).collect(),
        bias: rows().zip(&first.bias).map(|(row, bias)| bias + at_lows(row)).collect(),
        activation: first.activation,
    };
    let mut policy = policy.clone();
    policy.layers.splice(..1, [clips, reader].map(Layer::Dense));
    Some(policy)
}
