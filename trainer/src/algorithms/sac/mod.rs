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
use serde::{Deserialize, Serialize};
#[cfg(feature = "torch")]
use tch::Tensor;

use super::entry::{has_discrete_actions, is_discrete};
use super::off_policy::{
    self, OffPolicy, OffPolicySettings, OffPolicyUpdate, PolicyDelay, SoftUpdates, Transitions, TwinCritics,
};
use super::{AlgorithmEntry, Context, CriticRate, Minibatches, exported_columns};
use crate::checkpoint::Checkpoint;
use crate::nn::distribution::Categorical;
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, Parameters, transfer::download, transfer::upload};
use crate::nn::{Init, Module, OptimizerSettings, OutputLayout, Scalar, values_in};
use crate::settings::Group;
use settings::SacSettings;
use squashed::{SquashedSamples, fill_with_normals};

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "sac",
    presets: include_str!("../../../presets/sac.toml"),
    settings: &[
        Group::of::<Minibatches>(),
        Group::of::<OffPolicySettings>(),
        Group::of::<SoftUpdates>(),
        Group::of::<CriticRate>(),
        Group::of::<PolicyDelay>(),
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
    policy_delay: u64,
    /// The number of choices for each action. It is empty if the actions are continuous.
    choices: Categorical,
    actor: Module,
    critics: TwinCritics,
    log_temperature: Scalar,
    state: State,
    #[cfg(feature = "torch")]
    on_device: Option<OnDevice>,
    // Each update reuses these buffers.
    rows: Vec<f32>,
    draws: SquashedSamples,
    pairs: Vec<f32>,
    targets: Vec<f32>,
    action_grads: Vec<f32>,
}

#[derive(Serialize, Deserialize, Default)]
struct State {
    critic_updates: u64,
    /// The log repeats the actor's latest metrics between its updates.
    actor: ActorUpdate,
}

/// The metrics of an update of the actor, as means over one batch.
#[derive(Serialize, Deserialize, Default)]
struct ActorUpdate {
    policy_loss: f32,
    entropy: f32,
    target_entropy: f32,
}

/// On the torch engine, these take the place of the temperature and of the latest [`ActorUpdate`], from the first update on.
#[cfg(feature = "torch")]
struct OnDevice {
    log_temperature: Parameters,
    actor: Tensor,
}

#[cfg(feature = "torch")]
impl OnDevice {
    fn new(sac: &Sac) -> Computed<Self> {
        let device = sac.actor.torch().device();
        let ActorUpdate { policy_loss, entropy, target_entropy } = sac.state.actor;
        Ok(Self {
            log_temperature: Parameters::new(&(&sac.log_temperature).into(), device)?,
            actor: upload(&[policy_loss, entropy, target_entropy], &[3], device)?,
        })
    }

    fn download(&self) -> Computed<(Scalar, ActorUpdate)> {
        let latest = download(&self.actor)?;
        let actor = ActorUpdate { policy_loss: latest[0], entropy: latest[1], target_entropy: latest[2] };
        Ok((self.log_temperature.state()?.into(), actor))
    }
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
            critics: TwinCritics::new(critic, config, *engine, rng)?,
            log_temperature: Scalar::new((settings.initial_temperature as f32).ln()),
            settings,
            tau: config.settings::<SoftUpdates>().tau as f32,
            policy_delay: config.settings::<PolicyDelay>().policy_delay,
            choices: Categorical::of(spec),
            state: State::default(),
            #[cfg(feature = "torch")]
            on_device: None,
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

    fn explore<'a>(
        &mut self,
        _: u64,
        outputs: &[f32],
        mut rngs: impl Iterator<Item = &'a mut Pcg64>,
        actions: &mut [f32],
    ) {
        let width = self.actor.model().outputs();
        if self.head() == Head::Argmax {
            self.rows.resize(width, 0.0);
            let actions = actions.chunks_mut(self.choices.choices.len());
            for ((row, rng), action) in outputs.chunks(width).zip(rngs).zip(actions) {
                self.choices.sample(row, rng, action, &mut self.rows);
            }
            return;
        }
        self.draws.draw(outputs, width / 2, |scores| {
            fill_with_normals(scores, rngs.next().expect("each row has one"))
        });
        actions.copy_from_slice(&self.draws.actions);
    }

    fn update(
        &mut self,
        _: u64,
        batch: &Transitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[f32; 4]> {
        let temperature = self.log_temperature.value.exp();
        let is_discrete = self.head() == Head::Argmax;
        let value_loss = match is_discrete {
            true => self.update_discrete_critics(batch, temperature, optimizer)?,
            false => self.update_critics(batch, temperature, optimizer, rng)?,
        };
        if self.state.critic_updates.is_multiple_of(self.policy_delay) {
            self.state.actor = match is_discrete {
                true => self.update_discrete_actor(batch, temperature, optimizer)?,
                false => self.update_actor(&batch.observations, temperature, optimizer, rng)?,
            };
            if self.settings.learn_temperature {
                let ActorUpdate { entropy, target_entropy, .. } = self.state.actor;
                self.log_temperature.optimizer_step(temperature * (entropy - target_entropy), optimizer);
            }
        }
        self.state.critic_updates += 1;
        Ok([self.state.actor.policy_loss, value_loss, self.state.actor.entropy, temperature])
    }

    #[cfg(feature = "torch")]
    fn update_on_device(
        &mut self,
        _: u64,
        batch: &off_policy::DeviceTransitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[Tensor; 4]> {
        let mut own = self.on_device.take().map_or_else(|| OnDevice::new(self), Ok)?;
        let temperature = own.log_temperature.values.f_exp()?;
        let is_discrete = self.head() == Head::Argmax;
        let value_loss = match is_discrete {
            true => self.update_discrete_critics_on_device(batch, &temperature, optimizer)?,
            false => self.update_critics_on_device(batch, &temperature, optimizer, rng)?,
        };
        self.critics.on_both(|critic| critic.update_target(self.tau))?;
        if self.state.critic_updates.is_multiple_of(self.policy_delay) {
            let temperatures = temperature.f_expand_as(&batch.rewards)?;
            own.actor = match is_discrete {
                true => self.update_discrete_actor_on_device(batch, &temperatures, optimizer)?,
                false => self.update_actor_on_device(batch, &temperatures, optimizer, rng)?,
            };
            if self.settings.learn_temperature {
                let gradient = temperature.f_mul(&own.actor.f_get(1)?.f_sub(&own.actor.f_get(2)?)?)?;
                _ = own.log_temperature.optimizer_step(&[gradient], &[], optimizer)?;
            }
        }
        self.state.critic_updates += 1;
        let latest = &self.on_device.insert(own).actor;
        Ok([latest.f_get(0)?, value_loss, latest.f_get(1)?, temperature])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.actor.save("actor", checkpoint)?;
        self.critics.save(checkpoint)?;
        #[cfg(feature = "torch")]
        if let Some(own) = &self.on_device {
            let (log_temperature, actor) = own.download()?;
            checkpoint.put("sac", &State { actor, ..self.state })?;
            return checkpoint.put("log_temperature", &log_temperature);
        }
        checkpoint.put("sac", &self.state)?;
        checkpoint.put("log_temperature", &self.log_temperature)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.actor.restore("actor", checkpoint)?;
        self.critics.restore(checkpoint)?;
        self.log_temperature = checkpoint.get("log_temperature")?;
        // A checkpoint of a run that had no `policy_delay` may lack this.
        self.state = checkpoint.get("sac").unwrap_or_default();
        #[cfg(feature = "torch")]
        self.on_device.take();
        Ok(())
    }
}
