//! Spreads one index over a value for each choice.
//!
//! The layer's option is 0 to read the observation, and 1 to read the action just chosen. Each choice has
//! a parameter with two activations: for when it is not the index, and for when it is.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

pub(crate) struct OneHot;

impl Kind for OneHot {
    const NAME: [u32; 2] = name("onehot");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), if layer.option == 0 { sizes.inputs } else { sizes.outputs })
            && inside(layer.writes(), sizes.scratch)
            && layer.inputs == 1
            && layer.option <= 1
            && parameters.len() == layer.outputs as usize
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        let index = match layer.option {
            0 => frame.observation.get(layer.source as usize)?.to_fixed(0),
            _ => frame.action.get(layer.source as usize)?.to_fixed(0),
        };
        let choice = index.max(0).min(layer.outputs as i32 - 1);
        frame.saturated = frame.saturated.wrapping_add(u32::from(choice != index));
        let activations = values_mut(frame.scratch).get_mut(layer.writes())?;
        let choices = records::<[i16; 2]>(parameters)?;
        activations.iter_mut().zip(choices).for_each(|(activation, [cold, _])| *activation = *cold);
        *activations.get_mut(choice as usize)? = choices.get(choice as usize)?[1];
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }
}
