//! One discrete action: the index of the first greatest logit, or a draw from their softmax.
//!
//! The layer's option is where its choices start in a mask. Its parameter is the size of a logit's step.

use super::noise::is_magnitude;
use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values};
use crate::format::{Layer, span};
#[cfg(feature = "tract")]
use crate::tract_graph::{Graph, TractResult};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

pub(crate) struct Argmax;

impl Kind for Argmax {
    const NAME: [u32; 2] = name("argmax");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), sizes.scratch)
            && inside(layer.writes(), sizes.outputs)
            && inside(span(layer.option, layer.inputs), sizes.choices)
            && layer.outputs == 1
            && matches!(*parameters, [step] if is_magnitude(step))
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        let logits = values(frame.scratch).get(layer.reads())?;
        let allowed = frame.options.mask.and_then(|mask| mask.get(span(layer.option, layer.inputs)));
        let (mut choice, mut best) = (0, i32::MIN);
        for (index, &logit) in logits.iter().enumerate() {
            if i32::from(logit) > best && allowed.is_none_or(|allowed| allowed.get(index) == Some(&true)) {
                (choice, best) = (index, logit.into());
            }
        }
        // No logit is this low, so the mask has forbidden them all.
        if best == i32::MIN {
            return None;
        }
        if let Some(sampler) = &mut frame.options.sampler {
            choice = sampler.choice(logits, allowed, best as i16, f32::from_bits(*parameters.first()?))?;
        }
        *frame.action.get_mut(layer.target as usize)? = Number::from_fixed(choice as i32, 0);
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Value(layer.kind()), layer.inputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, _: &[u32], graph: &mut Graph) -> TractResult<()> {
        graph.hand_back(layer.reads())
    }
}
