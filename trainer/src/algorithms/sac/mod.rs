//! Soft actor-critic with a learned temperature (Haarnoja and others, 2018).

mod continuous;
mod discrete;
mod settings;
mod squashed;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use policy_toolchain::Head;
use rand_pcg::Pcg64;

use super::entry::{has_discrete_actions, is_discrete};
use super::off_policy::{
    self, OffPolicy, OffPolicySettings, OffPolicyUpdate, SoftUpdates, Transitions, TwinCritics,
};
use super::{AlgorithmEntry, Context, Minibatches, exported_columns};
use crate::checkpoint::Checkpoint;
use crate::nn::distribution::Categorical;
use crate::nn::{Init, Module, OptimizerSettings, OutputLayout, Scalar, values_in};
use crate::settings::Group;
use settings::SacSettings;
use squashed::SquashedSamples;

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "sac",
    presets: include_str!("../../../presets/sac.toml"),
    settings: &[
        Group::of::<Minibatches>(),
        Group::of::<OffPolicySettings>(),
        Group::of::<SoftUpdates>(),
        Group::of::<SacSettings>(),
    ],
    build: OffPolicy::<Sac, _>::start,
    unmet_need: |spec| match spec.agents == 1 && spec.actions.iter().any(is_discrete) {
        true => (AlgorithmEntry::BASE.unmet_need)(spec),
        false => off_policy::unmet_need_of_continuous(spec),
    },
    // The critics for continuous actions read the action beside the observation.
    can_convolve: has_discrete_actions,
    has_critic: true,
    find_idle: settings::find_idle,
    ..off_policy::FAMILY
};

pub(super) struct Sac {
    settings: SacSettings,
    tau: f32,
    /// The number of choices for each action. It is empty if the actions are continuous.
    choices: Categorical,
    actor: Module,
    critics: TwinCritics,
    log_temperature: Scalar,
    // Each update reuses these buffers.
    rows: Vec<f32>,
    draws: SquashedSamples,
    pairs: Vec<f32>,
    targets: Vec<f32>,
    action_grads: Vec<f32>,
}

/// An update's metrics, as means over one batch.
#[derive(Default)]
struct Update {
    policy_loss: f32,
    value_loss: f32,
    entropy: f32,
    target_entropy: f32,
}

impl OffPolicyUpdate<4> for Sac {
    const METRICS: [&'static str; 4] = ["policy_loss", "value_loss", "entropy", "temperature"];

    fn new(Context { config, spec, engine, rng, .. }: &mut Context) -> Result<Self> {
        let columns = exported_columns(spec);
        let is_discrete = has_discrete_actions(spec);
        let actor = config
            .models
            .build(spec, OutputLayout::plain(if is_discrete { columns } else { 2 * columns }))?;
        let critic = match is_discrete {
            true => config.models.critic(spec, OutputLayout::plain(columns))?,
            false => Arc::new(config.models.mlp(values_in(spec) + columns, 1)),
        };
        let settings = config.settings::<SacSettings>().clone();
        Ok(Self {
            actor: Module::new(actor, *engine, Init::POLICY, rng)?,
            critics: TwinCritics::new(critic, *engine, rng)?,
            log_temperature: Scalar::new((settings.initial_temperature as f32).ln()),
            settings,
            tau: config.settings::<SoftUpdates>().tau as f32,
            choices: Categorical::of(spec),
            rows: Vec::new(),
            draws: SquashedSamples::default(),
            pairs: Vec::new(),
            targets: Vec::new(),
            action_grads: Vec::new(),
        })
    }

    fn actor(&self) -> &Module {
        &self.actor
    }

    fn head(&self) -> Head {
        if self.choices.choices.is_empty() { Head::Tanh } else { Head::Argmax }
    }

    fn explore(&mut self, _: u64, outputs: &[f32], rng: &mut Pcg64, action: &mut [f32]) {
        if self.head() == Head::Argmax {
            self.rows.resize(outputs.len(), 0.0);
            self.choices.sample(outputs, rng, action, &mut self.rows);
            return;
        }
        self.draws.clear();
        self.draws.push(outputs, rng);
        action.copy_from_slice(&self.draws.actions);
    }

    fn update(
        &mut self,
        _: u64,
        batch: &Transitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[f32; 4]> {
        let temperature = self.log_temperature.value.exp();
        let Update { policy_loss, value_loss, entropy, target_entropy } = match self.head() {
            Head::Argmax => self.update_discrete(batch, temperature, optimizer)?,
            _ => self.update_continuous(batch, temperature, optimizer, rng)?,
        };
        if self.settings.learn_temperature {
            self.log_temperature.optimizer_step(temperature * (entropy - target_entropy), optimizer);
        }
        Ok([policy_loss, value_loss, entropy, temperature])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.actor.save("actor", checkpoint)?;
        self.critics.save(checkpoint)?;
        checkpoint.put("log_temperature", &self.log_temperature)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.actor.restore("actor", checkpoint)?;
        self.critics.restore(checkpoint)?;
        self.log_temperature = checkpoint.get("log_temperature")?;
        Ok(())
    }
}
