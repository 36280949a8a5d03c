//! Clamps each observed value to its own range, and spreads that range over 16 bits.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records};
use crate::parameters::InputScaling;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

impl InputScaling {
    /// The fixed-point value that becomes zero.
    pub fn centre(&self) -> i32 {
        (self.low >> 1) + (self.high >> 1)
    }

    /// What a real value becomes.
    #[cfg(feature = "encode")]
    pub fn activation(&self, value: f32) -> i16 {
        let mut activation = [0];
        scale_each(&[value], &[*self], &mut activation);
        activation[0]
    }

    fn is_valid(&self) -> bool {
        // The centre is rounded down, so the upper half is the longer one.
        self.low <= self.high
            && self.left_shift < 32
            && self.high.abs_diff(self.centre()) <= i32::MAX as u32 >> self.left_shift
            && self.scale.is_valid()
            && self.fraction_bits < 32
    }
}

pub(crate) struct Input;

impl Kind for Input {
    const NAME: [u32; 2] = name("input");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), sizes.inputs)
            && inside(layer.writes(), sizes.scratch)
            && (layer.outputs, layer.option) == (layer.inputs, 0)
            && records::<InputScaling>(parameters).is_some_and(|all| {
                all.len() == layer.inputs as usize && all.iter().all(InputScaling::is_valid)
            })
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        let observed = frame.observation.get(layer.reads())?;
        let activations = values_mut(frame.scratch).get_mut(layer.writes())?;
        frame.saturated = frame.saturated.wrapping_add(scale(observed, records(parameters)?, activations)?);
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.inputs as usize);
        Some(())
    }
}

/// Returns how many values were out of range.
#[inline(always)]
pub(super) fn scale<N: Number>(
    observed: &[N],
    scalings: &[InputScaling],
    activations: &mut [i16],
) -> Option<u32> {
    match N::as_fixed(observed) {
        #[cfg(dsp)]
        Some(observed) => crate::kernels::scale_inputs(observed, scalings, activations),
        _ => Some(scale_each(observed, scalings, activations)),
    }
}

#[inline(never)]
fn scale_each<N: Number>(observed: &[N], scalings: &[InputScaling], activations: &mut [i16]) -> u32 {
    let mut saturated = 0;
    for ((activation, value), scaling) in activations.iter_mut().zip(observed).zip(scalings) {
        let mut value = value.to_fixed(scaling.fraction_bits.into());
        if value.wrapping_sub(scaling.low) as u32 > scaling.high.wrapping_sub(scaling.low) as u32 {
            core::hint::cold_path();
            value = if value < scaling.low { scaling.low } else { scaling.high };
            saturated += 1;
        }
        *activation = scaling.scale.apply((value - scaling.centre()).wrapping_shl(scaling.left_shift.into()));
    }
    saturated
}
