//! The fixed-point arithmetic that every layer and kernel shares.

use bytemuck::{Pod, Zeroable};

/// Four activations: the unit that the scratch is made of and that kernels load.
#[derive(Clone, Copy, Default, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(4))]
pub struct Quad(pub [i16; 4]);

pub(crate) fn values(scratch: &[Quad]) -> &[i16] {
    bytemuck::must_cast_slice(scratch)
}

pub(crate) fn values_mut(scratch: &mut [Quad]) -> &mut [i16] {
    bytemuck::must_cast_slice_mut(scratch)
}

pub(crate) fn saturate(value: i32) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

/// Clamps to 16 bits, and sets `is_clamped` if that changes the value.
#[inline(always)]
pub(crate) fn saturate_noting(value: i32, is_clamped: &mut bool) -> i16 {
    i16::try_from(value).unwrap_or_else(|_| {
        core::hint::cold_path();
        *is_clamped = true;
        saturate(value)
    })
}

/// The factor `multiplier / 2^(16 + shift)`, laid out so that Arm's SMULWT and ASR use it as it is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Scale(u32);

impl Scale {
    /// A valid scale has a multiplier that is not negative, and a shift below 32.
    pub fn new(multiplier: i16, shift: u8) -> Self {
        Self((multiplier as u32) << 16 | u32::from(shift))
    }

    /// The factor as a real number.
    pub fn factor(self) -> f64 {
        f64::from(self.0 >> 16) / (1u64 << (16 + (self.0 & 31))) as f64
    }

    pub(crate) fn is_valid(self) -> bool {
        self.0 & 0x8000_ffe0 == 0
    }

    /// Multiplies, rounds down and saturates.
    #[inline(always)]
    pub(crate) fn apply(self, value: i32) -> i16 {
        saturate(self.times(value))
    }

    /// Multiplies and rounds down.
    #[inline(always)]
    pub(crate) fn times(self, value: i32) -> i32 {
        multiply_by_half_word(value, (self.0 >> 16) as i16).wrapping_shr(self.0)
    }
}

/// The product without its lowest 16 bits.
#[inline(always)]
pub(crate) fn multiply_by_half_word(value: i32, factor: i16) -> i32 {
    if cfg!(kernel = "armv6m") {
        // In two halves, as this core has no long multiply.
        (value >> 16) * i32::from(factor) + (((value & 0xffff) * i32::from(factor)) >> 16)
    } else {
        ((i64::from(value) * i64::from(i32::from(factor) << 16)) >> 32) as i32
    }
}

/// What a caller's observations and actions are made of.
pub trait Number: Pod + Default {
    /// What the action is made of, if the observation is made of this.
    type Action: Number;

    /// Whether this is neither NaN nor infinite.
    fn is_finite(self) -> bool;
    /// The nearest count of steps of 2^-`fraction_bits`. A tie goes away from zero.
    fn to_fixed(self, fraction_bits: u32) -> i32;
    /// The value of a count of steps of 2^-`fraction_bits`.
    fn from_fixed(value: i32, fraction_bits: u32) -> Self;

    /// The values themselves, if they are fixed-point ones already.
    fn as_fixed(_: &[Self]) -> Option<&[i32]> {
        None
    }
}

impl Number for i32 {
    type Action = Self;

    fn is_finite(self) -> bool {
        true
    }

    fn to_fixed(self, _: u32) -> i32 {
        self
    }

    fn from_fixed(value: i32, _: u32) -> Self {
        value
    }

    fn as_fixed(values: &[Self]) -> Option<&[i32]> {
        Some(values)
    }
}

/// A whole number, such as a camera gives.
impl Number for u8 {
    type Action = i32;

    fn is_finite(self) -> bool {
        true
    }

    fn to_fixed(self, fraction_bits: u32) -> i32 {
        let fits = i32::from(self) <= i32::MAX.wrapping_shr(fraction_bits);
        if fits { i32::from(self).wrapping_shl(fraction_bits) } else { i32::MAX }
    }

    fn from_fixed(value: i32, fraction_bits: u32) -> Self {
        value.wrapping_shr(fraction_bits).clamp(0, Self::MAX.into()) as Self
    }
}

impl Number for f32 {
    type Action = Self;

    fn is_finite(self) -> bool {
        f32::is_finite(self)
    }

    fn to_fixed(self, fraction_bits: u32) -> i32 {
        if cfg!(soft_float) {
            return to_fixed_by_bits(self, fraction_bits);
        }
        // Just under a half: a whole half would round some sums up to the next integer.
        const NEARLY_HALF: f32 = 0.5f32.next_down();
        let scaled = self * power_of_two(fraction_bits as i32);
        (scaled + NEARLY_HALF.copysign(scaled)) as i32
    }

    fn from_fixed(value: i32, fraction_bits: u32) -> Self {
        if cfg!(soft_float) {
            return from_fixed_by_bits(value, fraction_bits);
        }
        value as f32 * power_of_two(-(fraction_bits as i32))
    }
}

fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// [`Number::to_fixed`] for a finite value and a core with no FPU, where three float operations take ten times as long.
fn to_fixed_by_bits(value: f32, fraction_bits: u32) -> i32 {
    let (bits, is_negative) = (value.to_bits(), value.is_sign_negative());
    // This shift leaves the significand as a count of half steps.
    let shift = 157 - ((bits << 1 >> 24) + fraction_bits) as i32;
    let size = match shift {
        ..0 => return if is_negative { i32::MIN } else { i32::MAX },
        0..32 => ((((bits << 8 | 1 << 31) >> shift) + 1) >> 1) as i32,
        32.. => 0,
    };
    if is_negative { -size } else { size }
}

/// [`Number::from_fixed`] for a core with no FPU, where lowering the exponent spares a multiplication.
fn from_fixed_by_bits(value: i32, fraction_bits: u32) -> f32 {
    if value == 0 { 0.0 } else { f32::from_bits((value as f32).to_bits() - (fraction_bits << 23)) }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn cores_with_no_fpu_convert_as_the_others_do() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for (exponent, fraction_bits) in (0..255 * 32).map(|case| (case / 32, case % 32)) {
            let ties = (0..23).flat_map(|bit| [1 << bit, (1 << bit) - 1, (1 << 23) - (1 << bit)]);
            for significand in ties.chain([rng.random_range(0..1 << 23)]) {
                let size = f32::from_bits(exponent << 23 | significand);
                for value in [size, -size] {
                    let fixed = value.to_fixed(fraction_bits);
                    assert_eq!(to_fixed_by_bits(value, fraction_bits), fixed, "{value:e}, {fraction_bits}");
                    let back =
                        [from_fixed_by_bits, f32::from_fixed].map(|to| to(fixed, fraction_bits).to_bits());
                    assert_eq!(back[0], back[1], "{fixed}, {fraction_bits}");
                }
            }
        }
    }
}
