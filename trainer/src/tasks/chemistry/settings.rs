//! The settings of trials: fresh agents that each train for some episodes, and are tested as they go.

use anyhow::{Context, Result};
use policy_toolchain::internal::check_is_plain;
use serde::{Deserialize, Serialize};
use simulator::tasks::chemistry::Size;

use super::grader;
use crate::config::{Config, EpisodeBudget, Export, RunSettings};
use crate::settings::{FreeOnResume, SettingError, Settings, count, ensure_setting};

const MAX_TRIALS: u64 = 1000;
const DEFAULT_TRIALS: u64 = 10;
const DEFAULT_EPISODES: u64 = 200;
const DEFAULT_TEST_EVERY: u64 = 10;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Trials of GRADER and SAC on Chemistry")]
pub(super) struct TrialSettings {
    /// Save the test rewards in log/NAME. That is the run's folder, or lies within it if --out is given
    #[arg(long, visible_alias = "exp_name", value_name = "NAME", hide_short_help = true)]
    pub exp_name: Option<String>,
    /// The number of agents to train from scratch. The first is exported [default: 10]
    #[arg(long, value_name = "N", value_parser = count, hide_short_help = true, add = FreeOnResume)]
    pub trials: Option<u64>,
    /// The episodes that each agent trains for [default: 200]
    #[arg(long, value_name = "N", value_parser = count, hide_short_help = true)]
    episodes: Option<u64>,
    /// The episodes between tests [default: 10]
    #[arg(long, value_name = "N", value_parser = count, hide_short_help = true)]
    test_every: Option<u64>,
}

impl Settings for TrialSettings {}

/// Returns the number of a run's trials, if it has any.
pub(super) fn trials_in(config: &Config) -> Option<u64> {
    config.find::<TrialSettings>()?.trials
}

/// Checks the settings of a run that has trials, spells out their defaults, and counts the run in episodes.
pub(super) fn complete(config: &mut Config, size: Size) -> Result<()> {
    let settings = config.get_mut::<TrialSettings>();
    if let Some(name) = &settings.exp_name {
        check_is_plain(name).context(SettingError::new("exp_name", "cannot name a folder"))?;
    }
    let trials = *settings.trials.get_or_insert(DEFAULT_TRIALS);
    let evaluate_every = *settings.test_every.get_or_insert(DEFAULT_TEST_EVERY);
    let episodes = *settings.episodes.get_or_insert(DEFAULT_EPISODES);
    ensure_setting!((1..=MAX_TRIALS).contains(&trials), "trials", "must be from 1 to {MAX_TRIALS}");
    ensure_setting!(evaluate_every > 0, "test_every", "must be at least 1");
    ensure_setting!(episodes > 0, "episodes", "must be at least 1");

    let max_steps = episodes.saturating_mul(size.walk() as u64 + 1);
    config.overrides.episode_budget = Some(EpisodeBudget { episodes, evaluate_every });
    config.overrides.has_derived_steps = config.run().steps >= max_steps;
    config.get_mut::<RunSettings>().steps = config.run().steps.min(max_steps);
    check_others(config)
}

/// Fails on the general settings that cannot be used with trials.
fn check_others(config: &Config) -> Result<()> {
    let run = config.run();
    ensure_setting!(config.learning().envs == 1, "envs", "must be 1, as a trial plays one episode at a time");
    ensure_setting!(
        run.init_from.is_none(),
        "init_from",
        "must be left out, as each trial starts with a fresh agent"
    );
    ensure_setting!(
        run.stop_at_return.is_none(),
        "stop_at_return",
        "must be left out, as a trial's tests choose nothing"
    );
    ensure_setting!(
        config.monitoring().export == Export::Last,
        "export",
        "must be last, as a trial's tests choose nothing"
    );
    if config.algorithm.name == grader::ENTRY.name {
        ensure_setting!(
            config.env().setup().conditions.action_delay.unwrap_or(0) == 0,
            "action_delay",
            "must be left out, as grader learns what each action does at once"
        );
        ensure_setting!(
            !config.history().remembers(),
            "observation_history",
            "and `action_history` must be left out, as grader plans from the present state"
        );
    }
    Ok(())
}
