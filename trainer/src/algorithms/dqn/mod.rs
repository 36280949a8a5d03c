//! Deep Q-learning (Mnih and others, 2015), with double Q (van Hasselt and others, 2016) as an option.

#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::Result;
use policy_toolchain::Head;
use rand::RngExt;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
#[cfg(feature = "torch")]
use tch::{Kind, Reduction, Tensor};

use super::entry::has_discrete_actions;
use super::off_policy::{self, OffPolicy, OffPolicySettings, OffPolicyUpdate, Transitions, random_choice};
use super::{AlgorithmEntry, Context, Minibatches, exported_columns};
use crate::checkpoint::Checkpoint;
use crate::nn::distribution::{argmax, mask_logits};
use crate::nn::{Init, Module, OptimizerSettings, OutputLayout};
#[cfg(feature = "torch")]
use crate::nn::{distribution::masked, torch::Computed, torch::Loss};
use crate::settings::{Group, Settings, count, ensure_setting};

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "dqn",
    presets: include_str!("../../../presets/dqn.toml"),
    settings: &[Group::of::<Minibatches>(), Group::of::<OffPolicySettings>(), Group::of::<DqnSettings>()],
    build: OffPolicy::<Dqn, _>::start,
    unmet_need: |spec| match spec.agents {
        1 => (spec.actions.len() != 1 || !has_discrete_actions(spec)).then_some("one discrete action"),
        _ => Some("one agent alone"),
    },
    ..off_policy::FAMILY
};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "DQN")]
struct DqnSettings {
    /// Environment steps between copies to the target network
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count, hide_short_help = true)]
    target_every: u64,
    /// The share of the steps after the warm-up over which epsilon, the chance of a random action, falls from 1
    #[arg(long, value_name = "X", default_value_t = 0.2, hide_short_help = true)]
    exploration_fraction: f64,
    /// The value that epsilon falls to
    #[arg(long, value_name = "X", default_value_t = 0.05, hide_short_help = true)]
    final_epsilon: f64,
    /// Double Q-learning: the online network chooses the next action, and the target network values it
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true, hide_short_help = true)]
    double_q: bool,
}

impl Settings for DqnSettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.target_every > 0, "target_every", "must be at least 1");
        ensure_setting!(
            (0.0..=1.0).contains(&self.exploration_fraction),
            "exploration_fraction",
            "must be from 0 to 1"
        );
        ensure_setting!((0.0..=1.0).contains(&self.final_epsilon), "final_epsilon", "must be from 0 to 1");
        Ok(())
    }
}

struct Dqn {
    settings: DqnSettings,
    /// The steps of the run in which it learns, over a part of which epsilon falls.
    learning_steps: Range<u64>,
    online: Module,
    /// An old copy, which values the next step.
    target: Module,
    /// The steps that were done when that copy was made.
    copied_at: u64,
    // Each update reuses these buffers.
    next_values: Vec<f32>,
    rows: Vec<f32>,
    targets: Vec<f32>,
}

impl Dqn {
    /// Returns the chance of a random action, once `steps` are done.
    fn epsilon(&self, steps: u64) -> f64 {
        let [done, all] = [steps, self.learning_steps.end]
            .map(|steps| steps.saturating_sub(self.learning_steps.start) as f64);
        let fallen = (done / (self.settings.exploration_fraction * all)).min(1.0);
        1.0 + fallen * (self.settings.final_epsilon - 1.0)
    }

    /// Copies the online network to the target, if that has come due once `steps` are done.
    fn copy_if_due(&mut self, steps: u64) -> Result<()> {
        // In a run that is fine-tuned, the last copy may date from a later step.
        if steps / self.settings.target_every != self.copied_at / self.settings.target_every {
            self.target.soft_update(&self.online, 1.0)?;
            self.copied_at = steps;
        }
        Ok(())
    }

    /// Fills `targets` with y = r + γ Q_target(s′, a′), where a′ is the best next action.
    fn compute_targets(&mut self, batch: &Transitions) -> Result<()> {
        let is_double = self.settings.double_q;
        let width = self.online.model().outputs();
        self.next_values.resize(batch.rewards.len() * width, 0.0);
        self.rows.resize(batch.rewards.len() * width, 0.0);
        let value = || self.target.infer(batch.after(), &mut self.next_values);
        let choose = || if is_double { self.online.infer(batch.after(), &mut self.rows) } else { Ok(()) };
        let (valued, chosen) = rayon::join(value, choose);
        valued.and(chosen)?;
        mask_logits(if is_double { &mut self.rows } else { &mut self.next_values }, &batch.next_masks);
        let choosers = if is_double { &self.rows } else { &self.next_values };
        let next = self.next_values.chunks(width).zip(choosers.chunks(width));
        self.targets.clear();
        self.targets.extend(next.enumerate().map(|(sample, (values, chooser))| {
            batch.rewards[sample] + batch.discounts[sample] * values[argmax(chooser)]
        }));
        Ok(())
    }

