//! An update on the torch engine. The rollout is uploaded once, and only the metrics come back, all together.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::batch::{Means, Plan};
use super::gae::advantages_on_device;
use super::losses::ValueLoss;
use super::settings::AdvantageNormalization;
use super::{ActorCritic, PolicyLoss, RolloutBatch, Samples};
use crate::algorithms::device_steps::DeviceSteps;
use crate::divergence::check_finite;
use crate::nn::distribution::masked;
use crate::nn::torch::transfer::{download, upload, upload_indices};
use crate::nn::torch::{Computed, Inputs, Loss, naming};
use crate::nn::{Module, Normalizer, Rows};

/// These settings decide how much memory a rollout takes.
pub(super) const ROLLOUT_SIZE: &str = "`rollout_steps` or `envs`";

/// A rollout on the device, with what the networks made of it before the update. Each tensor has a row for each step.
struct DeviceRollout {
    inputs: Inputs,
    samples: Samples,
    old_values: Tensor,
    /// The critic's targets, which are V(s) + Â before any normalisation.
    returns: Tensor,
}

/// Implements [`RolloutBatch::optimize`].
pub(super) fn optimize<const METRICS: usize>(
    batch: &RolloutBatch,
    networks: &mut ActorCritic,
    plan: &Plan,
    loss: &impl PolicyLoss<METRICS>,
) -> Result<Means<METRICS>> {
    let rollout = DeviceRollout::new(batch, networks, plan).map_err(naming(ROLLOUT_SIZE))?;
    let step_size = if plan.minibatch_size == usize::MAX { ROLLOUT_SIZE } else { "`batch_size`" };
    let results = rollout.optimize(batch, networks, plan, loss).map_err(naming(step_size))?;
    let (&policy, &[value_loss, norm, kl]) = (
        results.first_chunk().expect("the metrics come first"),
        results.last_chunk().expect("these come last"),
    );
    check_finite(&[norm], "a gradient")?;
    Ok(Means { policy, value_loss, kl: plan.keeps_old_policy.then_some(kl) })
}

impl DeviceRollout {
    fn new(batch: &RolloutBatch, networks: &ActorCritic, plan: &Plan) -> Computed<Self> {
        let RolloutBatch { settings, rollout, .. } = batch;
        let actor = networks.actor.torch();
        let device = actor.device();
        let steps = rollout.steps.len();
        let observations = &rollout.observations;
        let all = actor.upload(Rows { follows: &[], ..observations.all() }, observations.len())?;
        let inputs = all.part(0..steps)?;

        let zeros = || Tensor::f_zeros([steps as i64], (Kind::Float, device));
        let [mut old_values, mut advantages, mut returns] = [zeros()?, zeros()?, zeros()?];
        if plan.critic_passes > 0 {
            let values = values(batch, networks, &all)?;
            let advantages_with =
                |lambda| advantages_on_device(&batch.links(lambda), rollout.length, &values);
            old_values = values.f_narrow(0, 0, steps as i64)?;
            advantages = advantages_with(settings.gae_lambda)?;
            returns = settings
                .value_lambda
                .map_or(Ok(advantages.shallow_clone()), advantages_with)?
                .f_add(&old_values)?;
            if settings.normalize_advantages == AdvantageNormalization::Rollout {
                let own = upload_indices(batch.indices().into_iter().map(|index| index as usize), device)?;
                advantages = Normalizer::standardized(&advantages, &advantages.f_index_select(0, &own)?)?;
            }
        }
        let samples = Samples {
            actions: upload(&rollout.actions, &[steps, rollout.actions.len() / steps], device)?,
            old_log_probabilities: upload(&rollout.log_probabilities, &[steps], device)?,
            advantages,
            old_outputs: match plan.keeps_old_policy {
                true => policy_outputs(batch, &networks.actor, &inputs)?,
                false => upload::<f32>(&[], &[steps, 0], device)?,
            },
        };
        Ok(Self {
            inputs: Inputs { follows: observations.follows.clone(), ..inputs },
            samples,
            old_values,
            returns,
        })
    }

