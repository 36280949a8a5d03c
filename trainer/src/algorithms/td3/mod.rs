//! Twin delayed deep deterministic policy gradient, or TD3 (Fujimoto and others, 2018).
//!
//! The actor's outputs go through tanh, which gives an action within ±1.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use policy_toolchain::Head;
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
#[cfg(feature = "torch")]
use tch::Tensor;

use super::off_policy::{
    self, OffPolicy, OffPolicySettings, OffPolicyUpdate, PolicyDelay, SoftUpdates, Transitions, TwinCritics,
    concatenate, mean,
};
#[cfg(feature = "torch")]
use super::off_policy::{DeviceTransitions, paired, upload_normals};
use super::{AlgorithmEntry, Context, CriticRate, Minibatches};
use crate::checkpoint::Checkpoint;
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, Loss, transfer::download, transfer::upload};
use crate::nn::{Init, Module, OptimizerSettings, OutputLayout, Rows, values_in};
use crate::settings::{Group, Settings, ensure_setting};

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "td3",
    presets: include_str!("../../../presets/td3.toml"),
    settings: &[
        Group::of::<Minibatches>(),
        Group::of::<OffPolicySettings>(),
        Group::of::<SoftUpdates>(),
        Group::of::<CriticRate>(),
        Group::of::<PolicyDelay>(),
        Group::of::<Td3Settings>(),
    ],
    build: OffPolicy::<Td3, _>::start,
    unmet_need: off_policy::unmet_need_of_continuous,
    // The critics read the action beside the observation.
    can_convolve: |_| false,
    has_critic: true,
    find_idle: |config, _, idle| {
        idle.add(&["sample_actions"], "in td3, whose policy is deterministic: leave it out");
        let settings = config.settings::<Td3Settings>();
        if settings.target_noise == 0.0 {
            idle.add(&["target_noise_clip"], "while `target_noise` is 0: leave it out, or set that too");
        } else if settings.target_noise_clip == 0.0 {
            idle.add(&["target_noise"], "while `target_noise_clip` is 0: leave it out, or raise that");
        }
    },
    ..off_policy::FAMILY
};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "TD3")]
struct Td3Settings {
    /// The standard deviation of the exploration noise, with each action scaled to ±1
    #[arg(long, value_name = "X", default_value_t = 0.1, hide_short_help = true)]
    action_noise: f64,
    /// The standard deviation of the noise that smooths the target policy's actions
    #[arg(long, value_name = "X", default_value_t = 0.2, hide_short_help = true)]
    target_noise: f64,
    /// The bound on that smoothing noise
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    target_noise_clip: f64,
}

impl Settings for Td3Settings {
    fn validate(&self) -> Result<()> {
        for (key, value) in [
            ("action_noise", self.action_noise),
            ("target_noise", self.target_noise),
            ("target_noise_clip", self.target_noise_clip),
        ] {
            ensure_setting!((0.0..f64::INFINITY).contains(&value), key, "must be finite, and not negative");
        }

        Ok(())
    }
}

struct Td3 {
    settings: Td3Settings,
    tau: f32,
    policy_delay: u64,
    actor: Module,
    actor_target: Module,
    critics: TwinCritics,
    state: State,
    /// On the torch engine, this takes the place of the state's `policy_loss`.
    #[cfg(feature = "torch")]
    policy_loss: Option<Tensor>,
    // Each update reuses these buffers.
    actions: Vec<f32>,
    pairs: Vec<f32>,
    targets: Vec<f32>,
}

#[derive(Serialize, Deserialize, Default, Clone, Copy)]
struct State {
    critic_updates: u64,
    /// The log repeats the actor's latest loss between its updates.
    policy_loss: f32,
}

