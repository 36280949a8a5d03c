//! What PPO, A2C, VPG and distillation share: an actor and a critic, which play a rollout and then learn from it.

mod batch;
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
use simulator::tasks::babyai::Role;

use super::{Algorithm, Metrics, exported_columns, exported_outputs};
use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::distribution::{Categorical, Distribution, Gaussian};
use crate::engine::{Engine, Memory, Network, Shape};
use crate::episodes::VecEnv;
use crate::memory::check_fits;
use crate::moments::{Moments, Normalizer};
use crate::observations::{Observations, values_in};
use crate::statistics::ObservationStatistics;
pub(super) use batch::{RolloutBatch, Sample};
use rollout::{Collector, Rollout};
pub(crate) use settings::Settings;

/// Each sample's step, log-probability, value, return, advantage, target and place in an epoch.
const BOOKKEEPING_FLOATS: usize = 10;

/// How an algorithm learns from a rollout. What it holds is stored in checkpoints.
pub(super) trait OnPolicyUpdate: Serialize + DeserializeOwned {
    /// Whether the actor and the critic take their steps together, and so can be one network.
    const CAN_SHARE: bool = true;

    fn new(config: &Config) -> Self;

    /// The samples in one gradient step, and the floats that the rule keeps for each of a rollout's.
    fn footprint(_config: &Config, samples: usize, _row: usize) -> (usize, usize) {
        (samples, 0)
    }

    fn update(
        &mut self,
        rollout_batch: &RolloutBatch,
        actor: &mut dyn Network,
        critic: Option<&mut dyn Network>,
        rng: &mut Pcg64,
    ) -> Result<Metrics>;
}

pub(super) struct OnPolicy<R> {
    config: Config,
    spec: Spec,
    engine: Engine,
    distribution: Distribution,
    actor_shape: Shape,
    actor: Box<dyn Network>,
    /// Without it, each of the actor's rows ends with a value.
    critic: Option<(Shape, Box<dyn Network>)>,
    state: State<R>,
    rollout: Rollout,
}

#[derive(Serialize, Deserialize)]
struct State<R> {
    rng: Pcg64,
    observations: ObservationStatistics,
    returns: Moments,
    /// Each agent's discounted return so far.
    running_returns: Vec<f32>,
    rule: R,
}

/// The distribution that suits the actions, and the network whose rows describe it.
fn actor_for(config: &Config, spec: &Spec, has_value: bool) -> Result<(Distribution, Shape)> {
    let shape = |outputs| match config.dialogue() {
        Some(dialogue) => Shape::taking_turns(dialogue, &config.learning),
        None => Shape::new(spec, &config.learning, outputs, has_value),
    };
    let Categorical { choices } = Categorical::of(spec);
    if !choices.is_empty() {
        ensure!(
            !config.on_policy.gsde,
            "`gsde` needs continuous actions, and those of {} are discrete",
            spec.id
        );
        let shape = shape(choices.iter().sum())?;
        return Ok((Distribution::Categorical(Categorical { choices }), shape));
    }
    let gaussian = |features| Gaussian { actions: spec.actions.len(), features };
    let shape = shape(spec.actions.len())?
        .with_constants(config.on_policy.gsde, |features| gaussian(features).log_stds());
    Ok((Distribution::Gaussian(gaussian(shape.features())), shape))
}

impl<R: OnPolicyUpdate> OnPolicy<R> {
    pub(super) fn new(config: &Config, spec: &Spec, engine: Engine, mut rng: Pcg64) -> Result<Self> {
        let must_share = config.learning.memory != Memory::None || config.dialogue().is_some();
        ensure!(
            !must_share
                || !(config.on_policy.separate_critic || config.on_policy.value_learning_rate.is_some()),
            "`separate_critic` and `value_learning_rate` do not go with `memory` or with BabyAI, whose critics are a part of the actor"
        );
        let is_shared =
            must_share || (R::CAN_SHARE && spec.image.is_some() && !config.on_policy.separate_critic);
        ensure!(
            !is_shared || config.on_policy.value_learning_rate.is_none(),
            "`value_learning_rate` needs `separate_critic`, as the critic is otherwise a part of the actor"
        );
        let (inputs, (distribution, actor_shape)) = (values_in(spec), actor_for(config, spec, is_shared)?);
        let samples = config.on_policy.rollout_steps * config.learning.envs * spec.agents;
        let (batch, kept) = R::footprint(config, samples, distribution.width());
        let bytes = spec.image.map_or(0, |image| image.size()) + spec.mask_length();
        let per_sample = inputs
            + bytes / size_of::<f32>()
            + spec.actions.len()
            + 2 * actor_shape.memory()
            + kept
            + BOOKKEEPING_FLOATS;
        check_fits(samples as f64 * per_sample as f64, 1, "a rollout", "`rollout_steps` or `envs`")?;
        check_fits(
            if is_shared { 1.0 } else { 2.0 } * actor_shape.working_floats(batch as f64),
            1,
            "the networks",
            "`hidden`, or the size of a batch",
        )?;
        let log_std = libm::log(config.on_policy.initial_deviation) as f32;
        let actor = actor_shape.network(engine, &actor_shape.untrained(0.01, log_std, &mut rng))?;
        let separate = || -> Result<_> {
            let shape = Shape::new(spec, &config.learning, 0, true)?;
            let network = shape.network(engine, &shape.untrained(1.0, 0.0, &mut rng))?;
            Ok((shape, network))
        };
        let critic = (!is_shared).then(separate).transpose()?;
        Ok(Self {
            config: config.clone(),
            spec: spec.clone(),
            engine,
            distribution,
            actor_shape,
            actor,
            critic,
            state: State {
                rng,
                observations: ObservationStatistics::new(spec, inputs),
                returns: Moments::new(1),
                running_returns: vec![0.0; config.learning.envs * spec.agents],
                rule: R::new(config),
            },
            rollout: Rollout::default(),
        })
    }

