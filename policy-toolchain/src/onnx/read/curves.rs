//! Recognises an activation by its values, however many nodes an exporter has decomposed it into.

use crate::activation::Activation;

/// A function matches an activation within this error, which GELU's tanh approximation stays within.
const TOLERANCE: f64 = 1e-3;
/// The values at these inputs give an activation's parameters: its gain, its slope below zero, and its floor.
const LANDMARKS: [f32; 3] = [1.0, -1.0, -30.0];
/// From here on an exponential may overflow a float, and a gate's rounding error grows with the value that it gates.
const FAR: f32 = 40.0;

/// Returns where to evaluate the function.
pub(super) fn probes() -> Vec<f32> {
    let near = (-32..=32).map(|step| step as f32 / 4.0);
    // A ReLU that is capped at 20 differs from a plain one only far from zero.
    let far = (2..=10).flat_map(|power| [-1.0, 1.0].map(|sign| sign * 4f32.powi(power)));
    LANDMARKS.into_iter().chain(near).chain(far).collect()
}

/// Returns the activation that gives `results` at the probes, and the factor on it.
pub(super) fn recognise(results: &[f32]) -> Option<(Activation, f64)> {
    use Activation::*;
    let &[above, below, floor] = results.first_chunk()?;
    let fit = |activation: Activation| {
        let factor = f64::from(above) / activation.apply(1.0);
        let miss = |(probe, result): (f32, &f32)| {
            let expected = activation.apply(probe.into());
            let size = expected.abs().max(1.0).max(f64::from(probe.abs() / FAR));
            (f64::from(*result) / factor - expected).abs() / size
        };
        let is_computed = |(probe, result): &(f32, &f32)| probe.abs() < FAR || result.is_finite();
        let worst = probes().into_iter().zip(results).filter(is_computed).map(miss).max_by(f64::total_cmp)?;
        // Rounding in the probes must not become a factor that needs a layer of its own.
        let factor = if (factor - 1.0).abs() < TOLERANCE { 1.0 } else { factor };
        (worst <= TOLERANCE).then_some((worst, activation, factor))
    };
    let known = [
        Relu,
        Tanh,
        Sigmoid,
        Swish,
        Softplus,
        Mish,
        Gelu,
        Softsign,
        LeakyRelu(-below / above),
        Elu(-floor / above),
    ];
    let best = known.into_iter().filter_map(fit).min_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, activation, factor)| (activation, factor))
}
