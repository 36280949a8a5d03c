//! All that lies between an environment and a network: history, and the scaling that wrappers do.
//!
//! A network learns on the adapted environment. The adapter is then folded into its policy file, which
//! acts in the plain one.

mod angles;
mod encoding;
mod stack;

use serde::Deserialize;

use crate::batch::{checked_reset, checked_step};
use crate::image::Frame;
use crate::{Env, Error, Field, Spec, Step};
pub use angles::Angle;
pub use encoding::{Encoding, History};

const MAX_FEATURES: usize = 1 << 20;

/// The map `value * scale + offset`, clamped from `low` to `high`. The scale is positive.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[allow(missing_docs)]
pub struct Affine {
    pub scale: f32,
    pub offset: f32,
    pub low: f32,
    pub high: f32,
}

impl Affine {
    pub(crate) const IDENTITY: Self =
        Self { scale: 1.0, offset: 0.0, low: f32::NEG_INFINITY, high: f32::INFINITY };

    /// Maps a value.
    pub fn apply(&self, value: f32) -> f32 {
        (value * self.scale + self.offset).clamp(self.low, self.high)
    }

    /// Inverts the map, without its clamp.
    pub fn undo(&self, value: f32) -> f32 {
        (value - self.offset) / self.scale
    }
}

/// The history that a policy is to keep, beyond any that the environment's wrappers stack.
#[derive(Clone, Copy)]
pub struct HistoryConfig {
    /// The network sees this many observations, including the present one.
    pub observations: usize,
    /// The network sees this many of its own past actions.
    pub actions: usize,
    /// If this is set, observations from before an episode are zeros instead of copies of the first.
    pub pads_with_zeros: bool,
}

/// The history and the scaling that lie between an environment and a network.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The encoding turns observations and actions into features.
    pub encoding: Encoding,
    /// These map the first features to the network's inputs. Any further features go in as they are.
    pub inputs: Vec<Affine>,
    /// The network reads the sine of each of these features in its place, and then all their cosines after the features.
    pub angles: Vec<Angle>,
    /// These map the network's actions to the environment's. If there are none, the actions go as they are.
    pub actions: Vec<Affine>,
    /// If this is set, a wrapper asks for observations to be normalised by running statistics.
    pub wants_normalizer: bool,
    /// If this is set, actions are meant to be of about unit size, and their bounds are only a safety clip.
    pub are_action_bounds_loose: bool,
}

impl Adapter {
    /// Makes the adapter of an environment that has no wrappers.
    pub fn new(spec: Spec) -> Self {
        Self {
            encoding: Encoding::new(spec),
            inputs: Vec::new(),
            angles: Vec::new(),
            actions: Vec::new(),
            wants_normalizer: false,
            are_action_bounds_loose: false,
        }
    }

