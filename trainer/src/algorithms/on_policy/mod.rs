//! What the on-policy algorithms share: an actor and a critic collect a rollout, and then learn from it.

mod actor_critic;
mod batch;
mod family;
pub(crate) mod gae;
mod hooks;
mod losses;
#[cfg(feature = "torch")]
mod on_device;
mod on_host;
mod policy_gradient;
mod rollout;
mod settings;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use policy_toolchain::{FloatPolicy, Head};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use simulator::Spec;

use super::{Algorithm, AlgorithmConfig, Context, Metrics, exported_columns, exported_outputs};
use crate::checkpoint::Checkpoint;
use crate::memory::check_fits;
use crate::nn::distribution::{Distribution, Gaussian};
use crate::nn::{Module, Moments, Normalizer, ObservationStatistics, Observations, values_in};
use crate::rollout::VecEnv;
pub(super) use actor_critic::ActorCritic;
use actor_critic::Blueprint;
pub(super) use batch::{Means, Plan, RolloutBatch};
pub(super) use family::{FAMILY, find_idle, update_schedule};
pub(crate) use gae::{Gae, Link};
pub(crate) use hooks::OnPolicyHooks;
#[cfg(feature = "torch")]
pub(super) use losses::Samples;
pub(super) use losses::{PolicyLoss, Sample};
pub(super) use policy_gradient::policy_gradient_update;
use rollout::Collector;
pub(crate) use rollout::Rollout;
pub(crate) use settings::OnPolicySettings;

/// A sample also takes its step, log-probability, value, return, advantage, target, link and place in an epoch.
const BOOKKEEPING_FLOATS: usize = 16;

/// How an algorithm learns from a rollout.
pub(super) trait OnPolicyUpdate: 'static {
    /// Whether the actor and the critic take their steps together, and so can be one network.
    const CAN_SHARE_NETWORK: bool = true;

    /// What changes from one update to the next, besides the networks. Checkpoints store it.
    type State: Serialize + DeserializeOwned;

    fn initial_state(&self) -> Self::State;

    /// Returns the number of samples in one gradient step, or nothing if that is the whole rollout.
    fn minibatch_size(&self) -> Option<usize> {
        None
    }

    /// Returns the floats that an update keeps for each sample, when the policy has this many outputs.
    fn floats_per_sample(&self, _policy_outputs: usize) -> usize {
        0
    }

    fn update(
        &self,
        state: &mut Self::State,
        batch: &RolloutBatch,
        networks: &mut ActorCritic,
        rng: &mut Pcg64,
    ) -> Result<Metrics>;
}

/// The loop around an [`OnPolicyUpdate`].
pub(super) struct OnPolicy<U: OnPolicyUpdate> {
    config: AlgorithmConfig,
    settings: OnPolicySettings,
    spec: Spec,
    distribution: Distribution,
    networks: ActorCritic,
    update: U,
    state: State<U::State>,
    rollout: Rollout,
}

#[derive(Serialize, Deserialize)]
struct State<S> {
    rng: Pcg64,
    observations: ObservationStatistics,
    returns: Moments,
    /// Each agent's discounted return so far.
    running_returns: Vec<f32>,
    #[serde(rename = "rule")]
    update: S,
}

impl<U: OnPolicyUpdate> OnPolicy<U> {
    /// Starts an algorithm whose entry lists [`OnPolicySettings`].
    pub(super) fn start(update: U, context: Context) -> Result<Box<dyn Algorithm>> {
        let settings = context.config.settings::<OnPolicySettings>().clone();
        Ok(Box::new(Self::new(update, settings, context)?))
    }

    pub(super) fn new(update: U, settings: OnPolicySettings, context: Context) -> Result<Self> {
        let Context { config, spec, engine, mut rng, .. } = context;
        let blueprint = Blueprint::new(&config, &settings, spec, U::CAN_SHARE_NETWORK)?;
        let agents = config.learning.envs * spec.agents;
        check_memory(&update, &blueprint, spec, settings.rollout_steps * agents)?;
        let networks = blueprint.instantiate(engine, settings.initial_deviation, &mut rng)?;
        let state = State {
            rng,
            observations: ObservationStatistics::new(spec, values_in(spec)),
            returns: Moments::new(1),
            running_returns: vec![0.0; agents],
            update: update.initial_state(),
        };
        Ok(Self {
            config,
            settings,
            spec: spec.clone(),
            distribution: blueprint.distribution,
            networks,
            update,
            state,
            rollout: Rollout::default(),
        })
    }

    fn normalizer(&self) -> Option<Normalizer> {
        self.config.learning.normalize_observations.then(|| self.state.observations.normalizer())
    }

    fn collect(&mut self, envs: &mut VecEnv) -> Result<()> {
        let learning = &self.config.learning;
        let settings = &self.settings;
        let steps_left = (self.config.total_steps - envs.steps()).div_ceil(learning.envs as u64);
        let normalizer = self.normalizer();
        let collector = Collector {
            actor: &self.networks.actor,
            distribution: &self.distribution,
            has_value: self.networks.actor.model().outputs() > self.distribution.width(),
            normalizer: normalizer.as_ref(),
            learning,
            sequence_steps: settings.sequence_steps,
            noise_steps: learning.noise_steps.unwrap_or(if settings.gsde {
                settings.rollout_steps
            } else {
                1
            }),
        };
        let collected =
            self.rollout.collect(envs, steps_left.min(settings.rollout_steps as u64) as usize, &collector);
        #[cfg(feature = "torch")]
        let collected = collected.map_err(crate::nn::torch::naming(on_device::ROLLOUT_SIZE));
        collected
    }

