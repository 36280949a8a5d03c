//! All that lies between an environment and a network: history, and the scaling that wrappers do.
//!
//! A network learns on the adapted environment. The adapter is then folded into its policy file, which
//! acts in the plain one.

mod encoding;
mod stack;

use serde::Deserialize;

use crate::batch::{checked_reset, checked_step};
use crate::image::Frame;
use crate::{Env, Error, Field, Spec, Step};
pub use encoding::{Encoding, History};

const MAX_FEATURES: usize = 1 << 20;

/// `value * scale + offset`, kept from `low` to `high`. The scale is positive.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[allow(missing_docs)]
pub struct Affine {
    pub scale: f32,
    pub offset: f32,
    pub low: f32,
    pub high: f32,
}

impl Affine {
    /// Where a value goes.
    pub fn apply(&self, value: f32) -> f32 {
        (value * self.scale + self.offset).clamp(self.low, self.high)
    }

    /// Where it came from.
    pub fn undo(&self, value: f32) -> f32 {
        (value - self.offset) / self.scale
    }
}

/// What a policy is to remember, beyond what the environment's wrappers do.
#[derive(Clone, Copy)]
pub struct HistoryConfig {
    /// With the present one.
    pub observations: usize,
    /// Its own.
    pub actions: usize,
    /// Whether observations from before an episode are zeros, and not copies of the first.
    pub pads_with_zeros: bool,
}

/// See the module.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// What the features are.
    pub encoding: Encoding,
    /// From the first features to the network's inputs. Any further ones go in as they are.
    pub inputs: Vec<Affine>,
    /// From the network's actions to the environment's, or none.
    pub actions: Vec<Affine>,
    /// Whether a wrapper asks for observations to be normalised by running statistics.
    pub wants_normalizer: bool,
}

impl Adapter {
    /// For an environment with no wrappers.
    pub fn new(spec: Spec) -> Self {
        Self {
            encoding: Encoding::new(spec),
            inputs: Vec::new(),
            actions: Vec::new(),
            wants_normalizer: false,
        }
    }

    /// Adds history.
    pub fn with_history(mut self, wanted: HistoryConfig) -> Result<Self, Error> {
        let (encoding, [seen, done]) = (self.encoding.clone(), self.encoding.widths());
        if encoding.spec.agents > 1 && (wanted.observations > 1 || wanted.actions > 0) {
            return Err(Error::other(
                "`observation_history` and `action_history` are for environments of one agent",
            ));
        }
        if wanted.actions > 0 && encoding.spec.image.is_some() {
            return Err(Error::other("`action_history` cannot be added to a picture: leave it out"));
        }
        if wanted.observations > 1 {
            if encoding.observations > 1 {
                return Err(Error::other(
                    "`observation_history` must be left out, as a wrapper already stacks frames",
                ));
            }
            self.inputs = self.inputs.repeat(wanted.observations);
            let zero = |feature| self.inputs.get(feature).map_or(0.0, |affine: &Affine| affine.undo(0.0));
            self.encoding.padding = wanted.pads_with_zeros.then(|| (0..seen).map(zero).collect());
            self.encoding.observations = wanted.observations;
        }
        self.encoding.actions = wanted.actions;
        let features = seen
            .saturating_mul(self.encoding.observations)
            .saturating_add(done.saturating_mul(wanted.actions));
        if features > MAX_FEATURES {
            return Err(Error::other(format!(
                "the network would have {features} inputs, and the limit is {MAX_FEATURES}"
            )));
        }
        Ok(self)
    }

    /// With any picture taken as a plain list of numbers.
    pub fn flattened(mut self) -> Self {
        self.encoding.spec.image = None;
        self
    }

    /// What the network sees and does.
    pub fn spec(&self) -> Spec {
        let Spec { id, period, actions, is_masked, agents, .. } = &self.encoding.spec;
        let observations = with_mapped_bounds(self.encoding.features(), &self.inputs, Affine::apply);
        let spec = Spec::new(
            id,
            *period,
            observations,
            with_mapped_bounds(actions.clone(), &self.actions, Affine::undo),
        );
        Spec {
            image: self.encoding.image(),
            is_masked: *is_masked,
            agents: *agents,
            origins: self.encoding.origins(),
            ..spec
        }
    }

    /// The environment as the network knows it.
    pub fn adapt(&self, env: Box<dyn Env>) -> Box<dyn Env> {
        let changes_nothing = self.encoding.is_plain() && self.inputs.is_empty() && self.actions.is_empty();
        if changes_nothing && env.spec().image == self.encoding.spec.image {
            return env;
        }
        let Spec { observations, agents, .. } = &self.encoding.spec;
        let (history, observation) = (History::new(&self.encoding), vec![0.0; agents * observations.len()]);
        Box::new(Adapted { env, adapter: self.clone(), history, observation, action: Vec::new() })
    }

    /// [`Self::adapt`] for a trainer, to which a picture is [frames](Env::frames) and no floats.
    pub fn adapt_as_bytes(&self, env: Box<dyn Env>) -> Box<dyn Env> {
        match self.encoding.spec.image {
            Some(_) => Box::new(stack::FrameStack::new(env, self)),
            None => self.adapt(env),
        }
    }
}

/// The fields, with their bounds taken map the affines.
fn with_mapped_bounds(
    mut fields: Vec<Field>,
    affines: &[Affine],
    map: fn(&Affine, f32) -> f32,
) -> Vec<Field> {
    for (field, affine) in fields.iter_mut().zip(affines) {
        let (low, high) = field.domain.bounds();
        *field = Field::continuous(&field.name, "", map(affine, low), map(affine, high));
    }
    fields
}

struct Adapted {
    env: Box<dyn Env>,
    adapter: Adapter,
    history: History,
    // In the environment's own units.
    observation: Vec<f32>,
    action: Vec<f32>,
}

impl Adapted {
    fn translate(&mut self, action: &[f32]) {
        action.clone_into(&mut self.action);
        apply_each(&mut self.action, &self.adapter.actions);
    }

    fn observe(&mut self, inputs: &mut [f32]) {
        // Several agents have no history, so one encoder serves them all.
        let Spec { observations, agents, .. } = &self.adapter.encoding.spec;
        for (inputs, own) in
            inputs.chunks_mut(inputs.len() / agents).zip(self.observation.chunks(observations.len()))
        {
            inputs.copy_from_slice(self.history.observe(own));
            apply_each(inputs, &self.adapter.inputs);
        }
    }
}

fn apply_each(values: &mut [f32], affines: &[Affine]) {
    values.iter_mut().zip(affines).for_each(|(value, affine)| *value = affine.apply(*value));
}

#[warn(clippy::missing_trait_methods)]
impl Env for Adapted {
    crate::forward_to_env!(mask, set_progress, shaped_reward, is_controlled, teacher_action, scene);

    fn spec(&self) -> Spec {
        self.adapter.spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        checked_reset(self.env.as_mut(), seed, &mut self.observation)?;
        self.history.reset();
        self.observe(observation);
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        self.translate(action);
        self.env.step_async(&self.action)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.translate(action);
        let step = checked_step(self.env.as_mut(), &self.action, &mut self.observation)?;
        self.history.act(&self.action);
        self.observe(observation);
        Ok(step)
    }

    /// The inner pictures are not what this environment observes.
    fn frames(&self) -> &[Frame] {
        &[]
    }
}
