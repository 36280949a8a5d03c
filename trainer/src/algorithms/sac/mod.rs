//! Soft actor-critic with a learned temperature (Haarnoja and others, 2018), for continuous actions.

mod settings;
mod squashed;
#[cfg(test)]
mod tests;

use anyhow::Result;
use policy_toolchain::Head;
use rand::Rng;
use rand_pcg::Pcg64;
use simulator::Spec;

use super::off_policy::{Learner, Transitions};
use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::engine::{Descent, Engine, Mlp, Network, NetworkState, Scalar, Shape};
use crate::observations::Rows;
pub(crate) use settings::Settings;
use squashed::Draws;

/// A small last layer starts the policy off undecided.
const ACTOR_GAIN: f32 = 0.01;

pub(super) struct Sac {
    engine: Engine,
    actor_shape: Shape,
    critic_shape: Mlp,
    actor: Box<dyn Network>,
    critics: [Critic; 2],
    log_temperature: Scalar,
    // Buffers that each update reuses.
    rows: Vec<f32>,
    draws: Draws,
    pairs: Vec<f32>,
    targets: Vec<f32>,
    action_slopes: Vec<f32>,
}

/// Aligned so that two threads' critics share no cache line.
#[repr(align(128))]
struct Critic {
    network: Box<dyn Network>,
    /// A slow copy, which values the next step.
    target: Box<dyn Network>,
    values: Vec<f32>,
    slopes: Vec<f32>,
}

impl Learner for Sac {
    const HEAD: Head = Head::Tanh;
    const FIGURES: [&'static str; 4] = ["policy_loss", "value_loss", "entropy", "temperature"];

    fn new(config: &Config, spec: &Spec, engine: Engine, rng: &mut Pcg64) -> Result<Self> {
        let (inputs, actions) = (spec.observations.len(), spec.actions.len());
        let actor_shape = Shape::Dense(Mlp::new(inputs, &config.learning, 2 * actions));
        let critic_shape = Mlp::new(inputs + actions, &config.learning, 1);
        let actor = actor_shape.untrained(ACTOR_GAIN, 0.0, rng);
        let mut critic = || -> Result<_> {
            let state = NetworkState::untrained(critic_shape.initial_parameters(1.0, 0.0, rng));
            let (network, target) =
                (engine.network(&critic_shape, &state)?, engine.network(&critic_shape, &state)?);
            Ok(Critic { network, target, values: Vec::new(), slopes: Vec::new() })
        };
        Ok(Self {
            engine,
            actor: actor_shape.network(engine, &actor)?,
            critics: [critic()?, critic()?],
            log_temperature: Scalar::new((config.sac.initial_temperature as f32).ln()),
            actor_shape,
            critic_shape,
            rows: Vec::new(),
            draws: Draws::default(),
            pairs: Vec::new(),
            targets: Vec::new(),
            action_slopes: Vec::new(),
        })
    }

    fn actor(&self) -> (&dyn Network, &Shape) {
        (self.actor.as_ref(), &self.actor_shape)
    }

    fn explore(&mut self, _: &Config, _: u64, row: &[f32], noise: &mut Pcg64, action: &mut [f32]) {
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
        let (temperature, descent) =
            (self.log_temperature.value.exp(), config.descent(config.progress(steps)));
        let value_loss = self.update_critics(batch, temperature, descent, config.sac.tau as f32, rng)?;
        let policy_loss = self.update_actor(&batch.observations, temperature, descent, rng)?;
        let entropy = -mean(self.draws.log_probabilities.iter().copied());
        let target_entropy = config.sac.target_entropy as f32 * (self.actor_shape.outputs() / 2) as f32;
        self.log_temperature.descend(temperature * (entropy - target_entropy), descent);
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
                engine.network(shape, &checkpoint.network(&format!("critic{index}"), shape.parameters())?)?;
            let target = checkpoint.tensor(&format!("critic{index}.target"), shape.parameters())?;
            critic.target = engine.network(shape, &NetworkState::untrained(target))?;
        }
        self.log_temperature = checkpoint.get("log_temperature")?;
        Ok(())
    }
}

