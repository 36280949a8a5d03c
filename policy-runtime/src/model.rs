//! The interpreter, with its sizes known at run time and its memory owned by the caller.

use crate::fixed::{Number, Quad};
use crate::format::{Layer, checksum, records};
use crate::interface::Interface;
use crate::layers::{self, Frame, Kind, Sizes, argmax, input, noise};
use crate::parameters::InputScaling;
use crate::saturation::{Harmless, Saturations};
use crate::{ActOptions, Error};

/// A validated policy file.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    /// The environment that the policy was made for, or nothing.
    pub env: &'a str,
    /// What goes in and what comes out.
    pub interface: Interface<'a>,
    /// The CRC in the file's preamble, which tells one policy from another.
    pub crc: u32,
    pub(crate) sizes: Sizes,
    pub(crate) layers: &'a [Layer],
    pub(crate) test_vectors: &'a [i32],
    pub(crate) parameters: &'a [u32],
    pub(crate) harmless: Harmless,
}

/// An observation, and what it gave where the file was made.
pub struct TestVector<'a> {
    pub observation: &'a [i32],
    pub action: &'a [i32],
    /// A chosen index hides small errors, which show in the activations.
    pub scratch_checksum: u32,
}

impl<'a> Model<'a> {
    /// The number of values in an observation.
    pub fn inputs(&self) -> usize {
        self.sizes.inputs
    }

    /// The number of values in an action.
    pub fn outputs(&self) -> usize {
        self.sizes.outputs
    }

    /// The number of choices in a mask.
    pub fn mask_length(&self) -> usize {
        self.sizes.choices
    }

    /// The length of the scratch that the policy needs.
    pub fn scratch_quads(&self) -> usize {
        self.sizes.scratch / 4
    }

