//! Moves the solver's structs between floats and the lanes of SIMD vectors.

use pulp::Simd;

use crate::real::{Number, Real};

/// A struct that is made of numbers of the type `T`, and could be made of `U`s.
pub(super) trait Lanewise<T, U>: Copy {
    type Converted;

    /// Converts each number, always in the same order.
    fn convert(self, convert: &mut impl FnMut(T) -> U) -> Self::Converted;
}

impl<T: Number, U> Lanewise<T, U> for T {
    type Converted = U;

    #[inline(always)]
    fn convert(self, convert: &mut impl FnMut(T) -> U) -> U {
        convert(self)
    }
}

impl<T, U, Part: Lanewise<T, U>> Lanewise<T, U> for [Part; 2] {
    type Converted = [Part::Converted; 2];

    #[inline(always)]
    fn convert(self, convert: &mut impl FnMut(T) -> U) -> Self::Converted {
        [self[0].convert(convert), self[1].convert(convert)]
    }
}

/// Implements [`Lanewise`] for a generic struct with these fields.
macro_rules! lanewise {
    ($name:ident: $($field:ident),*) => {
        impl<T: $crate::real::Number, U> $crate::physics::lanewise::Lanewise<T, U> for $name<T> {
            type Converted = $name<U>;

            #[inline(always)]
            fn convert(self, convert: &mut impl FnMut(T) -> U) -> $name<U> {
                $name { $($field: $crate::physics::lanewise::Lanewise::<T, U>::convert(self.$field, convert)),* }
            }
        }
    };
}
pub(super) use lanewise;

/// No struct of the solver's has more numbers than this.
const MAX_NUMBERS: usize = 24;

/// Puts each struct into a lane. Any further lanes are zeros.
#[inline(always)]
pub(super) fn gather<S: Simd, Part>(
    simd: S,
    parts: impl Iterator<Item = Part>,
) -> <Part as Lanewise<f32, Real<S>>>::Converted
where
    Part: Default + Lanewise<f32, ()> + Lanewise<f32, Real<S>>,
{
    let mut vectors = [simd.splat_f32s(0.0); MAX_NUMBERS];
    for (lane, part) in parts.enumerate() {
        let mut floats = bytemuck::cast_slice_mut(&mut vectors)[lane..].iter_mut().step_by(S::F32_LANES);
        Lanewise::<f32, ()>::convert(part, &mut |value| *floats.next().expect("there is room") = value);
    }
    let mut vectors = vectors.into_iter();
    Lanewise::<f32, Real<S>>::convert(Part::default(), &mut |_| Real {
        simd,
        lanes: vectors.next().expect("there is room"),
    })
}

/// Returns the struct that one lane holds.
#[inline(always)]
pub(super) fn extract<S: Simd, Part: Lanewise<Real<S>, f32>>(part: Part, lane: usize) -> Part::Converted {
    part.convert(&mut |real| real.lane(lane))
}