    /// The normaliser learns before the networks do, so that the last update sees the one that is exported.
    fn normalize_rollout(&mut self) {
        self.state.observations.add(self.rollout.observations.rows(0..self.rollout.steps.len()).values);
        if let Some(normalizer) = self.normalizer() {
            let chunk = on_host::INFERENCE_BATCH * values_in(&self.spec);
            self.rollout.observations.values.par_chunks_mut(chunk).for_each(|rows| normalizer.apply(rows));
        }
    }

    /// Returns the factor that brings the critic's targets to a size of about one, whatever the task pays.
    fn reward_scale(&mut self) -> f32 {
        if !self.settings.normalize_rewards {
            return 1.0;
        }
        let mut returns = Vec::with_capacity(self.rollout.steps.len());
        for (steps, running) in
            self.rollout.steps.chunks(self.rollout.length).zip(&mut self.state.running_returns)
        {
            for step in steps.iter().flatten() {
                let discounted = self.config.learning.gamma as f32 * *running + step.reward as f32;
                returns.push(discounted);
                *running = if step.is_last() { 0.0 } else { discounted };
            }
        }
        self.state.returns.add(&returns);
        let Normalizer { mean, deviation, .. } = self.state.returns.normalizer();
        // Returns that hardly vary must not be blown up.
        1.0 / deviation[0].max(0.1 * mean[0].abs())
    }
}

/// Fails if a rollout of this many samples, or the networks, would exhaust the memory.
fn check_memory(
    update: &impl OnPolicyUpdate,
    blueprint: &Blueprint,
    spec: &Spec,
    samples: usize,
) -> Result<()> {
    // The torch engine has a copy of each new frame, which may be on the host too.
    let bytes = spec.image.map_or(0, |image| image.size() + image.size() / image.planes) + spec.mask_length();
    let per_sample = values_in(spec)
        + bytes / size_of::<f32>()
        + spec.actions.len()
        + 2 * blueprint.actor.hidden_state_size()
        + update.floats_per_sample(blueprint.distribution.width())
        + BOOKKEEPING_FLOATS;
    check_fits(samples as f64 * per_sample as f64, 1, "a rollout", "`rollout_steps` or `envs`")?;
    let batch_size = update.minibatch_size().map_or(samples, |size| size.min(samples));
    let networks = if blueprint.critic.is_some() { 2.0 } else { 1.0 };
    let floats = networks * blueprint.actor.working_floats(batch_size as f64);
    check_fits(floats, 1, "the networks", "`hidden`, or the size of a batch")
}

impl<U: OnPolicyUpdate> Algorithm for OnPolicy<U> {
    fn iterate(&mut self, envs: &mut VecEnv) -> Result<Metrics> {
        let steps_before = envs.steps();
        envs.set_progress(self.config.progress(steps_before));
        self.collect(envs)?;
        self.normalize_rollout();
        let reward_scale = self.reward_scale();
        let batch = RolloutBatch {
            config: &self.config,
            settings: &self.settings,
            distribution: &self.distribution,
            rollout: &self.rollout,
            reward_scale,
            steps_before,
            actor_rate: 1.0,
        };
        let mut metrics =
            self.update.update(&mut self.state.update, &batch, &mut self.networks, &mut self.state.rng)?;
        if let Some(hooks) = &self.config.hooks {
            metrics.extend(hooks.metrics(&self.rollout, envs));
        }
        Ok(metrics)
    }

    fn actor(&self) -> &Module {
        &self.networks.actor
    }

    fn policy(&self) -> Result<FloatPolicy> {
        let parameters = self.actor().parameters()?;
        let spec = self.spec.clone();
        let policy = match self.distribution {
            Distribution::Categorical(_) => FloatPolicy::new(spec, Head::Argmax),
            Distribution::Gaussian(Gaussian { actions, features: 0 }) => {
                let stds =
                    parameters[parameters.len() - actions..].iter().map(|&log_std| libm::expf(log_std));
                FloatPolicy::new(spec, Head::Clip).noise(stds.collect())
            }
            Distribution::Gaussian(_) => FloatPolicy::new(spec, Head::Clip),
        };
        let add_layers =
            |policy| self.actor().model().export(policy, &parameters, exported_columns(&self.spec));
        self.state.observations.export(policy, self.normalizer(), add_layers)
    }

    fn quiet_columns(&self) -> Vec<(usize, f32)> {
        self.state.observations.quiet_columns(&self.spec)
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        exported_outputs(self.actor(), &self.spec, self.normalizer().as_ref(), observations)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.networks.save(checkpoint)?;
        checkpoint.put("on_policy", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.networks.restore(checkpoint)?;
        self.state = checkpoint.get("on_policy")?;
        let State { observations, returns, .. } = &self.state;
        ensure!(
            observations.has_columns(values_in(&self.spec)) && returns.columns() == 1,
            "its normaliser has another size"
        );
        Ok(())
    }

    fn cut_episodes(&mut self) {
        self.state.running_returns.fill(0.0);
    }

    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let rng = self.state.rng.clone();
        self.restore(checkpoint)?;
        self.state.rng = rng;
        self.state.running_returns = vec![0.0; self.config.learning.envs * self.spec.agents];
        self.state.update = self.update.initial_state();
        Ok(())
    }
}
