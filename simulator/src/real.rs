//! A SIMD vector of floats with the operators of one, so that physics is written once for any number of copies.
//!
//! Each operation is one that IEEE 754 rounds exactly, and none is fused. So a lane's result has the same bits in every
//! instruction set, and at every width.

use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::Simd;

/// One value of each of the copies that step together.
#[derive(Clone, Copy)]
pub(crate) struct Real<S: Simd> {
    pub simd: S,
    pub lanes: S::f32s,
}

macro_rules! operators {
    ($($operator:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd> $operator for Real<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self { lanes: self.simd.$instruction(self.lanes, other.lanes), ..self }
            }
        }

        impl<S: Simd> $operator<f32> for Real<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, constant: f32) -> Self {
                self.$method(self.splat(constant))
            }
        }
    )*};
}
operators!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd> Neg for Real<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { lanes: self.simd.neg_f32s(self.lanes), ..self }
    }
}

/// A float, or a vector of them.
pub(crate) trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// Returns a number of this width that has `constant` in every lane.
    fn splat(self, constant: f32) -> Self;

    fn abs(self) -> Self;

    /// Returns `below` in the lanes where this is less than `limit`, and `otherwise` in the rest.
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self;

    fn any_below(self, limit: Self) -> bool;

    /// The processors' own maximum would differ in what it makes of NaN and of zero's sign.
    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        self.if_below(low, low, self)
    }

    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        high.if_below(self, high, self)
    }
}

impl Number for f32 {
    #[inline(always)]
    fn splat(self, constant: f32) -> Self {
        constant
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.abs()
    }

    #[inline(always)]
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self {
        if self < limit { below } else { otherwise }
    }

    #[inline(always)]
    fn any_below(self, limit: Self) -> bool {
        self < limit
    }
}

impl<S: Simd> Number for Real<S> {
    #[inline(always)]
    fn splat(self, constant: f32) -> Self {
        Self { lanes: self.simd.splat_f32s(constant), ..self }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self { lanes: self.simd.abs_f32s(self.lanes), ..self }
    }

    #[inline(always)]
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self {
        let is_below = self.simd.less_than_f32s(self.lanes, limit.lanes);
        Self { lanes: self.simd.select_f32s(is_below, below.lanes, otherwise.lanes), ..self }
    }

    #[inline(always)]
    fn any_below(self, limit: Self) -> bool {
        self.simd.first_true_m32s(self.simd.less_than_f32s(self.lanes, limit.lanes)) < S::F32_LANES
    }
}

impl<S: Simd> Real<S> {
    #[inline(always)]
    pub(crate) fn lane(self, lane: usize) -> f32 {
        bytemuck::cast_slice(&[self.lanes])[lane]
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        Self { lanes: self.simd.sqrt_f32s(self.lanes), ..self }
    }

    #[inline(always)]
    pub(crate) fn clamp(self, low: f32, high: f32) -> Self {
        self.at_least(self.splat(low)).at_most(self.splat(high))
    }

    /// Returns the arccosine of values from 0 to 1, by formula 4.4.46 of Abramowitz and Stegun, which errs by 2e-8.
    #[inline(always)]
    pub(crate) fn acos(self) -> Self {
        const TERMS: [f32; 7] = [
            0.006_670_09,
            -0.017_088_126,
            0.030_891_88,
            -0.050_174_303,
            0.088_978_99,
            -0.214_598_8,
            std::f32::consts::FRAC_PI_2,
        ];
        let mut series = self.splat(-0.001_262_491_1);
        for term in TERMS {
            series = series * self + term;
        }
        (self.splat(1.0) - self).sqrt() * series
    }
}

#[inline(always)]
pub(crate) fn squared_norm<S: Simd>(vector: &[Real<S>]) -> Real<S> {
    let mut sum = vector[0] * vector[0];
    for &value in &vector[1..] {
        sum = sum + value * value;
    }
    sum
}

/// Returns the greatest of the components' absolute values.
#[inline(always)]
pub(crate) fn max_norm<S: Simd>([x, y, z]: [Real<S>; 3]) -> Real<S> {
    x.abs().at_least(y.abs()).at_least(z.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arccosine_is_as_exact_as_a_float() {
        for step in 0..=10_000 {
            let cosine = step as f32 / 10_000.0;
            let found = Real { simd: pulp::Scalar, lanes: cosine }.acos().lanes;
            assert!((f64::from(found) - f64::from(cosine).acos()).abs() < 3e-7, "{cosine}: {found}");
        }
    }
}
