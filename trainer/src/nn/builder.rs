//! Makes the models that a run's settings describe.

use std::sync::Arc;

use anyhow::{Context, Result};
use simulator::Spec;

use super::architectures::Kind;
use super::recurrent::{FeedForward, RecurrentNet};
use super::unprivileged::Unprivileged;
use super::{Architecture, Mlp, Model, NetworkSettings, values_in};

/// The layout of a row of outputs: the policy's outputs, then the parameters of its noise, and then any value.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutputLayout {
    /// The number of logits, means or action values.
    pub outputs: usize,
    pub noise: Noise,
    /// Whether the row ends with a value. A recurrent network always has one.
    pub has_value: bool,
}

/// The learned exploration noise of a Gaussian policy.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Noise {
    #[default]
    None,
    /// The row also holds one log standard deviation for each action.
    PerAction,
    /// For gSDE, the row also holds the last hidden layer, and a log standard deviation for each pair of an
    /// action and a hidden unit.
    StateDependent,
}

impl OutputLayout {
    /// The layout of a critic, whose row is one value.
    pub(crate) const VALUE: Self = Self { outputs: 0, noise: Noise::None, has_value: true };

    /// Returns the layout of a row that holds this many outputs and nothing else.
    pub(crate) fn plain(outputs: usize) -> Self {
        Self { outputs, ..Self::default() }
    }

    /// Returns how many gSDE features and how many log standard deviations a row holds, given the last hidden
    /// layer's width.
    pub(super) fn noise_widths(&self, last_hidden: usize) -> [usize; 2] {
        match self.noise {
            Noise::None => [0, 0],
            Noise::PerAction => [0, self.outputs],
            Noise::StateDependent => [last_hidden, self.outputs * last_hidden],
        }
    }
}

/// The network settings, with the architecture that `network` resolves to for the task.
#[derive(Clone)]
pub(crate) struct ModelBuilder {
    pub settings: NetworkSettings,
    pub architecture: &'static Architecture,
}

impl ModelBuilder {
    /// Makes a model that reads the spec's observations, and passes over any privileged fields that follow them.
    pub(crate) fn build(&self, spec: &Spec, layout: OutputLayout) -> Result<Arc<dyn Model>> {
        let model: Arc<dyn Model> = match self.settings.memory.cell() {
            Some(cell) => Arc::new(RecurrentNet::new(spec, self, cell, layout)?),
            None => match self.feed_forward(spec, &self.settings.hidden, layout)? {
                FeedForward::Dense(mlp) => Arc::new(mlp),
                FeedForward::Convolutional(net) => Arc::new(*net),
            },
        };
        Ok(if spec.privileged.is_empty() { model } else { Arc::new(Unprivileged::new(model, spec)) })
    }

    /// Makes a model that reads the privileged fields too. Those stand in for any memory.
    pub(crate) fn critic(&self, spec: &Spec, layout: OutputLayout) -> Result<Arc<dyn Model>> {
        match spec.privileged.is_empty() {
            true => self.build(spec, layout),
            false => Ok(Arc::new(self.mlp(values_in(spec), layout.outputs + usize::from(layout.has_value)))),
        }
    }

    /// Makes an MLP with the configured hidden layers, and these numbers of inputs and outputs.
    pub(crate) fn mlp(&self, inputs: usize, outputs: usize) -> Mlp {
        Mlp::between(inputs, &self.settings.hidden, outputs, &self.settings)
    }

    pub(super) fn feed_forward(
        &self,
        spec: &Spec,
        hidden: &[usize],
        layout: OutputLayout,
    ) -> Result<FeedForward> {
        if let (Some(image), Kind::Convolutional(plan)) = (spec.image, &self.architecture.kind) {
            let settings = NetworkSettings { hidden: hidden.into(), ..self.settings.clone() };
            let failure = || {
                format!(
                    "`network` cannot be {} for a picture of {} by {}",
                    self.architecture.name, image.height, image.width
                )
            };
            return plan
                .build(spec, &settings, layout)
                .map(|net| FeedForward::Convolutional(net.into()))
                .with_context(failure);
        }
        let outputs = layout.outputs + usize::from(layout.has_value);
        let mlp = Mlp::between(spec.observations.len(), hidden, outputs, &self.settings);
        Ok(FeedForward::Dense(mlp.with_noise(layout)))
    }

    /// Parses `KEY=VALUE` words, with only the built-in architectures.
    #[cfg(test)]
    pub(crate) fn from_words(spec: &Spec, words: &str) -> Self {
        use crate::settings::{Group, Values};
        Self::for_test(spec, Values::from_words(&[Group::of::<NetworkSettings>()], words).get())
    }

    #[cfg(test)]
    pub(crate) fn for_test(spec: &Spec, settings: &NetworkSettings) -> Self {
        let named = super::architectures::BUILT_IN.iter().find(|known| known.name == settings.network);
        Self { settings: settings.clone(), architecture: named.unwrap_or(Architecture::default_for(spec)) }
    }
}
