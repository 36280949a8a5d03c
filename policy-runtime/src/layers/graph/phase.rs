//! Turns values into angles, of which 2^16 make a whole turn. A table then gives their sines.
//!
//! The layer's option is 1 to read the observation, whose 32 bits hold a clock for far longer than an activation's 16.

use bytemuck::{Pod, Zeroable};

#[cfg(feature = "encode")]
use crate::encoded::{Encoded, words};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, are_apart, inside, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// How one angle is made.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Angle {
    /// Which of the values that the layer reads it is made of.
    pub index: u32,
    /// The scale that the interface declares for an observed value.
    pub fraction_bits: u16,
    /// The angle for a value of zero.
    pub offset: i16,
    /// What one step of the value adds, in 2^-64 of a turn. The lower word is first.
    pub rate: [u32; 2],
}

impl Angle {
    #[inline(always)]
    fn of(&self, value: i32) -> i16 {
        let turns = i64::from(value).wrapping_mul(bytemuck::must_cast(self.rate));
        ((turns >> 48) as i16).wrapping_add(self.offset)
    }
}

/// Returns the layer. Without an operand, it must read the observation.
#[cfg(feature = "encode")]
pub fn encode(angles: &[Angle], reads_observation: bool) -> Encoded {
    Encoded {
        kind: Phase::NAME,
        option: reads_observation.into(),
        parameters: words(angles),
        outputs: Some(angles.len()),
    }
}

#[cfg(feature = "encode")]
pub(crate) fn reads_observation(layer: &Layer) -> bool {
    (layer.kind, layer.option) == (Phase::NAME, 1)
}

pub(crate) struct Phase;

impl Kind for Phase {
    const NAME: [u32; 2] = name("phase");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        let is_within = match layer.option {
            0 => are_apart(&[layer.reads(), layer.writes()], sizes.scratch),
            1 => inside(layer.reads(), sizes.inputs) && inside(layer.writes(), sizes.scratch),
            _ => false,
        };
        is_within
            && records::<Angle>(parameters).is_some_and(|angles| {
                angles.len() == layer.outputs as usize
                    && angles.iter().all(|angle| angle.index < layer.inputs && angle.fraction_bits < 32)
            })
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        turn(layer, records(parameters)?, frame.observation, values_mut(frame.scratch))
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, _: &[u32], work: &mut Work) -> Option<()> {
        let step =
            if layer.option == 0 { Step::Value(layer.kind()) } else { Step::Part(layer.kind(), "observed") };
        work.add(step, layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let angles: &[Angle] = records(parameters).context("angles")?;
        let each = |number: fn(&Angle) -> f32| cycled(angles, layer.outputs, number);
        let values = graph.read(layer.reads())?;
        let mut turns =
            graph.gather(values, &angles.iter().map(|angle| angle.index.into()).collect::<Vec<_>>())?;
        turns = graph.with(
            math::mul(),
            turns,
            &each(|angle| bytemuck::must_cast::<_, i64>(angle.rate) as f32 / u64::MAX as f32),
        )?;
        turns = graph.with(math::add(), turns, &each(|angle| f32::from(angle.offset) / 65536.0 + 0.5))?;
        let whole = graph.wire(math::floor(), &[turns])?;
        let mut wire = graph.wire(math::sub(), &[turns, whole])?;
        wire = graph.with(math::mul(), wire, &[65536.0])?;
        wire = graph.with(math::add(), wire, &[i16::MIN.into()])?;
        wire = graph.clamp(wire, false)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[inline(never)]
fn turn<N: Number>(layer: &Layer, angles: &[Angle], observation: &[N], scratch: &mut [i16]) -> Option<()> {
    for (target, angle) in layer.writes().zip(angles) {
        let source = (layer.source + angle.index) as usize;
        let value = match layer.option {
            0 => (*scratch.get(source)?).into(),
            _ => observation.get(source)?.to_fixed(angle.fraction_bits.into()),
        };
        *scratch.get_mut(target)? = angle.of(value);
    }
    Some(())
}
