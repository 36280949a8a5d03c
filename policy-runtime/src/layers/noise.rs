//! Gaussian noise, in place, with a deviation for each value. It acts only when the caller samples.

use super::{Frame, Kind, Sizes, inside, name};
use crate::fixed::{Number, values_mut};
use crate::format::Layer;
#[cfg(feature = "tract")]
use crate::tract_graph::{Graph, TractResult, math};
#[cfg(feature = "encode")]
use crate::work::Work;

/// Whether the bits are those of a float that is finite and not negative.
pub(super) fn is_magnitude(bits: u32) -> bool {
    bits < f32::INFINITY.to_bits()
}

pub(crate) struct Noise;

impl Kind for Noise {
    const NAME: [u32; 2] = name("noise");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        inside(layer.reads(), sizes.scratch)
            && layer.reads() == layer.writes()
            && layer.option == 0
            && parameters.len() == layer.inputs as usize
            && parameters.iter().all(|&deviation| is_magnitude(deviation))
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        if let Some(sampler) = &mut frame.options.sampler {
            for (mean, &deviation) in
                values_mut(frame.scratch).get_mut(layer.reads())?.iter_mut().zip(parameters)
            {
                *mean = sampler.around(*mean, f32::from_bits(deviation));
            }
        }
        Some(())
    }

    /// Noise is added only when the caller samples.
    #[cfg(feature = "encode")]
    fn count(_: &Layer, _: &[u32], _: &mut Work) -> Option<()> {
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, _: &[u32], graph: &mut Graph) -> TractResult<()> {
        let [means, noise] = [graph.read(layer.reads())?, graph.source(layer.inputs as usize)?];
        let sums = graph.wire(math::add(), &[means, noise])?;
        let wire = graph.clamp(sums, false)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}