    /// Adds history.
    pub fn with_history(mut self, wanted: HistoryConfig) -> Result<Self, Error> {
        let encoding = self.encoding.clone();
        let [seen, done] = self.encoding.widths();
        if encoding.spec.agents > 1 && (wanted.observations > 1 || wanted.actions > 0) {
            return Err(Error::option(
                "`observation_history` and `action_history` are for environments of one agent",
            ));
        }
        if wanted.actions > 0 && encoding.spec.image.is_some() {
            return Err(Error::option("`action_history` cannot be added to a picture: leave it out"));
        }
        if wanted.observations > 1 {
            if encoding.observations > 1 {
                return Err(Error::option(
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
            return Err(Error::option(format!(
                "the network would have {features} inputs, and the limit is {MAX_FEATURES}"
            )));
        }
        Ok(self)
    }

    /// Keeps the fields `shown`, and makes those `hidden` privileged. The indices count on through the `added` fields.
    pub(crate) fn selected(mut self, added: Vec<Field>, shown: &[usize], hidden: &[usize]) -> Self {
        let [width, _] = self.encoding.widths();
        let Encoding { spec, observations: frames, padding, .. } = &mut self.encoding;
        let all = [&spec.observations[..], &added].concat();
        let start = |index: usize| all[..index].iter().map(|field| field.domain.width()).sum::<usize>();
        let features: Vec<usize> = shown.iter().flat_map(|&index| start(index)..start(index + 1)).collect();
        if !self.inputs.is_empty() {
            let of_frame = |own: &[Affine]| {
                features
                    .iter()
                    .map(|&feature| own.get(feature).copied().unwrap_or(Affine::IDENTITY))
                    .collect::<Vec<_>>()
            };
            self.inputs = self.inputs.chunks(width).take(*frames).flat_map(of_frame).collect();
        }
        if let Some(padding) = padding {
            *padding = features.iter().map(|&feature| padding.get(feature).copied().unwrap_or(0.0)).collect();
        }
        [spec.observations, spec.privileged] =
            [shown, hidden].map(|indices| indices.iter().map(|&index| all[index].clone()).collect());
        self
    }

    /// Makes each continuous action that has two bounds go from -1 to 1 for the network.
    pub fn with_unit_actions(mut self) -> Self {
        if self.are_action_bounds_loose {
            return self;
        }
        let stretch = |(index, field): (usize, &Field)| {
            let (low, high) = field.domain.bounds();
            let own = self.actions.get(index).copied().unwrap_or(Affine::IDENTITY);
            let scale = high / 2.0 - low / 2.0;
            let is_stretched = field.domain.choices().is_none() && scale.is_normal();
            let offset = low.midpoint(high);
            if is_stretched && (scale, offset) != (own.scale, own.offset) {
                Affine { scale, offset, low, high }
            } else {
                own
            }
        };
        let actions: Vec<Affine> = self.encoding.spec.actions.iter().enumerate().map(stretch).collect();
        if actions.iter().any(|affine| *affine != Affine::IDENTITY) {
            self.actions = actions;
        }
        self
    }

    /// Treats any image as a plain list of numbers.
    pub fn flattened(mut self) -> Self {
        self.encoding.spec.image = None;
        self
    }

    /// Returns what the network sees and does.
    pub fn spec(&self) -> Spec {
        let Spec { id, period, actions, is_masked, agents, privileged, .. } = &self.encoding.spec;
        let mut observations = with_mapped_bounds(self.encoding.features(), &self.inputs, Affine::apply);
        let mut origins = self.encoding.origins();
        angles::describe(&self.angles, &mut observations, &mut origins);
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
            origins,
            privileged: privileged.clone(),
            ..spec
        }
    }

    /// Wraps an environment so that it has the network's spaces.
    pub fn adapt(&self, env: Box<dyn Env>) -> Box<dyn Env> {
        let changes_nothing = self.encoding.is_plain()
            && self.inputs.is_empty()
            && self.angles.is_empty()
            && self.actions.is_empty();
        if changes_nothing && env.spec().image == self.encoding.spec.image {
            return env;
        }
        let Spec { observations, agents, .. } = &self.encoding.spec;
        let (history, observation) = (History::new(&self.encoding), vec![0.0; agents * observations.len()]);
        Box::new(Adapted { env, adapter: self.clone(), history, observation, action: Vec::new() })
    }

    /// Wraps an environment as [`Self::adapt`] does, but gives any image as [frames](Env::frames) instead of floats.
    pub fn adapt_as_bytes(&self, env: Box<dyn Env>) -> Box<dyn Env> {
        match self.encoding.spec.image {
            Some(_) => Box::new(stack::FrameStack::new(env, self)),
            None => self.adapt(env),
        }
    }
}

/// Returns the fields with their bounds passed through `map`.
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
    // These two buffers are in the environment's own units.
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
            let (features, cosines) = inputs.split_at_mut(inputs.len() - self.adapter.angles.len());
            features.copy_from_slice(self.history.observe(own));
            apply_each(features, &self.adapter.inputs);
            angles::split(&self.adapter.angles, features, cosines);
        }
    }
}

fn apply_each(values: &mut [f32], affines: &[Affine]) {
    values.iter_mut().zip(affines).for_each(|(value, affine)| *value = affine.apply(*value));
}

#[warn(clippy::missing_trait_methods)]
impl Env for Adapted {
    crate::forward_to_env!(mask, set_progress, shaped_reward, is_controlled, teacher_action, scene);
    crate::forward_to_env!(set_argument, info, privileged);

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

    /// Returns no frames, as the inner images are not what this environment observes.
    fn frames(&self) -> &[Frame] {
        &[]
    }
}
