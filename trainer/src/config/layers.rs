//! Builds a [`Config`] from defaults, presets, files and the command line. Later layers win.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;
use simulator::Spec;
use simulator::internal::benchmark_tasks;
use simulator::tasks::chemistry::Size;
use toml::{Table, Value};

use super::file::{self, Entry};
use super::idle::{Idle, idle_settings};
use super::keys::{canonical, foreign_keys, to_config, to_table};
use super::{Config, name_of, presets};
use crate::algorithms::AlgorithmChoice;
use crate::engine::{Architecture, EngineChoice, Memory};

const VERSION: i64 = 1;
const NETWORK: &str = "network";
/// That of a stored config which names none.
const UNNAMED_NETWORK: &str = "mlp";
/// What a section of the study's file starts from, unless a preset has its name.
const STUDY_PRESET: &str = "mujoco";
/// The names that the study gives to `--hyperparams`.
const STUDY_PRESETS: [&str; 3] = [STUDY_PRESET, "humanoid", "atari"];
/// The study's file holds the settings of every objective, and its command line picks one.
const OBJECTIVE_KEYS: [&str; 4] = ["clip_range", "clip_schedule", "kl_target", "kl_coefficient"];
/// The settings that do not alter what a run has learned so far.
const FREE_ON_RESUME: &[&str] = &[
    "steps",
    "stop_at_return",
    "engine",
    "device",
    "threads",
    "checkpoint_seconds",
    "log_interval",
    "tb",
    "evaluate_every",
    "scored_episodes",
    "export",
    "weights",
    "max_loss",
    "gate_steps",
    "max_flash",
    "max_ram",
    "chip",
    "max_instructions",
    "max_cycles",
    "python",
    "env_timeout",
    // The checkpoint's interface guards it, and lets an unknown one be stated.
    "period",
    "force",
    "trials",
    "distill_steps",
];

/// The settings that give a network's weights their meaning.
const SHAPE: &[&str] = &[
    "algo",
    NETWORK,
    "contrast",
    "separate_critic",
    "hidden",
    "activation",
    "memory",
    "memory_size",
    "normalize_observations",
    "gsde",
    "observation_history",
    "action_history",
    "history_padding",
];

/// The settings that someone chose, each of which has a known key and the right type.
#[derive(Default)]
pub(crate) struct Layers {
    /// It takes the place of the environment's tuned values.
    preset: Option<Table>,
    /// Each with the file and the line that it came from, if it did.
    settings: BTreeMap<String, (Value, Option<String>)>,
    /// The keys that the user chose for this run. A preset or a stored config lists others that may not apply.
    given: BTreeSet<String>,
}

impl Layers {
    pub(crate) fn new(preset: Option<&str>, path: Option<&Path>) -> Result<Self> {
        let mut layers = Self::default();
        let section = path.map(|path| {
            layers.add_file(path, preset).with_context(|| format!("cannot use the config {}", path.display()))
        });
        layers.preset = match section.transpose()?.flatten() {
            Some(section) => Some(presets::named(&section).or_else(|_| presets::named(STUDY_PRESET))?),
            None => preset.map(presets::named).transpose()?,
        };
        Ok(layers)
    }

    /// Returns the name of the section that was read, if the file has sections.
    fn add_file(&mut self, path: &Path, section: Option<&str>) -> Result<Option<String>> {
        let file = file::read(path, section)?;
        let mut is_stored = false;
        for Entry { line, key, value } in file.entries {
            if key.eq_ignore_ascii_case("version") {
                is_stored = true;
                ensure!(
                    value == VERSION.into(),
                    "it has version {value}, and this trainer reads version {VERSION}"
                );
                continue;
            }
            let (key, value) = canonical(&key, value).with_context(|| format!("line {line}"))?;
            let origin = Some(format!("line {line} of {}", path.display()));
            self.given.insert(key.clone());
            ensure!(
                self.settings.insert(key.clone(), (value, origin)).is_none(),
                "line {line}: `{key}` is set twice"
            );
        }
        let names_study = |name: &str| STUDY_PRESETS.iter().any(|study| study.eq_ignore_ascii_case(name));
        if file.section.is_some() || section.is_some_and(names_study) {
            self.given.retain(|key| !OBJECTIVE_KEYS.contains(&key.as_str()));
        }
        if is_stored {
            self.given.clear();
            self.settings.entry(NETWORK.into()).or_insert((UNNAMED_NETWORK.into(), None));
        }
        Ok(file.section)
    }

