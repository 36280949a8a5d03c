//! The part of a registry entry that the off-policy algorithms have in common.

use simulator::{Field, Spec};

use super::OffPolicySettings;
use crate::algorithms::entry::is_discrete;
use crate::algorithms::{AlgorithmConfig, AlgorithmEntry, UpdateSchedule};

/// An algorithm that starts from this must list [`OffPolicySettings`] and `Minibatches`.
pub(crate) const FAMILY: AlgorithmEntry =
    AlgorithmEntry { update_schedule: |config| Some(update_schedule(config)), ..AlgorithmEntry::BASE };

/// Returns what an actor lacks here if it squashes each continuous action into its bounds.
pub(crate) fn unmet_need_of_continuous(spec: &Spec) -> Option<&'static str> {
    let is_bounded = |field: &Field| (field.domain.bounds().1 - field.domain.bounds().0).is_finite();
    if spec.agents > 1 {
        Some("one agent alone")
    } else if spec.actions.iter().any(is_discrete) {
        Some("continuous actions")
    } else {
        (!spec.actions.iter().all(is_bounded)).then_some("actions with bounds")
    }
}

/// An update is a burst of gradient steps, and the slowest of three settings decides how often one comes.
fn update_schedule(config: &AlgorithmConfig) -> UpdateSchedule {
    let settings = config.settings::<OffPolicySettings>();
    let envs = config.learning.envs as u64;
    let intervals = [
        (settings.updates_per_step.recip().round() as u64, "updates_per_step"),
        (settings.train_every, "train_every"),
        (envs, "envs"),
    ];
    let (interval, key) =
        intervals.into_iter().max_by_key(|&(interval, _)| interval).expect("there are three");
    let warmup = settings.warmup_steps;
    UpdateSchedule {
        warmup,
        interval,
        grows_with_envs: interval == envs,
        cause: format!("after {warmup} `warmup_steps`, `{key}` puts {interval} steps between updates"),
    }
}
