//! Copies values, so that a residual block or a history keeps its own. The layer's option is 1 for a ReLU.

use super::are_apart;
use crate::fixed::{Number, values_mut};
use crate::format::Layer;
use crate::layers::{Frame, Kind, Sizes, name};

pub(crate) struct Copy;

impl Kind for Copy {
    const NAME: [u32; 2] = name("copy");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
            && layer.inputs == layer.outputs
            && layer.option <= 1
            && parameters.is_empty()
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, _: &[u32], frame: &mut Frame<N>) -> Option<()> {
        copy(layer, values_mut(frame.scratch))
    }
}

#[inline(never)]
fn copy(layer: &Layer, scratch: &mut [i16]) -> Option<()> {
    let floor = if layer.option == 0 { i16::MIN } else { 0 };
    let [input, output] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    output.iter_mut().zip(input).for_each(|(result, value)| *result = floor.max(*value));
    Some(())
}