    /// `KEY=VALUE`. Text needs no quotes, and a list no brackets.
    pub(crate) fn add_setting(&mut self, setting: &str) -> Result<()> {
        let (key, text) = setting.split_once('=').with_context(|| format!("`{setting}` is not KEY=VALUE"))?;
        self.add(key.trim(), text.trim().trim_matches(['"', '\'']).into())
    }

    pub(crate) fn add(&mut self, key: &str, value: Value) -> Result<()> {
        let (key, value) = canonical(key, value)?;
        self.given.insert(key.clone());
        self.settings.insert(key, (value, None));
        Ok(())
    }

    /// These settings over those of `earlier`.
    pub(crate) fn over(mut self, mut earlier: Self) -> Self {
        // The command that began a run may be repeated to resume it.
        self.given.retain(|key| {
            earlier.settings.get(key).is_none_or(|(stored, _)| !is_same(stored, &self.settings[key].0))
        });
        let preset = self.preset.iter().flatten().map(|(key, value)| (key.clone(), (value.clone(), None)));
        if !earlier.settings.is_empty() {
            earlier.settings.extend(preset);
        }
        earlier.settings.extend(self.settings);
        Self { preset: self.preset, given: self.given, ..earlier }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.chosen().contains_key(key)
    }

    fn chosen(&self) -> Table {
        let settings = self.settings.iter().map(|(key, (value, _))| (key.clone(), value.clone()));
        self.preset.clone().into_iter().flatten().chain(settings).collect()
    }

    /// These settings over the defaults that every environment has.
    pub(crate) fn untuned(&self) -> Result<Config> {
        Ok(to_config(self.chosen())?)
    }

    /// Takes the networks' shape from the config of the run that is to be fine-tuned.
    pub(crate) fn inherit_shape(&mut self, stored: &str) -> Result<()> {
        let mut stored = stored.parse::<Table>()?;
        stored.entry(NETWORK).or_insert(UNNAMED_NETWORK.into());
        for (key, value) in stored.into_iter().filter(|(key, _)| SHAPE.contains(&key.as_str())) {
            let (chosen, _) = self.settings.entry(key.clone()).or_insert((value.clone(), None));
            ensure!(
                *chosen == value,
                "it has `{key}` = {value}, which fine-tuning cannot change: leave `{key}` out"
            );
        }
        Ok(())
    }

    /// These settings over the defaults for the algorithm and the environment.
    pub(crate) fn resolve(&self, spec: &Spec) -> Result<Config> {
        let mut chosen = self.chosen();
        if Size::of(spec).is_some() {
            chosen.entry("algo").or_insert(name_of(&AlgorithmChoice::Grader).into());
        }
        let mut untuned = to_config(chosen.clone())?;
        let is_open = untuned.learning.network == Architecture::Auto && spec.image.is_some();
        let is_benchmark = benchmark_tasks().any(|(id, _)| id == spec.id);
        if is_open && !is_benchmark && rules_out_convolutions(&untuned, &chosen, spec) {
            chosen.insert(NETWORK.into(), name_of(&Architecture::Mlp).into());
            untuned.learning.network = Architecture::Mlp;
        }
        let (algorithm, network) = (untuned.algo, untuned.learning.network.for_task(spec));
        let has_convolutions = network.map_err(|error| self.place(error))? != Architecture::Mlp;
        algorithm.check_suits(spec)?;
        ensure!(
            algorithm.can_convolve(spec) || !has_convolutions,
            "sac has no convolutions for continuous actions: choose another --algo, or read the pixels as plain numbers with --network mlp"
        );
        let name = name_of(&algorithm);
        let is_tuned = self.preset.is_none() && (has_convolutions || spec.image.is_none());
        let usual = presets::named(&if has_convolutions { format!("{name}-pixels") } else { name.clone() })?;
        let defaults = usual
            .into_iter()
            .chain(presets::tuned(&name, &spec.id).filter(|_| is_tuned).into_iter().flatten());
        let config =
            Config { env: Some(spec.id.clone()), ..to_config(defaults.chain(chosen.clone()).collect())? };
        let check = || match foreign_keys(algorithm).iter().find(|key| chosen.contains_key(*key)) {
            Some(key) => {
                bail!("`{key}` means nothing to {name}: leave it out, or choose another --algo or --preset")
            }
            None if has_convolutions && config.learning.normalize_observations => {
                bail!(
                    "`normalize_observations` must be false for a picture, which is divided by its brightest value"
                )
            }
            None if !has_convolutions && config.learning.contrast.is_some() => {
                bail!("`contrast` needs a `network` that has convolutions")
            }
            None if config.learning.memory == Memory::None
                && chosen.contains_key("memory_size")
                && !chosen.contains_key("memory") =>
            {
                bail!("`memory_size` needs `memory`, which is gru or lstm")
            }
            None => config.validate(),
        };
        check().map_err(|error| self.place(error))?;
        crate::chemistry::settle(crate::babyai::settle(config), spec).map_err(|error| self.place(error))
    }

