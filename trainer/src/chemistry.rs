//! What a run on Chemistry adds: a world, and GRADER's protocol of trials that are counted in episodes.

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::{EnvFlags, check_is_plain};
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::tasks::chemistry::{ID, Size};

use crate::algorithms::AlgorithmChoice;
use crate::config::{Config, Export, count};
use crate::engine::Memory;

const MAX_TRIALS: u64 = 1000;
const USUAL: Protocol = Protocol { trials: 10, episodes: 200, test_every: 10 };

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Trials of GRADER and SAC on Chemistry")]
pub(crate) struct Trials {
    /// The test rewards go in log/NAME, which is the run's folder, or within the one that --out names
    #[arg(long, visible_alias = "exp_name", value_name = "NAME", hide_short_help = true)]
    pub exp_name: Option<String>,
    /// Fresh agents to train. The first is exported [default: 10]
    #[arg(long, value_name = "N", value_parser = count, hide_short_help = true)]
    pub trials: Option<u64>,
    /// The episodes that each trains for [default: 200]
    #[arg(long, value_name = "N", value_parser = count, hide_short_help = true)]
    episodes: Option<u64>,
    /// The episodes between tests [default: 10]
    #[arg(long, value_name = "N", value_parser = count, hide_short_help = true)]
    test_every: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Protocol {
    pub trials: u64,
    pub episodes: u64,
    pub test_every: u64,
}

impl Trials {
    /// That of a run which has trials, once its config is resolved.
    pub(crate) fn protocol(&self) -> Option<Protocol> {
        Some(Protocol { trials: self.trials?, episodes: self.episodes?, test_every: self.test_every? })
    }
}

/// The flags to open `id` with. A new world is drawn from the run's seed.
pub(crate) fn setup(config: &Config, id: &str) -> EnvFlags {
    let mut flags = config.setup.clone();
    flags.tasks.chemistry.world_seed = flags.tasks.chemistry.world_seed.or((id == ID).then_some(config.seed));
    flags
}

fn most_steps(episodes: u64, size: Size) -> u64 {
    episodes.saturating_mul(size.walk() as u64 + 1)
}

/// Whether `steps` only follows from a trial's episodes, and was nobody's choice.
pub(crate) fn has_derived_steps(config: &Config) -> bool {
    config.trials.episodes.is_some_and(|episodes| config.steps == most_steps(episodes, config.world().size))
}

/// Checks the settings of trials, and spells out those that were left to their defaults.
pub(crate) fn settle(mut config: Config, spec: &Spec) -> Result<Config> {
    let has_trials = [AlgorithmChoice::Grader, AlgorithmChoice::Sac].contains(&config.algo);
    let Some(size) = Size::of(spec).filter(|_| has_trials) else {
        ensure!(
            config.trials == Trials::default(),
            "`trials`, `episodes`, `test_every` and `exp_name` are for chemistry, and not for {}",
            spec.id
        );
        return Ok(config);
    };
    let Trials { exp_name, trials, episodes, test_every } = &mut config.trials;
    exp_name.iter().try_for_each(|name| check_is_plain(name).context("`exp_name` cannot name a folder"))?;
    ensure!(
        (1..=MAX_TRIALS).contains(trials.get_or_insert(USUAL.trials)),
        "`trials` must be from 1 to {MAX_TRIALS}"
    );
    ensure!(*test_every.get_or_insert(USUAL.test_every) > 0, "`test_every` must be at least 1");
    let episodes = *episodes.get_or_insert(USUAL.episodes);
    ensure!(episodes > 0, "`episodes` must be at least 1");
    config.steps = config.steps.min(most_steps(episodes, size));
    ensure!(config.learning.envs == 1, "`envs` must be 1, as a trial plays one episode at a time");
    ensure!(
        config.init_from.is_none(),
        "`init_from` must be left out, as each trial starts with a fresh agent"
    );
    ensure!(
        config.stop_at_return.is_none(),
        "`stop_at_return` must be left out, as a trial's tests choose nothing"
    );
    ensure!(
        config.monitoring.export == Export::Last,
        "`export` must be last, as a trial's tests choose nothing"
    );
    if config.algo == AlgorithmChoice::Grader {
        ensure!(
            config.setup.setup().conditions.action_delay.unwrap_or(0) == 0,
            "`action_delay` must be left out, as grader learns what each action does at once"
        );
        ensure!(
            !config.history.remembers() && config.learning.memory == Memory::None,
            "`observation_history` and `action_history` must be left out, as grader plans from the present state"
        );
    }
    Ok(config)
}