    /// The layers, in the order in which they run.
    pub fn layers(&self) -> &'a [Layer] {
        self.layers
    }

    /// Returns one of its layers' parameters.
    #[cfg(feature = "encode")]
    pub fn parameters_of(&self, layer: &Layer) -> &'a [u32] {
        layer.parameters(self.parameters).expect("the loader has checked the layer")
    }

    /// Returns whether the layer with this index counts as a saturation when it clamps a hidden value.
    #[cfg(feature = "encode")]
    pub fn counts_clamps(&self, index: usize) -> bool {
        !self.harmless.holds(self.layers.len() - 1 - index)
    }

    /// How each continuous value of an observation is scaled, with its index there.
    pub fn input_scalings(&self) -> impl Iterator<Item = (usize, &'a InputScaling)> {
        let inputs = self.layers.iter().filter(|layer| layer.kind == input::Input::NAME);
        inputs.flat_map(|layer| {
            layer.reads().zip(layer.parameters(self.parameters).and_then(records).unwrap_or_default())
        })
    }

    /// Each picture that the policy observes, with its place in the observation.
    #[cfg(feature = "encode")]
    pub fn pictures(
        &self,
    ) -> impl Iterator<Item = (core::ops::Range<usize>, &'a layers::pictures::pixels::PixelFormat)> {
        let readers = self.layers.iter().filter(|layer| layer.kind == layers::pictures::pixels::Pixels::NAME);
        readers
            .filter_map(|layer| Some((layer.reads(), records(layer.parameters(self.parameters)?)?.first()?)))
    }

    /// The picture that makes the whole observation, if one does.
    #[cfg(feature = "encode")]
    pub fn pixel_format(&self) -> Option<&'a layers::pictures::pixels::PixelFormat> {
        self.pictures().find(|(values, _)| values.len() == self.inputs()).map(|(_, format)| format)
    }

    /// Whether an action depends on earlier observations.
    #[cfg(feature = "encode")]
    pub fn remembers(&self) -> bool {
        use layers::{history::History, recurrent::Gru, recurrent::Lstm};
        self.layers.iter().any(|layer| matches!(layer.kind, History::NAME | Gru::NAME | Lstm::NAME))
            || layers::graph::copy::states(self.layers).next().is_some()
    }

    /// Counts the work of a fixed-point `act` with no mask and no sampling.
    #[cfg(feature = "encode")]
    pub fn work(&self) -> crate::work::Work {
        use crate::work::{Step, Work};
        let mut work = Work::default();
        work.add(Step::Act, 1);
        for layer in self.layers {
            work.add(Step::Layer(layer.kind()), 1);
            let counted =
                layer.parameters(self.parameters).and_then(|own| layers::count(layer, own, &mut work));
            counted.expect("the loader has checked the layer");
        }
        work
    }

    /// Whether sampling can give other actions than the best.
    pub fn can_sample(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer.kind, argmax::Argmax::NAME | noise::Noise::NAME))
    }

    /// The file's self-test vectors.
    pub fn test_vectors(&self) -> impl Iterator<Item = TestVector<'a>> + use<'a> {
        let (mut rest, Sizes { inputs, outputs, .. }) = (self.test_vectors, self.sizes);
        core::iter::from_fn(move || {
            let (observation, action) = (rest.split_off(..inputs)?, rest.split_off(..outputs)?);
            Some(TestVector { observation, action, scratch_checksum: *rest.split_off_first()? as u32 })
        })
    }

    /// Checks that buffers of these lengths suit the policy.
    #[inline]
    pub fn fits(&self, inputs: usize, outputs: usize, scratch_quads: usize) -> Result<(), Error> {
        if (inputs, outputs) != (self.inputs(), self.outputs()) {
            Err(Error::Shape { inputs: self.inputs() as u32, outputs: self.outputs() as u32 })
        } else if scratch_quads < self.scratch_quads() {
            Err(Error::Scratch(2 * self.sizes.scratch as u32))
        } else {
            Ok(())
        }
    }

    /// Writes the action, and returns the sum of its [`Saturations`].
    pub fn act<N: Number>(
        &self,
        observation: &[N],
        action: &mut [N::Action],
        scratch: &mut [Quad],
        options: ActOptions,
    ) -> Result<u32, Error> {
        let Saturations { inputs, layers } = self.act_counting(observation, action, scratch, options)?;
        Ok(inputs.wrapping_add(layers))
    }

    /// [`Self::act`], with the two kinds of saturation apart.
    #[inline(always)]
    pub fn act_counting<N: Number>(
        &self,
        observation: &[N],
        action: &mut [N::Action],
        scratch: &mut [Quad],
        options: ActOptions,
    ) -> Result<Saturations, Error> {
        self.fits(observation.len(), action.len(), scratch.len())?;
        if let Some(index) = observation.iter().position(|value| !value.is_finite()) {
            return Err(Error::NotFinite(index as u32));
        }
        if options.mask.is_some_and(|mask| mask.len() != self.sizes.choices) {
            return Err(Error::MaskLength(self.sizes.choices as u32));
        }
        let mut frame = Frame { observation, action, scratch, options, saturated: 0, is_clamped: false };
        let (mut later, mut clamped) = (self.layers.iter(), 0u32);
        while let Some(layer) = later.next() {
            layers::run(layer, self.parameters, &mut frame).ok_or(Error::NothingAllowed)?;
            if core::mem::take(&mut frame.is_clamped) {
                core::hint::cold_path();
                clamped = clamped.wrapping_add(u32::from(!self.harmless.holds(later.len())));
            }
        }
        Ok(Saturations { inputs: frame.saturated, layers: clamped })
    }

    /// Runs the file's vectors in order as one episode, and leaves the scratch zeroed.
    pub fn self_test(&self, action: &mut [i32], scratch: &mut [Quad]) -> Result<(), Error> {
        self.fits(self.inputs(), action.len(), scratch.len())?;
        let scratch = scratch.get_mut(..self.scratch_quads()).unwrap_or_default();
        scratch.fill(Quad::default());
        let failed = self.test_vectors().position(|vector| {
            self.act(vector.observation, action, scratch, ActOptions::new()).is_err()
                || action.iter().ne(vector.action)
                || checksum(bytemuck::must_cast_slice(scratch)) != vector.scratch_checksum
        });
        scratch.fill(Quad::default());
        failed.map_or(Ok(()), |index| Err(Error::SelfTest(index as u32)))
    }
}
