//! Multiplies each channel of a picture by a gain and adds a shift, in place. Another branch has computed both.
//!
//! The layer reads the gains and then the shifts. Each channel has a scale for its product, and one for its shift.

use super::are_apart;
use crate::fixed::{Number, Scale, saturate_noting, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// A shift is first multiplied by two to this power, which makes it as large as a product.
pub const SHIFT_BITS: u32 = 15;

pub(crate) struct Modulate;

impl Kind for Modulate {
    const NAME: [u32; 2] = name("modulate");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
            && (layer.inputs, layer.option) == (layer.words, 0)
            && layer.inputs.is_multiple_of(2)
            && layer.outputs.checked_rem(layer.inputs / 2) == Some(0)
            && parameters.iter().all(|&scale| bytemuck::must_cast::<_, Scale>(scale).is_valid())
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = modulate(layer, records(parameters)?, values_mut(frame.scratch))?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Pixel(layer.kind()), (layer.outputs / (layer.inputs / 2)) as usize);
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.modulated(layer, records(parameters).context("scales")?)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// Returns whether a term or a sum was clamped.
#[inline(never)]
fn modulate(layer: &Layer, scales: &[[Scale; 2]], scratch: &mut [i16]) -> Option<bool> {
    let mut is_clamped = false;
    let mut clamp = |value| saturate_noting(value, &mut is_clamped);
    let [controls, mut picture] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    let (gains, shifts) = controls.split_at_checked(scales.len())?;
    while !picture.is_empty() {
        let pixel = picture.split_off_mut(..scales.len())?.iter_mut().zip(scales);
        for ((value, [first, second]), (&gain, &shift)) in pixel.zip(gains.iter().zip(shifts)) {
            let product = clamp(first.times(i32::from(*value) * i32::from(gain)));
            let shift = clamp(second.times(i32::from(shift) << SHIFT_BITS));
            *value = clamp(i32::from(product) + i32::from(shift));
        }
    }
    Some(is_clamped)
}

#[cfg(feature = "tract")]
impl Graph {
    fn modulated(&mut self, layer: &Layer, scales: &[[Scale; 2]]) -> TractResult<OutletId> {
        let picture = self.read(layer.writes())?;
        let mut controls = Vec::new();
        for (side, left_shift) in [0, SHIFT_BITS].into_iter().enumerate() {
            let start = layer.reads().start + side * scales.len();
            let wire = self.read(start..start + scales.len())?;
            let factors = scales.iter().map(|pair| (pair[side].factor() * f64::from(1 << left_shift)) as f32);
            let scaled = self.with(math::mul(), wire, &factors.collect::<Vec<_>>())?;
            controls.push(self.join(&vec![scaled; layer.outputs as usize / scales.len()])?);
        }
        let products = self.wire(math::mul(), &[picture, controls[0]])?;
        let sums = self.wire(math::add(), &[products, controls[1]])?;
        self.clamp(sums, layer.option != 0)
    }
}
