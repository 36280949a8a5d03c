//! The part of a registry entry that the on-policy algorithms have in common.

use anyhow::Result;
use simulator::Spec;

use super::OnPolicySettings;
use super::actor_critic::must_share_network;
use crate::algorithms::entry::{Counts, has_discrete_actions};
use crate::algorithms::{AlgorithmConfig, AlgorithmEntry, Learning, Minibatches, UpdateSchedule};
use crate::settings::{Idle, IdleSettings, Values, ensure_setting};

const MAX_ROLLOUT: usize = 1 << 22;
/// With many copies a rollout gets shorter, but no shorter than this, as advantages then rest on the critic alone.
const MIN_ROLLOUT_STEPS: u64 = 32;
/// With many copies a run gets longer, until it has this many updates.
const MIN_UPDATES: u64 = 200;

/// An algorithm that starts from this must list [`OnPolicySettings`].
pub(crate) const FAMILY: AlgorithmEntry = AlgorithmEntry {
    validate,
    find_idle: |config, spec, idle| find_idle(config, spec, true, idle),
    update_schedule: |config| Some(update_schedule(config, config.settings())),
    counts_for_copies,
    batch_size,
    supports_memory: true,
    has_critic: true,
    supports_hooks: true,
    acts_in_halves: true,
    ..AlgorithmEntry::BASE
};

pub(crate) fn counts_for_copies(usual: &Values, copies: u64, steps: u64) -> Counts {
    let usual_steps = usual.get::<OnPolicySettings>().rollout_steps as u64;
    let samples = usual_steps * usual.get::<Learning>().envs as u64;
    let rollout_steps = (samples / copies).max(MIN_ROLLOUT_STEPS.min(usual_steps));
    vec![("rollout_steps", rollout_steps), ("steps", steps.max(MIN_UPDATES * rollout_steps * copies))]
}

fn batch_size(config: &AlgorithmConfig) -> usize {
    let rollout = config.settings::<OnPolicySettings>().rollout_steps * config.learning.envs;
    config.own.find::<Minibatches>().map_or(rollout, |minibatches| minibatches.batch_size.min(rollout))
}

fn validate(config: &AlgorithmConfig) -> Result<()> {
    let samples = config.settings::<OnPolicySettings>().rollout_steps.saturating_mul(config.learning.envs);
    ensure_setting!(
        (1..=MAX_ROLLOUT).contains(&samples),
        "rollout_steps",
        "times `envs` must be from 1 to {MAX_ROLLOUT}"
    );
    Ok(())
}

pub(crate) fn update_schedule(config: &AlgorithmConfig, settings: &OnPolicySettings) -> UpdateSchedule {
    let envs = config.learning.envs;
    let length = settings.rollout_steps;
    UpdateSchedule {
        warmup: 0,
        interval: (envs * length) as u64,
        grows_with_envs: true,
        cause: format!("each takes {length} steps of each of {envs} `envs`"),
    }
}

/// `can_share` says whether the algorithm's actor and critic can be one network.
pub(crate) fn find_idle(config: &AlgorithmConfig, spec: &Spec, can_share: bool, idle: &mut IdleSettings) {
    let settings = config.settings::<OnPolicySettings>();
    if settings.entropy_bonus == 0.0 {
        idle.add(&["entropy_schedule"], "while `entropy_bonus` is 0: leave it out, or set that too");
    }
    if has_discrete_actions(spec) {
        let advice = "leave it out, or raise `entropy_bonus` to explore more";
        idle.add(&["initial_deviation"], &format!("for the discrete actions of {}: {advice}", spec.id));
    } else if settings.gsde {
        idle.add(
            &["sample_actions"],
            "for a continuous policy with `gsde`, which stores no noise: leave it out",
        );
    }
    if !config.models.settings.is_recurrent() {
        idle.add(&["sequence_steps"], "without `memory`: leave it out, or add --memory gru");
    }
    let shares_convolutions = can_share && config.models.architecture.has_convolutions();
    if !settings.separate_critic && !must_share_network(config) && !shares_convolutions {
        let problem = "cannot be false, as only the convolutions of ppo and a2c can be shared: leave it out";
        idle.push(Idle::new("separate_critic", problem));
    }
    if config.is_fine_tuning {
        idle.add(
            &["initial_deviation"],
            "with `init_from`, which brings the value that it has learned: leave it out",
        );
    }
}