impl OffPolicyUpdate<3> for Td3 {
    const METRICS: [&'static str; 3] = ["policy_loss", "value_loss", "mean_target"];

    fn new(Context { config, spec, engine, rng, .. }: &mut Context) -> Result<Self> {
        let inputs = values_in(spec);
        let actions = spec.actions.len();
        let actor = Module::new(
            config.models.build(spec, OutputLayout::plain(actions))?,
            *engine,
            Init::POLICY,
            rng,
        )?;
        Ok(Self {
            settings: config.settings::<Td3Settings>().clone(),
            tau: config.settings::<SoftUpdates>().tau as f32,
            policy_delay: config.settings::<PolicyDelay>().policy_delay,
            actor_target: actor.target_copy()?,
            actor,
            critics: TwinCritics::new(
                Arc::new(config.models.mlp(inputs + actions, 1)),
                config,
                *engine,
                rng,
            )?,
            state: State::default(),
            #[cfg(feature = "torch")]
            policy_loss: None,
            actions: Vec::new(),
            pairs: Vec::new(),
            targets: Vec::new(),
        })
    }

    fn actor(&self) -> &Module {
        &self.actor
    }

    fn head(&self) -> Head {
        Head::Tanh
    }

    fn explore<'a>(
        &mut self,
        _: u64,
        outputs: &[f32],
        rngs: impl Iterator<Item = &'a mut Pcg64>,
        actions: &mut [f32],
    ) {
        let width = self.actor.model().outputs();
        for ((row, rng), action) in outputs.chunks(width).zip(rngs).zip(actions.chunks_mut(width)) {
            for (action, output) in action.iter_mut().zip(row) {
                *action = (output.tanh() + gaussian(self.settings.action_noise, rng)).clamp(-1.0, 1.0);
            }
        }
    }

