//! Tabulates a smooth activation over a layer's range.

use policy_runtime::internal::{Operation, Width, interpolate};
use rayon::prelude::*;

use super::{Activations, MAX_ACTIVATION, largest};
use crate::activation::Activation;

const MAX_BITS: u32 = 12;
/// A table's error need never be below this, in output levels, as rounding its result leaves as much.
const MIN_TOLERANCE: f64 = 0.5;

/// Returns the shortest lookup table that is about as exact as weights of this `precision`, and passes `activations`
/// through it. They must share one scale. The visited states need only `visited_share` of their range.
pub(super) fn apply(
    activation: Activation,
    precision: Width,
    visited_share: f64,
    activations: &mut Activations,
) -> Operation {
    let input_scale = activations.scales[0];
    let at = |share: f64| activation.apply((2.0 * share - 1.0) * 32768.0 * input_scale);
    let scale = largest((0..=1 << MAX_BITS).map(|end| at(f64::from(end) / f64::from(1 << MAX_BITS))))
        / MAX_ACTIVATION;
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

    // The samples go through the table itself, so that the next layer's biases make up for its mean error.
    let table: Vec<i16> = ends(bits).iter().map(|end| end.round() as i16).collect();
    activations.samples.par_iter_mut().for_each(|sample| {
        interpolate(&table, 16 - bits, sample).expect("the table has both ends of every segment")
    });
    activations.scales.fill(scale);
    Operation::Table(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bend_that_is_narrow_beside_the_range_is_not_missed() {
        let mut activations = Activations { scales: vec![200.0 / MAX_ACTIVATION], samples: Vec::new() };
        let Operation::Table(ends) = apply(Activation::Swish, Width::Int16, 1.0, &mut activations) else {
            panic!()
        };
        let dip = f64::from(*ends.iter().min().unwrap()) * activations.scales[0];
        assert!((dip + 0.278).abs() < 0.01, "{dip} in {} ends", ends.len());
    }
}