impl Sac {
    /// Each critic's loss is half its squared distance from the soft Bellman target.
    fn update_critics(
        &mut self,
        batch: &Transitions,
        temperature: f32,
        descent: Descent,
        tau: f32,
        rng: &mut impl Rng,
    ) -> Result<f32> {
        let samples = batch.rewards.len();
        self.rows.resize(samples * self.actor_shape.outputs(), 0.0);
        self.actor.infer(batch.after(), &mut self.rows)?;
        self.draw(&batch.next_observations, rng);
        on_both(&mut self.critics, |critic| {
            critic.values.resize(samples, 0.0);
            critic.target.infer(Rows::of(&self.pairs), &mut critic.values)
        })?;
        self.targets.clear();
        self.targets.extend(least_values(&self.critics).enumerate().map(|(sample, value)| {
            let soft_value = value - temperature * self.draws.log_probabilities[sample];
            batch.rewards[sample] + batch.discounts[sample] * soft_value
        }));

        pair(&batch.observations, &batch.actions, samples, &mut self.pairs);
        let losses = on_both(&mut self.critics, |critic| {
            let errors = critic
                .network
                .forward(Rows::of(&self.pairs))?
                .iter()
                .zip(&self.targets)
                .map(|(value, target)| value - target);
            let loss = 0.5 * mean(errors.clone().map(|error| error * error));
            critic.slopes.clear();
            critic.slopes.extend(errors.map(|error| error / samples as f32));
            critic.network.descend(&critic.slopes, descent)?;
            critic.target.follow(critic.network.as_ref(), tau).map(|()| loss)
        })?;
        Ok(mean(losses.into_iter()))
    }

    /// The loss is the temperature times a fresh action's log-probability, less its lower value.
    fn update_actor(
        &mut self,
        observations: &[f32],
        temperature: f32,
        descent: Descent,
        rng: &mut impl Rng,
    ) -> Result<f32> {
        self.rows.copy_from_slice(self.actor.forward(Rows::of(observations))?);
        self.draw(observations, rng);
        on_both(&mut self.critics, |critic| {
            critic.values.copy_from_slice(critic.network.forward(Rows::of(&self.pairs))?);
            Ok(())
        })?;
        let terms = least_values(&self.critics).zip(&self.draws.log_probabilities);
        let loss = mean(terms.map(|(value, log_probability)| temperature * log_probability - value));

        let share = 1.0 / self.draws.log_probabilities.len() as f32;
        let [first, second] = &mut self.critics;
        for sample in 0..first.values.len() {
            let is_first_lower = first.values[sample] <= second.values[sample];
            (first.slopes[sample], second.slopes[sample]) =
                if is_first_lower { (-share, 0.0) } else { (0.0, -share) };
        }
        let actions = self.critic_shape.inputs() - self.actor_shape.outputs() / 2..self.critic_shape.inputs();
        let [first, second] = on_both(&mut self.critics, |critic| {
            critic.network.input_gradient(&critic.slopes, actions.clone())
        })?;
        self.action_slopes.clear();
        self.action_slopes.extend(first.iter().zip(second).map(|(first, second)| first + second));
        self.draws.differentiate(&mut self.rows, &self.action_slopes, temperature * share);
        self.actor.descend(&self.rows, descent).map(|_| loss)
    }

    /// Draws an action from each of `rows`, and pairs it with its observation for the critics.
    fn draw(&mut self, observations: &[f32], rng: &mut impl Rng) {
        self.draws.clear();
        self.rows.chunks_exact(self.actor_shape.outputs()).for_each(|row| self.draws.push(row, rng));
        pair(observations, &self.draws.actions, self.draws.log_probabilities.len(), &mut self.pairs);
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

fn least_values([first, second]: &[Critic; 2]) -> impl ExactSizeIterator<Item = f32> {
    first.values.iter().zip(&second.values).map(|(first, second)| first.min(*second))
}

/// Puts each observation and its action side by side.
fn pair(observations: &[f32], actions: &[f32], samples: usize, pairs: &mut Vec<f32>) {
    pairs.clear();
    let [observations, actions] = [observations, actions].map(|rows| rows.chunks_exact(rows.len() / samples));
    observations
        .zip(actions)
        .for_each(|(observation, action)| pairs.extend(observation.iter().chain(action)));
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f32;
    values.sum::<f32>() / count
}
