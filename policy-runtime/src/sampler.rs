//! Random actions. micromath is plain IEEE arithmetic, so a seed draws the same on every chip.

use core::f32::consts::TAU;

use micromath::F32Ext;

use crate::fixed::{Number, saturate};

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

    /// Strictly between 0 and 1, from SplitMix64.
    #[doc(hidden)]
    pub fn uniform(&mut self) -> f32 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.state;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        f32::from_fixed((bits >> 40) as i32 | 1, 24)
    }

    /// A standard normal draw, by Box and Muller's method.
    #[doc(hidden)]
    pub fn normal(&mut self) -> f32 {
        // micromath's logarithm is precise above 1 only, and its square root needs one Newton step.
        let square = 2.0 * F32Ext::ln(1.0 / self.uniform()).clamp(f32::EPSILON, f32::MAX);
        let rough = F32Ext::sqrt(square);
        0.5 * (rough + square / rough) * F32Ext::cos(TAU * self.uniform())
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
        /// Odds below e^-20 are beyond the 24 bits of a draw.
        const NEGLIGIBLE: f32 = -20.0;
        let odds = logits.iter().enumerate().filter_map(|(index, &logit)| {
            let exponent = (f32::from(logit) - f32::from(best)) * step;
            let is_allowed = allowed.is_none_or(|allowed| allowed.get(index) == Some(&true));
            (is_allowed && exponent > NEGLIGIBLE).then(|| (index, F32Ext::exp(exponent)))
        });
        let mut left = self.uniform() * odds.clone().map(|(_, odds)| odds).sum::<f32>();
        let mut chosen = None;
        for (index, odds) in odds {
            chosen = Some(index);
            left -= odds;
            if left < 0.0 {
                break;
            }
        }
        chosen
    }

    fn around(&mut self, mean: i16, deviation: f32) -> i16 {
        saturate((f32::from(mean) + deviation * self.normal()).to_fixed(0))
    }
}
