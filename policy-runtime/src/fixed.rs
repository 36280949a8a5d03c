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
        let multiplier = (self.0 >> 16) as i32;
        // In two halves, as small cores have no long multiply.
        let product = (value >> 16) * multiplier + (((value & 0xffff) * multiplier) >> 16);
        saturate(product.wrapping_shr(self.0))
    }
}

/// What a caller's observations and actions are made of.
pub trait Number: Copy + Default {
    /// What the action is made of, if the observation is made of this.
    type Action: Number;

    /// Whether this is neither NaN nor infinite.
    fn is_finite(self) -> bool;
    /// The nearest count of steps of 2^-`fraction_bits`. A tie goes away from zero.
    fn to_fixed(self, fraction_bits: u32) -> i32;
    /// The value of a count of steps of 2^-`fraction_bits`.
    fn from_fixed(value: i32, fraction_bits: u32) -> Self;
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
        // Just under a half: a whole half would round some sums up to the next integer.
        const NEARLY_HALF: f32 = 0.5f32.next_down();
        let scaled = self * power_of_two(fraction_bits as i32);
        (scaled + NEARLY_HALF.copysign(scaled)) as i32
    }

    fn from_fixed(value: i32, fraction_bits: u32) -> Self {
        value as f32 * power_of_two(-(fraction_bits as i32))
    }
}

fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}