    /// Returns the settings that the user gave, and that do nothing in the run that `config` resolves.
    pub(crate) fn idle(&self, config: &Config, spec: &Spec) -> Result<Vec<Idle>> {
        let mut idle = idle_settings(config, spec)?;
        idle.retain(|idle| self.given.contains(idle.key));
        Ok(idle)
    }

    /// Fails on the first [idle](Self::idle) setting.
    pub(crate) fn check_none_is_idle(&self, config: &Config, spec: &Spec) -> Result<()> {
        match self.idle(config, spec)?.into_iter().next() {
            Some(idle) => Err(self.place(anyhow::Error::msg(idle.message))),
            None => Ok(()),
        }
    }

    /// Adds the line of a file that set the key with which the message begins.
    fn place(&self, error: anyhow::Error) -> anyhow::Error {
        let origin = error.to_string().split('`').nth(1).and_then(|key| self.settings.get(key)?.1.clone());
        origin.into_iter().fold(error, anyhow::Error::context)
    }
}

/// A number that was typed as 2 is stored as 2.0.
fn is_same(left: &Value, right: &Value) -> bool {
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
    left == right || number(left).is_some() && number(left) == number(right)
}

fn rules_out_convolutions(config: &Config, chosen: &Table, spec: &Spec) -> bool {
    let is_chosen = |key, plain: Value| chosen.get(key).is_some_and(|value| *value != plain);
    !cfg!(feature = "torch")
        || config.engine == EngineChoice::Native
        || !config.algo.can_convolve(spec)
        || is_chosen("normalize_observations", false.into())
        || is_chosen("action_history", 0.into())
}

impl Config {
    pub(crate) fn to_toml(&self) -> Result<String> {
        let mut table = to_table(self)?;
        // Overruling the gate holds for one command only.
        table.remove("force");
        // Stored, it would cut short a run that reuses the file with more episodes.
        if crate::chemistry::has_derived_steps(self) {
            table.remove("steps");
        }
        Ok(format!("version = {VERSION}\n{table}"))
    }

    /// `stored` is what [`Self::to_toml`] gave when the run was last saved.
    pub(crate) fn check_resumes(&self, stored: &str) -> Result<()> {
        let (new, mut old) = (to_table(self)?, stored.parse::<Table>()?);
        old.remove("version");
        match old
            .iter()
            .find(|(key, value)| !FREE_ON_RESUME.contains(&key.as_str()) && new.get(*key) != Some(value))
        {
            Some((key, value)) => bail!(
                "the run has `{key}` = {value}, which cannot change on resume: start a new run for that"
            ),
            None => Ok(()),
        }
    }
}

/// The settings that were typed as flags.
pub(crate) fn flags_given(parsed: &Config, matches: &ArgMatches) -> Result<Table> {
    let mut table = Table::try_from(parsed)?;
    table.retain(|key, _| matches.value_source(key) == Some(ValueSource::CommandLine));
    Ok(table)
}
