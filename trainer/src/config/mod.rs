//! Resolves a run's settings from defaults, presets, files and flags, and checks the result.
//!
//! The [`Schema`] lists every key, from the core, the algorithms and the tasks. [`Layers`] holds what the user chose.
//! Resolving those for an environment gives a [`Config`].

mod batched;
mod file;
mod idle;
mod layers;
mod presets;
mod ranges;
mod resolve;
mod run_settings;
mod schema;
mod task;
#[cfg(test)]
pub(crate) mod testing;
mod updates;
mod written;

use std::ops::{Deref, DerefMut};

use anyhow::{Result, bail};
use policy_toolchain::Observer;
use policy_toolchain::internal::{EnvFlags, GateFlags, HistoryFlags};
use simulator::Spec;
use toml::Table;

use crate::algorithms::{AlgorithmConfig, AlgorithmEntry, Learning, exported_columns};
use crate::nn::{
    Architecture, Engine, EngineChoice, EngineRequest, ModelBuilder, NetworkSettings, OutputLayout, Work,
    can_use_torch,
};
use crate::settings::{FreeOnResume, NotStored, UNSET, Values};
pub(crate) use layers::Layers;
pub(crate) use run_settings::{Export, Monitoring, RewardShaping, RunSettings, Transfer};
pub(crate) use schema::Schema;
pub(crate) use task::{EpisodeBudget, Overrides, TaskConfig, TaskGroup};

/// The version of a stored config.
const VERSION: i64 = 1;

/// A run's resolved settings. It dereferences to its [`Values`], which hold each group that applies to the algorithm.
#[derive(Clone)]
pub(crate) struct Config {
    schema: &'static Schema,
    values: Values,
    pub algorithm: &'static AlgorithmEntry,
    /// What `network` comes to for this environment.
    pub architecture: &'static Architecture,
    pub overrides: Overrides,
}

/// Shorthands for the groups that every run has.
impl Config {
    pub(crate) fn run(&self) -> &RunSettings {
        self.get()
    }

    pub(crate) fn env(&self) -> &EnvFlags {
        self.get()
    }

    pub(crate) fn history(&self) -> &HistoryFlags {
        self.get()
    }

    pub(crate) fn monitoring(&self) -> &Monitoring {
        self.get()
    }

    pub(crate) fn network(&self) -> &NetworkSettings {
        self.get()
    }

    pub(crate) fn learning(&self) -> &Learning {
        self.get()
    }

    pub(crate) fn gate(&self) -> &GateFlags {
        self.get()
    }
}

impl Config {
    pub(crate) fn models(&self) -> ModelBuilder {
        ModelBuilder { settings: self.network().clone(), architecture: self.architecture }
    }

    /// Returns the part that the algorithm is given.
    pub(crate) fn for_algorithm(&self) -> AlgorithmConfig {
        AlgorithmConfig {
            total_steps: self.run().steps,
            learning: self.learning().clone(),
            models: self.models(),
            own: self.values.only(self.algorithm.settings),
            is_fine_tuning: self.run().init_from.is_some(),
            counts_episodes: self.overrides.episode_budget.is_some(),
            hooks: self.overrides.on_policy.clone(),
        }
    }

    /// Chooses what is to compute the networks. `spec` is the environment as they see it.
    pub(crate) fn choose_engine(&self, spec: &Spec, observer: &dyn Observer) -> Result<Engine> {
        let mut request = self.run().engine_request();
        if self.architecture.has_convolutions() {
            return request.choose_for_convolutions(observer);
        }
        let is_open = request.engine == EngineChoice::Auto && can_use_torch();
        if is_open && (self.algorithm.needs_torch)(&self.for_algorithm()) {
            request = EngineRequest { engine: EngineChoice::Torch, ..request };
        }
        let policy = self.models().build(spec, OutputLayout::plain(exported_columns(spec)))?;
        let batch_size = (self.algorithm.batch_size)(&self.for_algorithm());
        request.choose(Work { parameters: policy.parameters(), batch_size }, observer)
    }

    /// Returns every key that means something to the algorithm, in the schema's order.
    pub(crate) fn to_table(&self) -> Result<Table> {
        let set = self.values.to_table()?;
        let keys = self.schema.keys_of(self.algorithm);
        Ok(keys.map(|key| (key.to_owned(), set.get(key).cloned().unwrap_or(UNSET.into()))).collect())
    }

    /// Returns the text of a run's `config.toml`.
    pub(crate) fn to_toml(&self) -> Result<String> {
        let mut table = self.to_table()?;
        table.retain(|key, _| !self.schema.is_marked::<NotStored>(key));
        // If it were stored, it would cut short a run that reuses the file with more episodes.
        if self.overrides.has_derived_steps {
            table.remove("steps");
        }
        Ok(format!("version = {VERSION}\n{table}"))
    }

    /// Fails if a key has changed that may not. `stored` is what [`Self::to_toml`] gave when the run was last saved.
    pub(crate) fn check_resumes(&self, stored: &str) -> Result<()> {
        let present = self.to_table()?;
        for (key, value) in stored.parse::<Table>()? {
            if key != "version"
                && !self.schema.is_marked::<FreeOnResume>(&key)
                && present.get(&key) != Some(&value)
            {
                bail!(
                    "the run has `{key}` = {value}, which cannot change on resume: start a new run for that"
                );
            }
        }
        Ok(())
    }
}

impl Deref for Config {
    type Target = Values;

    fn deref(&self) -> &Values {
        &self.values
    }
}

impl DerefMut for Config {
    fn deref_mut(&mut self) -> &mut Values {
        &mut self.values
    }
}