    fn normalizer(&self) -> Option<Normalizer> {
        self.config.learning.normalize_observations.then(|| self.state.observations.normalizer())
    }

    fn collect(&mut self, episodes: &mut VecEnv) -> Result<()> {
        let (Config { steps, learning, on_policy, .. }, normalizer) = (&self.config, self.normalizer());
        let length =
            (steps - episodes.steps()).div_ceil(learning.envs as u64).min(on_policy.rollout_steps as u64);
        let collector = Collector {
            actor: self.actor.as_ref(),
            distribution: &self.distribution,
            has_value: self.critic.is_none(),
            normalizer: normalizer.as_ref(),
            learning,
            sequence_steps: on_policy.sequence_steps,
            noise_steps: learning.noise_steps.unwrap_or(if on_policy.gsde {
                on_policy.rollout_steps
            } else {
                1
            }),
        };
        self.rollout.collect(episodes, length as usize, &collector)
    }

    /// Brings the critic's targets to a size of about one, whatever the task pays.
    fn reward_scale(&mut self) -> f32 {
        if !self.config.on_policy.normalize_rewards {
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

impl<R: OnPolicyUpdate> Algorithm for OnPolicy<R> {
    fn iterate(&mut self, episodes: &mut VecEnv) -> Result<Metrics> {
        let (progress, inputs) = (self.config.progress(episodes.steps()), values_in(&self.spec));
        episodes.set_progress(progress);
        self.collect(episodes)?;
        // The normaliser learns before the networks do, so the last update sees the one that is exported.
        self.state.observations.add(self.rollout.observations.rows(0..self.rollout.steps.len()).values);
        if let Some(normalizer) = self.normalizer() {
            let batches = self.rollout.observations.values.par_chunks_mut(batch::INFERENCE_BATCH * inputs);
            batches.for_each(|observations| normalizer.apply(observations));
        }
        let reward_scale = self.reward_scale();
        let valuer = self.critic.as_ref().map_or(&self.actor, |(_, critic)| critic);
        let rollout_batch = RolloutBatch::new(
            &self.config,
            &self.distribution,
            &self.rollout,
            valuer.as_ref(),
            reward_scale,
            progress,
        )?;
        let critic = self.critic.as_mut().map(|(_, critic)| critic.as_mut());
        let mut metrics =
            self.state.rule.update(&rollout_batch, self.actor.as_mut(), critic, &mut self.state.rng)?;
        if let Shape::Turns(_) = self.actor_shape {
            metrics.extend([
                ("sender_entropy", self.rollout.entropy(1)),
                ("receiver_entropy", self.rollout.entropy(0)),
            ]);
        }
        Ok(metrics)
    }

    fn policy(&self) -> Result<FloatPolicy> {
        let (parameters, shape, spec) =
            (self.actor.state()?.parameters, &self.actor_shape, self.spec.clone());
        if let Shape::Turns(turns) = shape {
            return Ok(turns.policy(Role::Receiver, &parameters));
        }
        let policy = match self.distribution {
            Distribution::Categorical(_) => FloatPolicy::new(spec, Head::Argmax),
            Distribution::Gaussian(Gaussian { actions, features: 0 }) => {
                let deviations = parameters[parameters.len() - actions..].iter().map(|&log| libm::expf(log));
                FloatPolicy::new(spec, Head::Clip).noise(deviations.collect())
            }
            Distribution::Gaussian(_) => FloatPolicy::new(spec, Head::Clip),
        };
        let add_layers = |policy| shape.extend(policy, &parameters, exported_columns(&self.spec));
        Ok(self.state.observations.export(policy, self.normalizer(), add_layers))
    }

    fn sender(&self) -> Result<Option<FloatPolicy>> {
        let Shape::Turns(turns) = &self.actor_shape else { return Ok(None) };
        Ok(Some(turns.policy(Role::Sender, &self.actor.state()?.parameters)))
    }

    fn memory(&self) -> usize {
        self.actor_shape.memory()
    }

    fn quiet_columns(&self) -> Vec<(usize, f32)> {
        self.state.observations.quiet_columns(&self.spec)
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        let actor = (self.actor.as_ref(), &self.actor_shape);
        exported_outputs(actor, self.normalizer().as_ref(), observations, exported_columns(&self.spec))
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_network("actor", self.actor.state()?)?;
        self.critic.iter().try_for_each(|(_, critic)| checkpoint.put_network("critic", critic.state()?))?;
        checkpoint.put("on_policy", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let stored =
            |name, shape: &Shape| shape.network(self.engine, &checkpoint.network(name, shape.parameters())?);
        self.actor = stored("actor", &self.actor_shape)?;
        if let Some((shape, critic)) = &mut self.critic {
            *critic = stored("critic", shape)?;
        }
        self.state = checkpoint.get("on_policy")?;
        let State { observations, returns, .. } = &self.state;
        ensure!(
            observations.has_columns(values_in(&self.spec)) && returns.columns() == 1,
            "its normaliser has another size"
        );
        Ok(())
    }

    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let rng = self.state.rng.clone();
        self.restore(checkpoint)?;
        self.state.rng = rng;
        self.state.running_returns = vec![0.0; self.config.learning.envs * self.spec.agents];
        self.state.rule = R::new(&self.config);
        Ok(())
    }
}
