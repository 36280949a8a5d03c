//! Soft actor-critic with a learned temperature (Haarnoja and others, 2018).

mod continuous;
mod discrete;
mod settings;
mod squashed;
#[cfg(test)]
mod tests;

use anyhow::Result;
use policy_toolchain::Head;
use rand_pcg::Pcg64;
use simulator::Spec;

use super::off_policy::{OffPolicyUpdate, Transitions};
use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::distribution::Categorical;
use crate::engine::{Engine, Mlp, Network, NetworkState, OptimizerSettings, Scalar, Shape};
pub(crate) use settings::Settings;
use squashed::SquashedSamples;

/// A small last layer starts the policy off undecided.
const ACTOR_GAIN: f32 = 0.01;

pub(super) struct Sac {
    engine: Engine,
    actor_shape: Shape,
    critic_shape: Shape,
    /// Of each action. There are none if they are continuous.
    choices: Categorical,
    actor: Box<dyn Network>,
    critics: [Critic; 2],
    log_temperature: Scalar,
    // Buffers that each update reuses.
    rows: Vec<f32>,
    draws: SquashedSamples,
    pairs: Vec<f32>,
    targets: Vec<f32>,
    action_grads: Vec<f32>,
}

/// Aligned so that two threads' critics share no cache line.
#[repr(align(128))]
struct Critic {
    network: Box<dyn Network>,
    /// A slow copy, which values the next step.
    target: Box<dyn Network>,
    values: Vec<f32>,
    grads: Vec<f32>,
}

/// Means over one batch.
#[derive(Default)]
struct Update {
    policy_loss: f32,
    value_loss: f32,
    entropy: f32,
    target_entropy: f32,
}

impl OffPolicyUpdate for Sac {
    const METRICS: [&'static str; 4] = ["policy_loss", "value_loss", "entropy", "temperature"];

    fn new(config: &Config, spec: &Spec, engine: Engine, rng: &mut Pcg64) -> Result<Self> {
        let (inputs, actions) = (spec.observations.len(), spec.actions.len());
        let choices = Categorical::of(spec);
        let (actor_shape, critic_shape) = match choices.choices.iter().sum() {
            0 => {
                let dense = |inputs, outputs| Shape::Dense(Mlp::new(inputs, &config.learning, outputs));
                (dense(inputs, 2 * actions), dense(inputs + actions, 1))
            }
            width => Shape::new(spec, &config.learning, width, false).map(|shape| (shape.clone(), shape))?,
        };
        let actor = actor_shape.untrained(ACTOR_GAIN, 0.0, rng);
        let mut critic = || -> Result<_> {
            let state = critic_shape.untrained(1.0, 0.0, rng);
            let (network, target) =
                (critic_shape.network(engine, &state)?, critic_shape.network(engine, &state)?);
            Ok(Critic { network, target, values: Vec::new(), grads: Vec::new() })
        };
        Ok(Self {
            engine,
            actor: actor_shape.network(engine, &actor)?,
            critics: [critic()?, critic()?],
            log_temperature: Scalar::new((config.sac.initial_temperature as f32).ln()),
            actor_shape,
            critic_shape,
            choices,
            rows: Vec::new(),
            draws: SquashedSamples::default(),
            pairs: Vec::new(),
            targets: Vec::new(),
            action_grads: Vec::new(),
        })
    }

    fn head(&self) -> Head {
        if self.choices.choices.is_empty() { Head::Tanh } else { Head::Argmax }
    }

    fn actor(&self) -> (&dyn Network, &Shape) {
        (self.actor.as_ref(), &self.actor_shape)
    }

    fn explore(&mut self, _: &Config, _: u64, row: &[f32], noise: &mut Pcg64, action: &mut [f32]) {
        if self.head() == Head::Argmax {
            self.rows.resize(row.len(), 0.0);
            self.choices.sample(row, noise, action, &mut self.rows);
            return;
        }
        self.draws.clear();
        self.draws.push(row, noise);
        action.copy_from_slice(&self.draws.actions);
    }

    fn learn(
        &mut self,
        config: &Config,
        steps: u64,
        batch: &Transitions,
        rng: &mut Pcg64,
    ) -> Result<[f32; 4]> {
        let (temperature, optimizer) =
            (self.log_temperature.value.exp(), config.optimizer(config.progress(steps)));
        let Update { policy_loss, value_loss, entropy, target_entropy } = match self.head() {
            Head::Argmax => self.update_discrete(config, batch, (temperature, optimizer))?,
            _ => self.update_continuous(config, batch, (temperature, optimizer), rng)?,
        };
        if config.sac.learn_temperature {
            self.log_temperature.optimizer_step(temperature * (entropy - target_entropy), optimizer);
        }
        Ok([policy_loss, value_loss, entropy, temperature])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_network("actor", self.actor.state()?)?;
        for (index, critic) in self.critics.iter().enumerate() {
            checkpoint.put_network(&format!("critic{index}"), critic.network.state()?)?;
            checkpoint.put_tensor(&format!("critic{index}.target"), critic.target.state()?.parameters)?;
        }
        checkpoint.put("log_temperature", &self.log_temperature)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let (engine, shape) = (self.engine, &self.critic_shape);
        self.actor =
            self.actor_shape.network(engine, &checkpoint.network("actor", self.actor_shape.parameters())?)?;
        for (index, critic) in self.critics.iter_mut().enumerate() {
            critic.network =
                shape.network(engine, &checkpoint.network(&format!("critic{index}"), shape.parameters())?)?;
            let target = checkpoint.tensor(&format!("critic{index}.target"), shape.parameters())?;
            critic.target = shape.network(engine, &NetworkState::untrained(target))?;
        }
        self.log_temperature = checkpoint.get("log_temperature")?;
        Ok(())
    }
}

impl Critic {
    /// A step down `grads`, which the target then follows.
    fn learn(&mut self, optimizer: OptimizerSettings, tau: f32) -> Result<()> {
        self.network.optimizer_step(&self.grads, optimizer)?;
        self.target.soft_update(self.network.as_ref(), tau)
    }
}

/// The critics share nothing, so each can have a core.
fn on_both<'a, T: Send>(
    critics: &'a mut [Critic; 2],
    work: impl Fn(&'a mut Critic) -> Result<T> + Sync,
) -> Result<[T; 2]> {
    let [first, second] = critics;
    let (first, second) = rayon::join(|| work(first), || work(second));
    Ok([first?, second?])
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f32;
    values.sum::<f32>() / count
}
