//! Two critics with their target networks, of which the lower value is used (Fujimoto and others, 2018).

use std::sync::Arc;

use anyhow::Result;
use rand_pcg::Pcg64;
#[cfg(feature = "torch")]
use tch::Tensor;

use crate::algorithms::AlgorithmConfig;
use crate::checkpoint::Checkpoint;
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, Inputs, Loss, transfer::upload};
use crate::nn::{Engine, Init, Model, Module, OptimizerSettings, Rows};

pub(crate) struct TwinCritics(pub [Critic; 2]);

/// One critic. It is aligned so that two threads' critics share no cache line.
#[repr(align(128))]
pub(crate) struct Critic {
    pub online: Module,
    /// A slow copy, which values the next step.
    pub target: Module,
    /// The critic learns at this multiple of the actor's rate.
    rate_factor: f32,
    /// The latest values that either network gave.
    pub values: Vec<f32>,
    /// A loss's gradient at those values.
    pub grads: Vec<f32>,
}

impl TwinCritics {
    pub(crate) fn new(
        model: Arc<dyn Model>,
        config: &AlgorithmConfig,
        engine: Engine,
        rng: &mut Pcg64,
    ) -> Result<Self> {
        let rate = config.learning.learning_rate;
        let rate_factor = (config.value_learning_rate().unwrap_or(rate) / rate) as f32;
        let mut critic = || -> Result<_> {
            let online = Module::new(model.clone(), engine, Init::VALUE, rng)?;
            Ok(Critic {
                target: online.target_copy()?,
                online,
                rate_factor,
                values: Vec::new(),
                grads: Vec::new(),
            })
        };
        Ok(Self([critic()?, critic()?]))
    }

    /// Does the same work on both critics. They share nothing, so each can have a core.
    pub(crate) fn on_both<'a, T: Send>(
        &'a mut self,
        work: impl Fn(&'a mut Critic) -> Result<T> + Sync,
    ) -> Result<[T; 2]> {
        let [first, second] = &mut self.0;
        let (first, second) = rayon::join(|| work(first), || work(second));
        Ok([first?, second?])
    }

    /// Fills each critic's `values` with its target network's `count` outputs for these inputs.
    pub(crate) fn infer_targets(&mut self, inputs: Rows, count: usize) -> Result<()> {
        let infer = |critic: &mut Critic| {
            critic.values.resize(count, 0.0);
            critic.target.infer(inputs, &mut critic.values)
        };
        self.on_both(infer).map(drop)
    }

    /// Returns the lower of the two critics' `values` for each sample.
    pub(crate) fn min_values(&self) -> impl ExactSizeIterator<Item = f32> {
        let [first, second] = &self.0;
        first.values.iter().zip(&second.values).map(|(first, second)| first.min(*second))
    }

    pub(crate) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        for (index, critic) in self.0.iter().enumerate() {
            critic.online.save(&format!("critic{index}"), checkpoint)?;
            critic.target.save_as_target(&format!("critic{index}"), checkpoint)?;
        }
        Ok(())
    }

    pub(crate) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        for (index, critic) in self.0.iter_mut().enumerate() {
            critic.online.restore(&format!("critic{index}"), checkpoint)?;
            critic.target.restore_as_target(&format!("critic{index}"), checkpoint)?;
        }
        Ok(())
    }
}

impl Critic {
    /// Takes one step on half the mean squared error between Q(s, a) and the targets, and returns that loss.
    pub(crate) fn regress(
        &mut self,
        inputs: Rows,
        targets: &[f32],
        optimizer: OptimizerSettings,
    ) -> Result<f32> {
        let errors = self.online.forward(inputs)?.iter().zip(targets).map(|(value, target)| value - target);
        let loss = 0.5 * mean(errors.clone().map(|error| error * error));
        self.grads.clear();
        self.grads.extend(errors.map(|error| error / targets.len() as f32));
        self.optimizer_step(optimizer).map(|()| loss)
    }

