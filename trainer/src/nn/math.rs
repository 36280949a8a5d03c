//! Elementary functions with no branch or call, so that a loop over them vectorises.

use std::f32::consts::{LN_2, LOG2_E};

/// Beyond this, exp is too large or too small to matter in ELU and SiLU, and is still a normal float.
const MAX_EXPONENT: f32 = 80.0;

/// Approximates tanh to within a few units in the last place.
#[inline(always)]
pub(crate) fn tanh(value: f32) -> f32 {
    const SATURATED: f32 = 10.0;
    let growth = exp2_minus_one(value.clamp(-SATURATED, SATURATED) * (2.0 * LOG2_E));
    growth / (growth + 2.0)
}

#[inline(always)]
pub(crate) fn elu(value: f32) -> f32 {
    let below_zero = exp2_minus_one(value.clamp(-MAX_EXPONENT, 0.0) * LOG2_E);
    if value < 0.0 { below_zero } else { value }
}

#[inline(always)]
pub(crate) fn sigmoid(value: f32) -> f32 {
    1.0 / (2.0 + exp2_minus_one(value.clamp(-MAX_EXPONENT, MAX_EXPONENT) * -LOG2_E))
}

/// Returns e to a power from -80 to 80.
#[inline(always)]
pub(crate) fn exp(value: f32) -> f32 {
    let [power, growth] = exp2_parts(value * LOG2_E);
    power * growth + power
}

/// Returns ln(1 + value) for a value from 0 to 1, by the series of 2 artanh.
#[inline(always)]
pub(crate) fn ln_one_plus(value: f32) -> f32 {
    let ratio = value / (2.0 + value);
    let mut series = 2.0 / 13.0;
    for odd in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (ratio * ratio) + 2.0 / odd;
    }
    series * ratio
}

#[inline(always)]
fn exp2_minus_one(exponent: f32) -> f32 {
    let [power, growth] = exp2_parts(exponent);
    power * growth + (power - 1.0)
}

/// Splits a power of two into the nearest whole one, and the share by which it exceeds that.
#[inline(always)]
fn exp2_parts(exponent: f32) -> [f32; 2] {
    // Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let rounded = exponent + ROUNDER;
    let rest = (exponent - (rounded - ROUNDER)) * LN_2;
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    // This is the Taylor series of exp(rest) - 1, which keeps its precision near zero.
    let mut series = 1.0 / 5040.0;
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0] {
        series = series * rest + 1.0 / factorial;
    }
    [power, series * rest]
}

#[cfg(test)]
mod tests {
    #[test]
    fn tanh_keeps_its_relative_precision_everywhere() {
        let grid = (-12_000..12_000).map(|step| step as f32 / 1000.0);
        for value in grid.chain([1e-30, -1e-6, 1e30, f32::NEG_INFINITY]) {
            let found = super::tanh(value);
            let expected = f64::from(value).tanh() as f32;
            assert!((found - expected).abs() <= 5e-7 * expected.abs(), "{value}: {found} against {expected}");
        }
        assert!(super::tanh(f32::NAN).is_nan());
    }

    #[test]
    fn exp_and_the_logarithm_keep_their_precision_in_their_ranges() {
        for step in 0..=16_000 {
            let exponent = step as f32 / 100.0 - 80.0;
            let share = step as f32 / 16_000.0;
            let pairs = [
                (super::exp(exponent), f64::from(exponent).exp(), 1e-5),
                (super::ln_one_plus(share), f64::from(share).ln_1p(), 4e-7),
            ];
            for (found, expected, tolerance) in pairs {
                assert!(
                    (f64::from(found) - expected).abs() <= tolerance * expected,
                    "{found} against {expected}"
                );
            }
        }
    }

    #[test]
    fn elu_and_the_sigmoid_keep_their_precision_everywhere() {
        let grid = (-30_000..30_000).map(|step| step as f32 / 1000.0);
        for value in grid.chain([0.0, -1e-20, 1e30, -1e30]) {
            let exact = f64::from(value);
            let elu = if exact < 0.0 { exact.exp_m1() } else { exact };
            for (found, expected) in
                [(super::elu(value), elu), (super::sigmoid(value), 1.0 / (1.0 + (-exact).exp()))]
            {
                let error = (f64::from(found) - expected).abs();
                assert!(error <= 3e-6 * expected.abs() + 1e-30, "{value}: {found} against {expected}");
            }
        }
        assert!(super::elu(f32::NAN).is_nan() && super::sigmoid(f32::NAN).is_nan());
    }
}
