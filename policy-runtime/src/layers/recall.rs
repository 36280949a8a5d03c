//! An `input` layer that reads the action just chosen, for a `history` layer to take on the next call.

use super::input::{Input, scale};
use super::{Frame, Kind, Sizes, name};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

pub(crate) struct Recall;

impl Kind for Recall {
    const NAME: [u32; 2] = name("recall");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        Input::check(layer, parameters, &Sizes { inputs: sizes.outputs, ..*sizes })
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        let activations = values_mut(frame.scratch).get_mut(layer.writes())?;
        frame.is_clamped = scale(frame.action.get(layer.reads())?, records(parameters)?, activations)? > 0;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.inputs as usize);
        Some(())
    }
}
