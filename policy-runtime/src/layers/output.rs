//! Continuous actions: each activation rescaled to its actuator's units, and clipped to its limits.

use super::{Frame, Kind, Sizes, inside, name};
#[cfg(not(dsp))]
use crate::fixed::multiply_by_half_word;
use crate::fixed::{Number, values};
use crate::format::{Layer, records};
#[cfg(dsp)]
use crate::kernels::scale_actions;
use crate::parameters::ActionScaling;
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

impl ActionScaling {
    fn is_valid(&self) -> bool {
        self.low <= self.high && self.shift < 32 && self.fraction_bits < 32
    }

    /// Whether the action reaches both of its limits, to within a step, before the activation reaches its own.
    pub(crate) fn clips_both_ends(&self) -> bool {
        let distance = self.high.wrapping_sub(self.offset).max(self.offset.wrapping_sub(self.low));
        // The activation's limit is 2^15. Only an action that overflows its own scale has a smaller shift.
        let reach = self.multiplier.checked_shr(u32::from(self.shift).wrapping_sub(15));
        reach.is_some_and(|reach| reach >= distance.wrapping_sub(1))
    }
}

#[cfg(not(dsp))]
impl ActionScaling {
    #[inline(always)]
    fn apply(&self, activation: i16) -> i32 {
        // Only an action that spans most of 32 bits has a smaller shift.
        let action = match self.shift.checked_sub(16) {
            Some(rest) => self
                .offset
                .saturating_add(multiply_by_half_word(self.multiplier, activation).wrapping_shr(rest.into())),
            None => self.in_64_bits(activation),
        };
        action.max(self.low).min(self.high)
    }

    #[cold]
    #[inline(never)]
    fn in_64_bits(&self, activation: i16) -> i32 {
        let change = (i64::from(activation) * i64::from(self.multiplier)) >> (self.shift & 31);
        (change + i64::from(self.offset)).clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }
}

pub(crate) struct Output;

impl Kind for Output {
    const NAME: [u32; 2] = name("output");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), sizes.scratch)
            && inside(layer.writes(), sizes.outputs)
            && (layer.outputs, layer.option) == (layer.inputs, 0)
            && records::<ActionScaling>(parameters).is_some_and(|all| {
                all.len() == layer.inputs as usize && all.iter().all(ActionScaling::is_valid)
            })
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        let activations = values(frame.scratch).get(layer.reads())?;
        let (scalings, actions) = (records(parameters)?, frame.action.get_mut(layer.writes())?);
        // Each action holds its fixed-point value first, so that one kernel serves both types.
        scale_actions(activations, scalings, bytemuck::try_cast_slice_mut(actions).ok()?)?;
        for (action, scaling) in actions.iter_mut().zip(scalings) {
            *action = Number::from_fixed(bytemuck::try_cast(*action).ok()?, scaling.fraction_bits.into());
        }
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        let scalings: &[ActionScaling] = records(parameters)?;
        let long = scalings.iter().filter(|scaling| scaling.shift < 16).count();
        work.add(Step::LongAction, long);
        work.add(Step::Value(layer.kind()), scalings.len() - long);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let actions = graph.output(layer, records(parameters).context("outputs")?)?;
        graph.act(layer.writes(), actions);
        Ok(())
    }
}

#[cfg(not(dsp))]
#[inline(never)]
fn scale_actions(activations: &[i16], scalings: &[ActionScaling], actions: &mut [i32]) -> Option<()> {
    for ((action, &activation), scaling) in actions.iter_mut().zip(activations).zip(scalings) {
        *action = scaling.apply(activation);
    }
    Some(())
}

#[cfg(feature = "tract")]
impl Graph {
    fn output(&mut self, layer: &Layer, all: &[ActionScaling]) -> TractResult<OutletId> {
        let real = |value: &dyn Fn(&ActionScaling) -> f32| -> Vec<f32> {
            all.iter().map(|scaling| value(scaling) / (1u64 << scaling.fraction_bits) as f32).collect()
        };
        let mut wire = self.read(layer.reads())?;
        wire = self.with(math::mul(), wire, &real(&|s| s.multiplier as f32 / (1u64 << s.shift) as f32))?;
        wire = self.with(math::add(), wire, &real(&|s| s.offset as f32))?;
        wire = self.with(math::max(), wire, &real(&|s| s.low as f32))?;
        self.with(math::min(), wire, &real(&|s| s.high as f32))
    }
}
