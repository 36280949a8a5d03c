//! Tabulates a smooth function over a value's range.

use anyhow::Result;
use policy_runtime::internal::{Operation, Width};

use super::{Activations, Consumer, MAX_ACTIVATION, Quantizing, RealChannel, largest};

const MAX_BITS: u32 = 12;
/// A table may span this many times the stretch in which its function moves. A wider operand is clipped first.
const MAX_WASTE: f64 = 4.0;
/// A table's error need never be below this, in output levels, as rounding its result leaves as much.
const MIN_TOLERANCE: f64 = 0.5;

impl Quantizing<'_> {
    /// Passes a value through a table of a function. The visited states need only `visited_share` of the value's range.
    pub(crate) fn tabulate(
        &mut self,
        input: &Activations,
        function: impl Fn(f64) -> f64,
        visited_share: f64,
    ) -> Result<Activations> {
        let input = match self.calibrated.activation.flat_beyond() {
            // An operand with several readers may reach far beyond where this function stops moving.
            Some(flat) if largest(input.scales.iter().copied()) * MAX_ACTIVATION > MAX_WASTE * flat => {
                let scale = flat / (MAX_ACTIVATION - 1.0);
                self.affine(
                    input,
                    &[RealChannel { bounds: [-flat, flat], ..RealChannel::UNCHANGED }],
                    vec![scale],
                )?
            }
            _ => self.conform(input, 1)?,
        };
        let precision = match self.next {
            Consumer::Weights { width, .. } => *width,
            // No weights follow whose rounding would hide the table's error, and a gate may apply it over and over.
            Consumer::Any => Width::Int16,
            Consumer::OneScale | Consumer::Gates { .. } | Consumer::Actions(_) => self.width,
        };
        let (table, scale) = shortest(function, input.scales[0], precision, visited_share);
        // The samples go through the table itself, so that the next layer's biases make up for its mean error.
        self.emit(Operation::Table(table), &[&input], input.length, vec![scale])
    }
}

/// Returns the shortest lookup table that is about as exact as weights of this `precision`, and the scale of its results.
fn shortest(
    function: impl Fn(f64) -> f64,
    input_scale: f64,
    precision: Width,
    visited_share: f64,
) -> (Vec<i16>, f64) {
    let at = |share: f64| function((2.0 * share - 1.0) * 32768.0 * input_scale);
    let scale = largest((0..=1 << MAX_BITS).map(|end| at(f64::from(end) / f64::from(1 << MAX_BITS))))
        / MAX_ACTIVATION;
    let scale = scale.max(f64::from(f32::MIN_POSITIVE));
    let ends = |bits: u32| -> Vec<f64> {
        (0..=1 << bits).map(|end| at(f64::from(end) / f64::from(1 << bits)) / scale).collect()
    };

    let tolerance = (visited_share * if precision == Width::Int8 { 8.0 } else { 1.0 }).max(MIN_TOLERANCE);
    // A straight line strays furthest from a smooth curve near its middle.
    let error = |bits| {
        largest(ends(bits + 1).array_windows().step_by(2).map(|[a, middle, b]| a.midpoint(*b) - middle))
    };
    // The search starts from the longest table, as the middles of a short one can all miss a narrow bend.
    let bits = (1..MAX_BITS).rfind(|&bits| error(bits) > tolerance).map_or(1, |too_few| too_few + 1);

    (ends(bits).iter().map(|end| end.round() as i16).collect(), scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bend_that_is_narrow_beside_the_range_is_not_missed() {
        let (ends, scale) = shortest(
            |x| crate::activation::Activation::Swish.apply(x),
            200.0 / MAX_ACTIVATION,
            Width::Int16,
            1.0,
        );
        let dip = f64::from(*ends.iter().min().unwrap()) * scale;
        assert!((dip + 0.278).abs() < 0.01, "{dip} in {} ends", ends.len());
    }
}
