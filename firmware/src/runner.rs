//! What a `Policy` is, with its sizes known at run time.

use core::hint::black_box;

use bytemuck::must_cast_slice_mut;
use policy_runtime::internal::{LINK_VALUES, Model, Number, Quad};
use policy_runtime::{ActOptions, Error, Sampler};

use crate::board::Board;

/// What a memory map adds to the board's scratch, for an observation and an action that each fit one message.
const SPARE_BYTES: usize = 2 * LINK_VALUES * size_of::<f32>();

/// The memory that a policy has to work in, divided up.
struct Parts<'a> {
    scratch: &'a mut [Quad],
    observation: &'a mut [f32],
    action: &'a mut [f32],
    /// What is left. A mask goes there, as a byte for each choice.
    rest: &'a mut [u8],
}

impl<'a> Parts<'a> {
    fn of(model: &Model, memory: &'a mut [Quad]) -> Result<Self, Error> {
        let error = too_large(model, 0);
        let (scratch, rest) = memory.split_at_mut_checked(model.scratch_quads()).ok_or(error)?;
        let (observation, rest) =
            must_cast_slice_mut(rest).split_at_mut_checked(model.inputs()).ok_or(error)?;
        let (action, rest) = rest.split_at_mut_checked(model.outputs()).ok_or(error)?;
        Ok(Self { scratch, observation, action, rest: must_cast_slice_mut(rest) })
    }
}

/// Names the scratch that the board would need.
fn too_large(model: &Model, mask_bytes: usize) -> Error {
    let beside = (size_of::<f32>() * (model.inputs() + model.outputs())).saturating_add(mask_bytes);
    let scratch = model.scratch_quads() * size_of::<Quad>();
    Error::Scratch(scratch.saturating_add(beside.saturating_sub(SPARE_BYTES)) as u32)
}

/// Checks that a policy fits the memory, and passes its self-test.
#[inline(never)]
pub fn prove(model: &Model, memory: &mut [Quad]) -> Result<(), Error> {
    let Parts { scratch, action, .. } = Parts::of(model, memory)?;
    model.self_test(must_cast_slice_mut(action), scratch)
}

pub struct Runner<'a> {
    /// Has passed [`prove`].
    pub model: Model<'static>,
    pub memory: &'a mut [Quad],
    pub sampler: Option<Sampler>,
    /// What the latest action clamped.
    pub saturations: u32,
}

impl Runner<'_> {
    pub fn reset(&mut self) {
        self.memory[..self.model.scratch_quads()].fill(Quad::default());
        self.sampler = None;
    }

    /// Acts on a whole observation.
    pub fn act(&mut self, observation: &[f32]) -> Result<(), Error> {
        self.model.fits(observation.len(), self.model.outputs(), usize::MAX)?;
        self.observe(0, observation)?;
        self.decide(false)
    }

    /// Stores a part of an observation.
    pub fn observe<T: Copy + Into<f32>>(&mut self, start: u32, values: &[T]) -> Result<(), Error> {
        let Parts { observation, .. } = Parts::of(&self.model, self.memory)?;
        let inputs = observation.len().max((start as usize).saturating_add(values.len()));
        self.model.fits(inputs, self.model.outputs(), usize::MAX)?;
        observation[start as usize..]
            .iter_mut()
            .zip(values)
            .for_each(|(stored, &value)| *stored = value.into());
        Ok(())
    }

    /// Stores a part of a mask.
    pub fn allow(&mut self, start: u32, bits: &[u8]) -> Result<(), Error> {
        let (model, Parts { rest, .. }) = (&self.model, Parts::of(&self.model, self.memory)?);
        let mask = rest.get_mut(..model.mask_length()).ok_or(too_large(model, model.mask_length()))?;
        let part = mask.get_mut(start as usize..).filter(|part| bits.len() <= part.len().div_ceil(8));
        for (choices, byte) in
            part.ok_or(Error::MaskLength(model.mask_length() as u32))?.chunks_mut(8).zip(bits)
        {
            (0..).zip(choices).for_each(|(bit, choice)| *choice = byte >> bit & 1);
        }
        Ok(())
    }

    /// Acts on what has been stored.
    #[inline(never)]
    pub fn decide(&mut self, is_masked: bool) -> Result<(), Error> {
        let Parts { scratch, observation, action, rest } = Parts::of(&self.model, self.memory)?;
        let mut options = self.sampler.iter_mut().fold(ActOptions::new(), ActOptions::sample);
        if is_masked {
            let mask = rest
                .get(..self.model.mask_length())
                .and_then(|mask| bytemuck::checked::try_cast_slice(mask).ok());
            options = options.mask(mask.unwrap_or_default());
        }
        self.saturations = self.model.act(observation, action, scratch, options)?;
        Ok(())
    }

    /// The latest one.
    pub fn action(&mut self) -> Result<&[f32], Error> {
        Ok(Parts::of(&self.model, self.memory)?.action)
    }

    /// The ticks that the fixed-point and the `f32` entry take on one self-test vector.
    #[inline(never)]
    pub fn cost(&mut self, index: u32, board: &mut impl Board) -> Result<[u32; 2], Error> {
        let Parts { scratch, observation, action, .. } = Parts::of(&self.model, self.memory)?;
        let vector = self.model.test_vectors().nth(index as usize).ok_or(Error::SelfTest(index))?;
        let fields = self.model.interface.observations();
        let scales = fields.flat_map(|field| (0..field.count).map(move |_| field.fraction_bits));
        for ((float, &value), bits) in observation.iter_mut().zip(vector.observation).zip(scales) {
            *float = f32::from_fixed(value, bits.into());
        }
        let mut timed = Timed { model: self.model, scratch, saturations: 0 };
        Ok([
            timed.time(vector.observation, must_cast_slice_mut(action), board)?,
            timed.time(observation, action, board)?,
        ])
    }
}

/// Does all that a `Policy` does for an action.
struct Timed<'a> {
    model: Model<'static>,
    scratch: &'a mut [Quad],
    saturations: u32,
}

impl Timed<'_> {
    #[inline(never)]
    fn act<N: Number>(&mut self, observation: &[N], action: &mut [N::Action]) -> Result<(), Error> {
        let saturated = self.model.act(observation, action, self.scratch, ActOptions::new())?;
        self.saturations = self.saturations.saturating_add(saturated);
        Ok(())
    }

    #[inline(never)]
    fn time<N: Number>(
        &mut self,
        observation: &[N],
        action: &mut [N::Action],
        board: &mut impl Board,
    ) -> Result<u32, Error> {
        let (action, mut failure) = (black_box(action), None);
        let overhead = board.time(|| {});
        // Keeping the whole result would time a call to `memcpy` as well.
        let ticks = board.time(|| {
            if let Err(error) = self.act(observation, action) {
                failure = Some(error);
            }
        });
        failure.map_or(Ok(ticks.saturating_sub(overhead)), Err)
    }
}
