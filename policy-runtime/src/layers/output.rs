//! Continuous actions: each activation rescaled to its actuator's units, and clipped to its limits.

use bytemuck::{Pod, Zeroable};

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values};
use crate::format::{Layer, records};

/// How one activation becomes an action.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ActionScaling {
    /// The least fixed-point action.
    pub low: i32,
    /// The greatest one.
    pub high: i32,
    /// The action for an activation of zero.
    pub offset: i32,
    /// What one step of activation adds, times 2^`shift`.
    pub multiplier: i32,
    /// See `multiplier`.
    pub shift: u16,
    /// The scale that the interface declares.
    pub fraction_bits: u16,
}

impl ActionScaling {
    fn is_valid(&self) -> bool {
        self.low <= self.high && self.shift < 32 && self.fraction_bits < 32
    }

    fn apply(&self, activation: i16) -> i32 {
        let change = (i64::from(activation) * i64::from(self.multiplier)) >> (self.shift & 31);
        (change + i64::from(self.offset)).max(self.low.into()).min(self.high.into()) as i32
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
        let actions = frame.action.get_mut(layer.writes())?.iter_mut().zip(activations);
        for ((action, &activation), scaling) in actions.zip(records::<ActionScaling>(parameters)?) {
            *action = Number::from_fixed(scaling.apply(activation), scaling.fraction_bits.into());
        }
        Some(())
    }
}
