use crate::fixed::{Number, Quad};
use crate::model::Model;
use crate::{ActOptions, Aligned, Error};

/// The RAM that a [`Policy`] takes beside its scratch, on a 32-bit chip.
pub const HANDLE_BYTES: usize = 68;
#[cfg(target_pointer_width = "32")]
const _: () = assert!(size_of::<Policy<0, 0, 0>>() == HANDLE_BYTES);

/// A policy that is ready to act.
///
/// An observation has `INPUTS` values and an action has `OUTPUTS`. `SCRATCH` is working memory in
/// bytes: any policy that needs no more than that fits, whatever its hidden sizes. `policy inspect`
/// prints all three. The weights stay where the file's bytes are.
pub struct Policy<'a, const INPUTS: usize, const OUTPUTS: usize, const SCRATCH: usize> {
    model: Model<'a>,
    scratch: Aligned<[u8; SCRATCH]>,
    saturations: u32,
}

impl<'a, const INPUTS: usize, const OUTPUTS: usize, const SCRATCH: usize>
    Policy<'a, INPUTS, OUTPUTS, SCRATCH>
{
    /// Validates a whole file, after which acting cannot panic or overflow.
    ///
    /// Fails if the file is damaged, too new, not [`Aligned`], or of other sizes.
    pub fn load(file: &'a [u8]) -> Result<Self, Error> {
        Self::new(Model::load(file)?)
    }

    #[inline]
    pub(crate) fn new(model: Model<'a>) -> Result<Self, Error> {
        model.fits(INPUTS, OUTPUTS, SCRATCH / size_of::<Quad>())?;
        Ok(Self { model, scratch: Aligned([0; SCRATCH]), saturations: 0 })
    }

    /// The best action for an observation, both in the units of the environment. A discrete action
    /// is its index.
    ///
    /// An observation out of range saturates and is [counted](Self::saturations). Fails if one is
    /// NaN or infinite.
    pub fn act(&mut self, observation: &[f32; INPUTS]) -> Result<[f32; OUTPUTS], Error> {
        self.run(observation, ActOptions::new())
    }

    /// [`Self::act`] with no float arithmetic. Continuous values are Q16.16, unless the policy's
    /// interface declares another scale, and discrete ones are plain indices.
    pub fn act_fixed(&mut self, observation: &[i32; INPUTS]) -> Result<[i32; OUTPUTS], Error> {
        self.run(observation, ActOptions::new())
    }

    /// [`Self::act`] with a mask or with sampling.
    ///
    /// Fails also if the mask has the wrong length, or forbids every choice of an action.
    pub fn act_with(
        &mut self,
        observation: &[f32; INPUTS],
        options: ActOptions,
    ) -> Result<[f32; OUTPUTS], Error> {
        self.run(observation, options)
    }

    /// [`Self::act_fixed`] with a mask or with sampling. Sampling does use float arithmetic.
    pub fn act_fixed_with(
        &mut self,
        observation: &[i32; INPUTS],
        options: ActOptions,
    ) -> Result<[i32; OUTPUTS], Error> {
        self.run(observation, options)
    }

    /// [`Self::act_fixed`] for an observation of whole numbers from 0 to 255, such as a camera's frame.
    pub fn act_bytes(&mut self, observation: &[u8; INPUTS]) -> Result<[i32; OUTPUTS], Error> {
        self.run(observation, ActOptions::new())
    }

    /// [`Self::act_bytes`] with a mask or with sampling.
    pub fn act_bytes_with(
        &mut self,
        observation: &[u8; INPUTS],
        options: ActOptions,
    ) -> Result<[i32; OUTPUTS], Error> {
        self.run(observation, options)
    }

    /// Starts a new episode, by forgetting whatever the policy remembers of the last one.
    pub fn reset(&mut self) {
        self.scratch.0.fill(0);
    }

    /// Checks that this chip computes the file's test vectors bit for bit, then [resets](Self::reset).
    pub fn self_test(&mut self) -> Result<(), Error> {
        self.model.self_test(&mut [0; OUTPUTS], quads(&mut self.scratch))
    }

    /// How often a value has been clamped since loading. Stops at `u32::MAX`.
    ///
    /// Each observed value out of range counts once, and so does each layer in which a hidden value passed 16 bits.
    pub fn saturations(&self) -> u32 {
        self.saturations
    }

    /// A hash of the interface: each field's name, order, unit and space, and the control period.
    /// It stays the same across retraining and across network sizes.
    pub fn fingerprint(&self) -> u32 {
        self.model.interface.fingerprint()
    }

    /// The time between two actions that the policy was trained for, or zero where there is none.
    pub fn period(&self) -> core::time::Duration {
        self.model.interface.period()
    }

    /// The CRC that the file states, which tells one policy from another. `policy inspect` prints it.
    pub fn crc(&self) -> u32 {
        self.model.crc
    }

    #[cfg(feature = "update")]
    pub(crate) fn model(&self) -> Model<'a> {
        self.model
    }

    #[inline(always)]
    fn run<N: Number>(
        &mut self,
        observation: &[N],
        options: ActOptions,
    ) -> Result<[N::Action; OUTPUTS], Error> {
        let mut action = [N::Action::default(); OUTPUTS];
        let saturated = self.model.act(observation, &mut action, quads(&mut self.scratch), options)?;
        self.saturations = self.saturations.saturating_add(saturated);
        Ok(action)
    }
}

fn quads<const BYTES: usize>(scratch: &mut Aligned<[u8; BYTES]>) -> &mut [Quad] {
    let whole = &mut scratch.0[..BYTES - BYTES % size_of::<Quad>()];
    bytemuck::try_cast_slice_mut(whole).unwrap_or_default()
}