    /// Returns the means of the policy's metrics, and then the value loss, the gradients' norm and any divergence.
    fn optimize<const METRICS: usize>(
        self,
        batch: &RolloutBatch,
        ActorCritic { actor, critic }: &mut ActorCritic,
        plan: &Plan,
        loss: &impl PolicyLoss<METRICS>,
    ) -> Computed<Vec<f32>> {
        let Self { inputs, samples, old_values, returns } = &self;
        let Samples { actions, old_log_probabilities, advantages, old_outputs } = samples;
        let value_loss = ValueLoss::new(batch.settings);
        let width = batch.distribution.width() as i64;
        let has_value = actor.model().outputs() as i64 > width && plan.critic_passes > 0;

        let columns = [advantages, actions, old_log_probabilities, old_outputs, old_values, returns];
        let mut actor_steps =
            DeviceSteps::new(inputs, columns, plan.minibatch_size, batch.actor_optimizer())?;
        if batch.settings.normalize_advantages == AdvantageNormalization::Minibatch {
            actor_steps.prepare = |[advantages, ..]| {
                *advantages = Normalizer::standardized(advantages, advantages)?;
                Ok(())
            };
        }
        let actor_loss = |outputs: &Tensor, inputs: &Inputs, columns: [Tensor; 6]| {
            let [advantages, actions, old_log_probabilities, old_outputs, old_values, returns] = columns;
            let samples = Samples { actions, old_log_probabilities, advantages, old_outputs };
            let policy = masked(&outputs.f_narrow(1, 0, width)?, inputs.masks.as_ref())?;
            let (mut loss, metrics) = loss.on_tensors(&samples, &policy)?;
            let mut metrics = Vec::from(metrics);
            if has_value {
                let own = value_loss.on_tensors(&outputs.f_select(1, width)?, &old_values, &returns)?;
                loss = loss.f_add(metrics.push_mut(own))?;
            }
            Ok(Loss { loss, metrics })
        };
        let step_actor = || actor_steps.take(actor, plan.epochs, actor_loss);

        let critic_steps =
            DeviceSteps::new(inputs, [old_values, returns], plan.minibatch_size, batch.critic_optimizer())?;
        let critic_loss = |outputs: &Tensor, _: &Inputs, [old_values, returns]: [Tensor; 2]| {
            value_loss.on_tensors(&outputs.f_view([-1])?, &old_values, &returns).map(Loss::reported)
        };
        let step_critic = || {
            let epochs = (0..plan.critic_passes).flat_map(|_| plan.epochs);
            let critic = critic.as_mut().filter(|_| plan.critic_passes > 0);
            critic.map(|critic| critic_steps.take(critic, epochs, critic_loss)).transpose()
        };

        // The two share nothing, so each can have a core.
        let (of_actor, of_critic) = rayon::join(step_actor, step_critic);
        let (of_actor, of_critic) = (of_actor?, of_critic?);
        let value_loss = of_critic.as_ref().unwrap_or(&of_actor).metrics.f_get(-1)?;
        let norm =
            of_critic.map_or(Ok(of_actor.norm.shallow_clone()), |own| own.norm.f_add(&of_actor.norm))?;
        let kl = match plan.keeps_old_policy {
            true => {
                let now = policy_outputs(batch, actor, &Inputs { follows: Vec::new(), ..inputs.view()? })?;
                batch.distribution.divergences(old_outputs, &now)?.f_mean(Kind::Float)?
            }
            false => norm.f_zeros_like()?,
        };
        download(&Tensor::f_hstack(&[of_actor.metrics, value_loss, norm, kl])?)
    }
}

/// Returns V(s) for each observation.
fn values(batch: &RolloutBatch, networks: &ActorCritic, all: &Inputs) -> Computed {
    let critic = networks.critic.as_ref().unwrap_or(&networks.actor).torch();
    let known = batch.known_values(networks);
    let mut values = vec![upload(known, &[known.len()], critic.device())?];
    if known.len() < all.len() {
        values.push(critic.infer(&all.part(known.len()..all.len())?)?.f_select(1, -1)?);
    }
    Tensor::f_cat(&values, 0)
}

/// Returns the parameters of the policy's distribution for each row, with any mask applied.
fn policy_outputs(batch: &RolloutBatch, actor: &Module, inputs: &Inputs) -> Computed {
    let outputs = actor.torch().infer(inputs)?.f_narrow(1, 0, batch.distribution.width() as i64)?;
    masked(&outputs, inputs.masks.as_ref())
}