    #[cfg(feature = "torch")]
    fn targets_on_device(&self, batch: &off_policy::DeviceTransitions) -> Computed {
        let next_values = self.target.torch().infer(&batch.after)?;
        let choosers = match self.settings.double_q {
            true => self.online.torch().infer(&batch.after)?,
            false => next_values.shallow_clone(),
        };
        let best = masked(&choosers, batch.after.masks.as_ref())?.f_argmax(1, true)?;
        batch.rewards.f_addcmul(&batch.discounts, &next_values.f_gather(1, &best, false)?.f_view([-1])?)
    }
}

impl OffPolicyUpdate<4> for Dqn {
    const METRICS: [&'static str; 4] = ["value_loss", "mean_value", "gradient_norm", "epsilon"];

    fn new(Context { config, spec, engine, rng, .. }: &mut Context) -> Result<Self> {
        let model = config.models.build(spec, OutputLayout::plain(exported_columns(spec)))?;
        let online = Module::new(model, *engine, Init::VALUE, rng)?;
        Ok(Self {
            settings: config.settings::<DqnSettings>().clone(),
            learning_steps: config.settings::<OffPolicySettings>().warmup_steps..config.total_steps,
            target: online.target_copy()?,
            online,
            copied_at: 0,
            next_values: Vec::new(),
            rows: Vec::new(),
            targets: Vec::new(),
        })
    }

    fn actor(&self) -> &Module {
        &self.online
    }

    fn head(&self) -> Head {
        Head::Argmax
    }

    fn explore<'a>(
        &mut self,
        steps: u64,
        outputs: &[f32],
        rngs: impl Iterator<Item = &'a mut Pcg64>,
        actions: &mut [f32],
    ) {
        for ((values, rng), action) in outputs.chunks(outputs.len() / actions.len()).zip(rngs).zip(actions) {
            let is_random = rng.random::<f64>() < self.epsilon(steps);
            let random = random_choice(values.len(), |choice| values[choice].is_finite(), rng);
            *action = if is_random { random } else { argmax(values) } as f32;
        }
    }

    /// The loss is Huber's: half the squared error up to 1, and linear beyond.
    fn update(
        &mut self,
        steps: u64,
        batch: &Transitions,
        optimizer: OptimizerSettings,
        _: &mut Pcg64,
    ) -> Result<[f32; 4]> {
        self.copy_if_due(steps)?;
        self.compute_targets(batch)?;

        let width = self.online.model().outputs();
        let values = self.online.forward(batch.before())?;
        let share = 1.0 / self.targets.len() as f32;
        let gradient = &mut self.rows;
        gradient.fill(0.0);
        let mut loss = 0.0;
        let mut mean_value = 0.0;
        for (sample, (&action, target)) in batch.actions.iter().zip(&self.targets).enumerate() {
            let taken = sample * width + action as usize;
            let error = values[taken] - target;
            let clipped_error = error.clamp(-1.0, 1.0);
            gradient[taken] = share * clipped_error;
            loss += share * clipped_error * (error - 0.5 * clipped_error);
            mean_value += share * values[taken];
        }
        let norm = self.online.optimizer_step(gradient, optimizer)?;
        Ok([loss, mean_value, norm, self.epsilon(steps) as f32])
    }

    #[cfg(feature = "torch")]
    fn update_on_device(
        &mut self,
        steps: u64,
        batch: &off_policy::DeviceTransitions,
        optimizer: OptimizerSettings,
        _: &mut Pcg64,
    ) -> Result<[Tensor; 4]> {
        self.copy_if_due(steps)?;
        let columns = [&batch.actions.f_to_kind(Kind::Int64)?, &self.targets_on_device(batch)?];
        let stepped = self.online.torch_mut().step(
            &batch.before,
            columns,
            optimizer,
            |values, _, [actions, targets]| {
                let taken = values.f_gather(1, &actions, false)?.f_view([-1])?;
                let loss = taken.f_huber_loss(&targets, Reduction::None, 1.0)?;
                Ok(Loss { metrics: vec![loss.shallow_clone(), taken], loss })
            },
        )?;
        let epsilon = stepped.norm.f_full_like(self.epsilon(steps))?;
        Ok([stepped.metrics.f_get(0)?, stepped.metrics.f_get(1)?, stepped.norm, epsilon])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.online.save("actor", checkpoint)?;
        self.target.save_as_target("actor", checkpoint)?;
        checkpoint.put("actor.copied_at", &self.copied_at)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.online.restore("actor", checkpoint)?;
        self.target.restore_as_target("actor", checkpoint)?;
        self.copied_at = checkpoint.get("actor.copied_at")?;
        Ok(())
    }
}