    /// Algorithm 1 of the paper, for one minibatch.
    fn update(
        &mut self,
        _: u64,
        batch: &Transitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[f32; 3]> {
        self.compute_targets(batch, rng)?;
        self.state.critic_updates += 1;
        let is_actors_turn = self.state.critic_updates.is_multiple_of(self.policy_delay);

        concatenate(&batch.observations, &batch.actions, batch.rewards.len(), &mut self.pairs);
        let value_losses = self.critics.on_both(|critic| {
            let loss = critic.regress(Rows::of(&self.pairs), &self.targets, optimizer)?;
            if is_actors_turn {
                critic.update_target(self.tau)?;
            }
            Ok(loss)
        })?;
        if is_actors_turn {
            self.state.policy_loss = self.update_actor(batch, optimizer)?;
            self.actor_target.soft_update(&self.actor, self.tau)?;
        }
        Ok([self.state.policy_loss, mean(value_losses.into_iter()), mean(self.targets.iter().copied())])
    }

    #[cfg(feature = "torch")]
    fn update_on_device(
        &mut self,
        _: u64,
        batch: &DeviceTransitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[Tensor; 3]> {
        let targets = self.targets_on_device(batch, rng)?;
        self.state.critic_updates += 1;
        let pairs = paired(&batch.before, &batch.actions)?;
        let value_loss =
            self.critics.regress_on_device(&pairs, [&batch.actions, &targets], optimizer, |values, _| {
                values.f_view([-1])
            })?;
        if self.state.critic_updates.is_multiple_of(self.policy_delay) {
            self.critics.on_both(|critic| critic.update_target(self.tau))?;
            self.policy_loss = Some(self.update_actor_on_device(batch, optimizer)?);
            self.actor_target.soft_update(&self.actor, self.tau)?;
        }
        let policy_loss = match &self.policy_loss {
            Some(latest) => latest.shallow_clone(),
            None => upload(&[self.state.policy_loss], &[1], targets.device())?,
        };
        Ok([policy_loss, value_loss, targets.f_mean(tch::Kind::Float)?])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.actor.save("actor", checkpoint)?;
        self.actor_target.save_as_target("actor", checkpoint)?;
        self.critics.save(checkpoint)?;
        #[cfg(feature = "torch")]
        if let Some(latest) = &self.policy_loss {
            return checkpoint.put("td3", &State { policy_loss: download(latest)?[0], ..self.state });
        }
        checkpoint.put("td3", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.actor.restore("actor", checkpoint)?;
        self.actor_target.restore_as_target("actor", checkpoint)?;
        self.critics.restore(checkpoint)?;
        self.state = checkpoint.get("td3")?;
        #[cfg(feature = "torch")]
        self.policy_loss.take();
        Ok(())
    }
}

impl Td3 {
    /// Fills `targets` with y = r + γ min Q′(s′, ã), where ã is the target actor's action with clipped noise.
    fn compute_targets(&mut self, batch: &Transitions, rng: &mut Pcg64) -> Result<()> {
        let samples = batch.rewards.len();
        self.actions.resize(batch.actions.len(), 0.0);
        self.actor_target.infer(batch.after(), &mut self.actions)?;
        let clip = self.settings.target_noise_clip as f32;
        for action in &mut self.actions {
            let noise = gaussian(self.settings.target_noise, rng).clamp(-clip, clip);
            *action = (action.tanh() + noise).clamp(-1.0, 1.0);
        }
        concatenate(&batch.next_observations, &self.actions, samples, &mut self.pairs);
        self.critics.infer_targets(Rows::of(&self.pairs), samples)?;
        let steps = batch.rewards.iter().zip(&batch.discounts).zip(self.critics.min_values());
        self.targets.clear();
        self.targets.extend(steps.map(|((reward, discount), next_value)| reward + discount * next_value));
        Ok(())
    }

    /// Takes one step on −Q₁(s, π(s)), by the deterministic policy gradient, and returns that loss.
    fn update_actor(&mut self, batch: &Transitions, optimizer: OptimizerSettings) -> Result<f32> {
        let samples = batch.rewards.len();
        self.actions.clear();
        self.actions.extend(self.actor.forward(batch.before())?.iter().map(|output| output.tanh()));
        concatenate(&batch.observations, &self.actions, samples, &mut self.pairs);
        let [critic, _] = &mut self.critics.0;
        let loss = -mean(critic.online.forward(Rows::of(&self.pairs))?.iter().copied());

        critic.grads.fill(-1.0 / samples as f32);
        let action_columns = batch.observations.len() / samples..self.pairs.len() / samples;
        let action_grads = critic.online.input_gradient(&critic.grads, action_columns)?;
        // Each action becomes the gradient at the output that it came from, as the derivative of tanh is 1 − tanh².
        for (action, grad) in self.actions.iter_mut().zip(action_grads) {
            *action = grad * (1.0 - *action * *action);
        }
        self.actor.optimizer_step(&self.actions, optimizer)?;
        Ok(loss)
    }
}

/// These are the tensor forms of the targets and of the actor's update.
#[cfg(feature = "torch")]
impl Td3 {
    fn targets_on_device(&self, batch: &DeviceTransitions, rng: &mut Pcg64) -> Computed {
        let clip = self.settings.target_noise_clip;
        let noise = upload_normals(&batch.actions, rng)?
            .f_mul_scalar_(self.settings.target_noise)?
            .f_clamp_(-clip, clip)?;
        let actions =
            self.actor_target.torch().infer(&batch.after)?.f_tanh()?.f_add_(&noise)?.f_clamp_(-1.0, 1.0)?;
        let next_values = self.critics.min_targets_on_device(&paired(&batch.after, &actions)?)?;
        batch.rewards.f_addcmul(&batch.discounts, &next_values)
    }

    fn update_actor_on_device(
        &mut self,
        batch: &DeviceTransitions,
        optimizer: OptimizerSettings,
    ) -> Computed {
        let critic = self.critics.0[0].online.torch();
        let stepped =
            self.actor.torch_mut().step(&batch.before, [], optimizer, |outputs, observations, []| {
                let values = critic.forward(&paired(observations, &outputs.f_tanh()?)?)?;
                Ok(Loss::reported(values.f_view([-1])?.f_neg()?))
            })?;
        Ok(stepped.metrics)
    }
}

fn gaussian(std: f64, rng: &mut Pcg64) -> f32 {
    std as f32 * rng.sample::<f32, _>(StandardNormal)
}
