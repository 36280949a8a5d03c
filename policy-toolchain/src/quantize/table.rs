//! Tabulates a smooth activation over a layer's range.

use policy_runtime::internal::{Operation, Width};
use rayon::prelude::*;

use super::{Activations, FULL_SCALE, largest};
use crate::Activation;

const MOST_BITS: u32 = 12;

/// The shortest table that is about as exact as weights of this `precision`. `activations` must
/// share one step, and are passed through the function.
pub(super) fn apply(activation: Activation, precision: Width, activations: &mut Activations) -> Operation {
    let input_step = activations.steps[0];
    let at = |share: f64| activation.apply((2.0 * share - 1.0) * 32768.0 * input_step);
    let step =
        largest((0..=1 << MOST_BITS).map(|end| at(f64::from(end) / f64::from(1 << MOST_BITS)))) / FULL_SCALE;
    let ends = |bits: u32| -> Vec<f64> {
        (0..=1 << bits).map(|end| at(f64::from(end) / f64::from(1 << bits)) / step).collect()
    };

    let tolerance = if precision == Width::Int8 { 8.0 } else { 1.0 };
    // A straight line strays furthest from a smooth curve near its middle.
    let error = |bits| {
        largest(ends(bits + 1).array_windows().step_by(2).map(|[a, middle, b]| a.midpoint(*b) - middle))
    };
    // From the longest, as the middles of a short table can all miss a narrow bend.
    let bits = (1..MOST_BITS).rfind(|&bits| error(bits) > tolerance).map_or(1, |too_few| too_few + 1);

    activations.samples.par_iter_mut().flatten_iter().for_each(|value| {
        *value = (activation.apply(f64::from(*value) * input_step) / step).round() as i16;
    });
    activations.steps.fill(step);
    Operation::Table(ends(bits).iter().map(|end| end.round() as i16).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bend_that_is_narrow_beside_the_range_is_not_missed() {
        let mut activations = Activations { steps: vec![200.0 / FULL_SCALE], samples: Vec::new() };
        let Operation::Table(ends) = apply(Activation::Swish, Width::Int16, &mut activations) else {
            panic!()
        };
        let dip = f64::from(*ends.iter().min().unwrap()) * activations.steps[0];
        assert!((dip + 0.278).abs() < 0.01, "{dip} in {} ends", ends.len());
    }
}