    /// Takes one step on the loss whose gradient is in `grads`. `optimizer` is the actor's.
    pub(crate) fn optimizer_step(&mut self, optimizer: OptimizerSettings) -> Result<()> {
        self.online.optimizer_step(&self.grads, self.own(optimizer)).map(drop)
    }

    fn own(&self, optimizer: OptimizerSettings) -> OptimizerSettings {
        OptimizerSettings { learning_rate: self.rate_factor * optimizer.learning_rate, ..optimizer }
    }

    pub(crate) fn update_target(&mut self, tau: f32) -> Result<()> {
        self.target.soft_update(&self.online, tau)
    }
}

/// These methods value and train the critics on the torch engine.
#[cfg(feature = "torch")]
impl TwinCritics {
    /// Returns the outputs of each critic's online or target network.
    pub(crate) fn infer_on_device(
        &self,
        network_of: fn(&Critic) -> &Module,
        inputs: &Inputs,
    ) -> Computed<[Tensor; 2]> {
        let [first, second] = [(&self.0[0], inputs.view()?), (&self.0[1], inputs.view()?)]
            .map(|(critic, inputs)| move || network_of(critic).torch().infer(&inputs));
        let (first, second) = rayon::join(first, second);
        Ok([first?, second?])
    }

    /// Returns the lower of the two target networks' values for each pair of an observation and an action.
    pub(crate) fn min_targets_on_device(&self, pairs: &Inputs) -> Computed {
        let [first, second] = self.infer_on_device(|critic| &critic.target, pairs)?;
        first.f_minimum(&second)?.f_view([-1])
    }

    /// Takes one step of each critic on half the mean squared error between Q(s, a) and the targets, and returns the mean
    /// of the two losses. `value_of` gives Q(s, a) from a critic's outputs and the actions.
    pub(crate) fn regress_on_device(
        &mut self,
        inputs: &Inputs,
        [actions, targets]: [&Tensor; 2],
        optimizer: OptimizerSettings,
        value_of: impl Fn(&Tensor, &Tensor) -> Computed + Sync,
    ) -> Computed {
        let loss = |outputs: &Tensor, _: &Inputs, [actions, targets]: [Tensor; 2]| {
            Ok(Loss::reported(value_of(outputs, &actions)?.f_sub(&targets)?.f_square()?.f_mul_scalar(0.5)?))
        };
        let [first, second] = self.0.each_mut().map(|critic| {
            let (inputs, columns) = (inputs.view(), [actions, targets].map(Tensor::shallow_clone));
            let optimizer = critic.own(optimizer);
            move || critic.online.torch_mut().step(&inputs?, columns.each_ref(), optimizer, loss)
        });
        let (first, second) = rayon::join(first, second);
        first?.metrics.f_lerp(&second?.metrics, 0.5)
    }
}

/// Does what [`concatenate`] does, to tensors.
#[cfg(feature = "torch")]
pub(crate) fn paired(observations: &Inputs, actions: &Tensor) -> Computed<Inputs> {
    Tensor::f_cat(&[&observations.values, actions], 1).map(Inputs::from)
}

/// Draws standard normal noise in the shape of `actions`. The run's own generator does so, on the host, so that a seed
/// gives the same noise on every device and a checkpoint can store its state.
#[cfg(feature = "torch")]
pub(crate) fn upload_normals(actions: &Tensor, rng: &mut Pcg64) -> Computed {
    use rand::RngExt;
    let noise: Vec<f32> = (0..actions.numel()).map(|_| rng.sample(rand_distr::StandardNormal)).collect();
    upload(&noise, &[noise.len()], actions.device())?.f_view_as(actions)
}

/// Puts each observation and its action side by side in `pairs`, as a critic for continuous actions reads them.
pub(crate) fn concatenate(observations: &[f32], actions: &[f32], samples: usize, pairs: &mut Vec<f32>) {
    pairs.clear();
    let [observations, actions] = [observations, actions].map(|rows| rows.chunks_exact(rows.len() / samples));
    for (observation, action) in observations.zip(actions) {
        pairs.extend_from_slice(observation);
        pairs.extend_from_slice(action);
    }
}

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f32;
    values.sum::<f32>() / count
}
