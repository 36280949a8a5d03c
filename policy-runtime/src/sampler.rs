//! Random actions, in integers alone, so that a seed draws the same on every chip and from exported C source.
//!
//! docs/format.md defines the arithmetic.

use crate::fixed::Number;

/// The Taylor series of 2^-x in x, and of cos(πx/2) in x². Each has the sizes of its terms in Q30, from the last.
const EXP2: [u32; 10] =
    [109, 1419, 16_377, 165_394, 1_431_680, 10_327_387, 59_597_083, 257_941_248, 744_261_118, 1_073_741_824];
const COSINE: [u32; 7] = [506, 27_060, 987_048, 22_401_992, 272_375_560, 1_324_675_879, 1_073_741_824];
/// log₂ e in Q22.
const LOG2_E: i64 = 6_051_102;
/// 2 ln 2 in Q24.
const TWO_LN_2: u64 = 23_258_160;

/// A seeded source of randomness for [`ActOptions::sample`](crate::ActOptions::sample).
#[derive(Debug, Clone)]
pub struct Sampler {
    state: u64,
}

impl Sampler {
    /// The same seed gives the same actions on every target.
    pub const fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// Strictly between 0 and 1.
    #[doc(hidden)]
    pub fn uniform(&mut self) -> f32 {
        f32::from_fixed(self.fixed_uniform() as i32, 24)
    }

    /// A standard normal draw.
    #[doc(hidden)]
    pub fn normal(&mut self) -> f32 {
        f32::from_fixed(self.fixed_normal(), 24)
    }

    /// Returns an odd number below 2^24, from SplitMix64.
    fn fixed_uniform(&mut self) -> u32 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.state;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (bits >> 40) as u32 | 1
    }

    /// Returns a draw in Q24, by Box and Muller's method.
    fn fixed_normal(&mut self) -> i32 {
        let radius = radius(self.fixed_uniform());
        ((i64::from(radius) * i64::from(cosine(self.fixed_uniform()))) >> 30) as i32
    }
}

/// Sums a series whose signs alternate, at a point in Q32.
fn alternating(terms: &[u32], point: u32) -> i32 {
    let next = |sum: i32, &term: &u32| term as i32 - ((i64::from(sum) * i64::from(point)) >> 32) as i32;
    terms.iter().fold(0, next)
}

/// Returns sqrt(-2 ln u). Both are in Q24, and `uniform` is not zero.
fn radius(uniform: u32) -> i32 {
    let whole = uniform.leading_zeros() - 7;
    let (mut mantissa, mut logarithm) = (uniform << (6 + whole), whole << 24);
    // Squaring a mantissa doubles its logarithm, which brings out the next bit.
    for bit in (0..24).rev() {
        mantissa = ((u64::from(mantissa) * u64::from(mantissa)) >> 30) as u32;
        let carry = mantissa >> 31;
        logarithm -= carry << bit;
        mantissa >>= carry;
    }
    let square = u64::from(logarithm) * TWO_LN_2;
    let widen = |root: u32, bit: u32| {
        let tried = u64::from(root | 1 << bit);
        if tried * tried <= square { tried as u32 } else { root }
    };
    (0..27).rev().fold(0, widen) as i32
}

/// Returns the cosine in Q30 of an odd count of 2^-24 turns.
fn cosine(angle: u32) -> i32 {
    let quadrant = angle >> 22;
    let along = u64::from((if quadrant & 1 == 0 { angle } else { angle.wrapping_neg() }) << 10);
    let size = alternating(&COSINE, ((along * along) >> 32) as u32);
    if (quadrant + 1) & 2 == 0 { size } else { -size }
}

/// Returns `value × factor / 2^bits` to the nearest. The factor is not negative, and `value` is below 2^39 in size.
fn times(value: i64, factor: f32, bits: i32) -> i64 {
    let significand = i64::from(factor.to_bits() & 0x7f_ffff | 0x80_0000);
    let shift = 149 + bits - (factor.to_bits() >> 23) as i32;
    (((value * significand) >> shift.clamp(0, 62)) + 1) >> 1
}

/// Returns e^(-`steps` × `step`) in Q30.
fn odds(steps: u16, step: f32) -> u32 {
    let exponent = times(i64::from(steps) * LOG2_E, step, -2);
    if exponent >> 24 > 30 {
        0
    } else {
        alternating(&EXP2, (exponent as u32) << 8) as u32 >> (exponent >> 24)
    }
}

pub(crate) trait Draw {
    /// An index drawn from the softmax of the allowed logits, of which `best` is the greatest.
    fn choice(&mut self, logits: &[i16], allowed: Option<&[bool]>, best: i16, step: f32) -> Option<usize>;

    /// `mean` with Gaussian noise added.
    fn around(&mut self, mean: i16, deviation: f32) -> i16;
}

impl Draw for Sampler {
    fn choice(&mut self, logits: &[i16], allowed: Option<&[bool]>, best: i16, step: f32) -> Option<usize> {
        let mut sums = logits.iter().enumerate().scan(0, |sum: &mut u64, (index, &logit)| {
            if allowed.is_none_or(|allowed| allowed.get(index) == Some(&true)) {
                *sum += u64::from(odds(best.abs_diff(logit), step));
            }
            Some(*sum)
        });
        let (total, uniform) = (sums.clone().last()?, u64::from(self.fixed_uniform()));
        let drawn = (total >> 24) * uniform + (((total & 0xff_ffff) * uniform) >> 24);
        sums.position(|sum| sum > drawn)
    }

    fn around(&mut self, mean: i16, deviation: f32) -> i16 {
        let drawn = i64::from(mean) + times(self.fixed_normal().into(), deviation, 24);
        drawn.clamp(i16::MIN.into(), i16::MAX.into()) as i16
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use core::f64::consts::TAU;

    use super::*;

    #[test]
    fn the_integer_functions_follow_the_real_ones() {
        let one = f64::from(1 << 24);
        let ends = [1, 3, (1 << 22) - 1, (1 << 22) + 1, (1 << 24) - 1];
        for uniform in (1..1 << 24).step_by(998).chain(ends) {
            let real = f64::from(uniform) / one;
            let square = (f64::from(radius(uniform)) / one).powi(2);
            assert!((square + 2.0 * real.ln()).abs() < 1e-6, "{uniform}");
            assert!(
                (f64::from(cosine(uniform)) / (64.0 * one) - (TAU * real).cos()).abs() < 2e-8,
                "{uniform}"
            );
        }
        for step in [0.0, 1e-40, 1e-5, 3e-4, 0.02, 1.0, 1e6, f32::MAX] {
            for steps in 0..=u16::MAX {
                let real = (-f64::from(steps) * f64::from(step)).exp();
                assert!(
                    (f64::from(odds(steps, step)) / (64.0 * one) - real).abs() < 1e-7,
                    "{steps} of {step}"
                );
            }
        }
    }
}
