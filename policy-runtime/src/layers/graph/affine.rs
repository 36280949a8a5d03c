//! Multiplies each channel by a gain, adds a bias and clips, in place. Negative values have a gain of their own, as in a PReLU.

use bytemuck::{Pod, Zeroable};

#[cfg(feature = "encode")]
use crate::encoded::{Encoded, words};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, inside, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// A bias must be smaller than this, so that adding a product to it cannot overflow.
pub const BIAS_LIMIT: u32 = 1 << 30;

/// What is done to one channel.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Channel {
    /// The gain of the values from zero up, and that of the negative ones.
    pub gains: [i16; 2],
    /// Added to the product.
    pub bias: i32,
    /// The sum is shifted right by this.
    pub shift: u32,
    /// The least and the greatest result.
    pub bounds: [i16; 2],
}

/// Returns the layer for these channels.
#[cfg(feature = "encode")]
pub fn encode(channels: &[Channel]) -> Encoded {
    Encoded { kind: Affine::NAME, option: 0, parameters: words(channels), outputs: None }
}

pub(crate) struct Affine;

impl Kind for Affine {
    const NAME: [u32; 2] = name("affine");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        let is_valid = |&Channel { bias, shift, bounds: [low, high], .. }: &Channel| {
            bias.unsigned_abs() < BIAS_LIMIT && shift < 32 && low <= high
        };
        inside(layer.reads(), sizes.scratch)
            && layer.reads() == layer.writes()
            && layer.option == 0
            && records::<Channel>(parameters).is_some_and(|channels| {
                layer.outputs.checked_rem(channels.len() as u32) == Some(0) && channels.iter().all(is_valid)
            })
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = apply(records(parameters)?, values_mut(frame.scratch).get_mut(layer.writes())?)?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Pixel(layer.kind()), layer.outputs as usize / records::<Channel>(parameters)?.len());
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let channels: &[Channel] = records(parameters).context("channels")?;
        let each = |number: &dyn Fn(&Channel) -> f32| cycled(channels, layer.outputs, number);
        let shifted = |value: f32, channel: &Channel| value / (1u64 << channel.shift) as f32;
        let values = graph.read(layer.reads())?;
        let parts = [graph.with(math::max(), values, &[0.0])?, graph.with(math::min(), values, &[0.0])?];
        let mut terms = Vec::new();
        for (side, part) in parts.into_iter().enumerate() {
            terms.push(graph.with(math::mul(), part, &each(&|own| shifted(own.gains[side].into(), own)))?);
        }
        let mut wire = graph.wire(math::add(), &terms)?;
        wire = graph.with(math::add(), wire, &each(&|own| shifted(own.bias as f32 + 0.5, own) - 0.5))?;
        wire = graph.with(math::max(), wire, &each(&|own| own.bounds[0].into()))?;
        wire = graph.with(math::min(), wire, &each(&|own| own.bounds[1].into()))?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// Returns whether a result was clamped to 16 bits. A narrower bound is a clip that the network has, and does not count.
#[inline(never)]
fn apply(channels: &[Channel], mut values: &mut [i16]) -> Option<bool> {
    let mut is_clamped = false;
    while !values.is_empty() {
        for (value, channel) in values.split_off_mut(..channels.len())?.iter_mut().zip(channels) {
            let gain = channel.gains[usize::from(*value < 0)];
            let result = (i32::from(*value) * i32::from(gain) + channel.bias).wrapping_shr(channel.shift);
            let [low, high] = channel.bounds;
            *value = result.max(low.into()).min(high.into()) as i16;
            is_clamped |=
                i32::from(*value) != result && *value == if result < 0 { i16::MIN } else { i16::MAX };
        }
    }
    Some(is_clamped)
}
