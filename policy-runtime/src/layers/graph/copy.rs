//! Copies values, so that a layer can change them in place, or a state can keep them. The layer's option is 1 for a ReLU.

use crate::fixed::{Number, values_mut};
use crate::format::Layer;
use crate::layers::{Frame, Kind, Sizes, are_apart, name};
#[cfg(feature = "tract")]
use crate::tract_graph::{Graph, TractResult};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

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

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        let (kind, values) = (layer.kind(), layer.outputs as usize);
        work.add(Step::Unrolled(kind), usize::from(values >= 4));
        work.add(Step::Value(kind), values);
        work.add(Step::Rectified, if layer.option == 0 { 0 } else { values });
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, _: &[u32], graph: &mut Graph) -> TractResult<()> {
        let values = graph.read(layer.reads())?;
        let wire = graph.clamp(values, layer.option != 0)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[inline(never)]
fn copy(layer: &Layer, scratch: &mut [i16]) -> Option<()> {
    let floor = if layer.option == 0 { i16::MIN } else { 0 };
    let [input, output] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    output.iter_mut().zip(input).for_each(|(result, value)| *result = floor.max(*value));
    Some(())
}

/// Returns the parts of the scratch that a copy keeps for the next call: those that are read before they are written.
#[cfg(feature = "encode")]
pub(crate) fn states(layers: &[Layer]) -> impl Iterator<Item = core::ops::Range<usize>> {
    use crate::layers::{input::Input, one_hot::OneHot, pictures::pixels::Pixels};
    let copies = layers.iter().enumerate().filter(|(_, layer)| layer.kind == Copy::NAME);
    copies.filter_map(|(index, copy)| {
        let state = copy.writes();
        let meets = |other: core::ops::Range<usize>| other.start < state.end && state.start < other.end;
        let reads_scratch = |layer: &Layer| {
            !matches!(layer.kind, Input::NAME | OneHot::NAME | Pixels::NAME)
                && !super::phase::reads_observation(layer)
        };
        let earlier = &layers[..index];
        let is_read = earlier.iter().any(|layer| reads_scratch(layer) && meets(layer.reads()));
        (is_read && !earlier.iter().any(|layer| meets(layer.writes()))).then_some(state)
    })
}
