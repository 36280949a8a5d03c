//! Multiplies the values at its target by those that it reads, which repeat if they are fewer. Each channel has a scale.

#[cfg(feature = "encode")]
use crate::encoded::{Encoded, words};
use crate::fixed::{Number, Scale, saturate_noting, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, are_apart, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// Returns the layer. Each scale gives twice the result, so that the last bit can round it.
#[cfg(feature = "encode")]
pub fn encode(scales: &[Scale]) -> Encoded {
    Encoded { kind: Multiply::NAME, option: 0, parameters: words(scales), outputs: None }
}

pub(crate) struct Multiply;

impl Kind for Multiply {
    const NAME: [u32; 2] = name("multiply");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
            && layer.option == 0
            && layer.outputs.checked_rem(layer.inputs) == Some(0)
            && layer.inputs.checked_rem(layer.words) == Some(0)
            && parameters.iter().all(|&scale| bytemuck::must_cast::<_, Scale>(scale).is_valid())
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = multiply(layer, records(parameters)?, values_mut(frame.scratch))?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Part(layer.kind(), "repeat"), (layer.outputs / layer.inputs) as usize);
        work.add(Step::Pixel(layer.kind()), (layer.outputs / layer.words) as usize);
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let scales: &[Scale] = records(parameters).context("scales")?;
        let [values, factors] = [graph.read(layer.writes())?, graph.read(layer.reads())?];
        let factors = graph.with(
            math::mul(),
            factors,
            &cycled(scales, layer.inputs, |scale| scale.factor() as f32 / 2.0),
        )?;
        let factors = graph.join(&vec![factors; (layer.outputs / layer.inputs) as usize])?;
        let products = graph.wire(math::mul(), &[values, factors])?;
        let wire = graph.clamp(products, false)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// Returns whether a product was clamped.
#[inline(never)]
fn multiply(layer: &Layer, scales: &[Scale], scratch: &mut [i16]) -> Option<bool> {
    let mut is_clamped = false;
    let [all_factors, mut values] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    while !values.is_empty() {
        let mut factors = &*all_factors;
        while !factors.is_empty() {
            let pixel =
                values.split_off_mut(..scales.len())?.iter_mut().zip(factors.split_off(..scales.len())?);
            for ((value, &factor), scale) in pixel.zip(scales) {
                let doubled = scale.times(i32::from(*value) * i32::from(factor));
                *value = saturate_noting((doubled + 1) >> 1, &mut is_clamped);
            }
        }
    }
    Some(is_clamped)
}
