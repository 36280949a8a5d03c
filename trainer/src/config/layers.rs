//! The settings that the user chose, from a preset, a file and the command line. Later layers win.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::EnvFlags;
use simulator::Spec;
use toml::{Table, Value};

use super::file::{self, Entry};
use super::idle::idle_settings;
use super::ranges::{ARGUMENTS, RANGE_LISTS, VARIATION_KEYS, overlaid, overlaid_arguments, without_repeats};
use super::resolve::{Defaults, parse_for_algorithm, resolve};
use super::{Config, Schema, Transfer, VERSION};
use crate::algorithms::{BUILT_IN, Learning};
use crate::settings::{DefinesNetwork, Idle, PerObjective, SettingError, Values};

/// A section of the objective study's file starts from this preset, unless another preset has the section's name.
const STUDY_PRESET: &str = "mujoco";
/// The names that the study gives to `--hyperparams`.
const STUDY_PRESETS: [&str; 3] = [STUDY_PRESET, "humanoid", "atari"];

/// The settings that someone chose, each of which has a known key and the right type.
#[derive(Clone)]
pub(crate) struct Layers {
    schema: &'static Schema,
    /// A preset takes the place of the environment's tuned values.
    preset: Option<Table>,
    /// Whether the preset is an algorithm's own defaults, which are fitted to each run.
    names_defaults: bool,
    /// Whether a stored config is among the layers, which lists all of its run's ranges.
    is_stored: bool,
    /// Each value comes with the file and the line that set it, if a file did.
    settings: BTreeMap<String, (Value, Option<String>)>,
    /// The keys that the user chose for this run. A preset or a stored config lists others that may not apply.
    given: BTreeSet<String>,
}

impl Layers {
    pub(crate) fn empty(schema: &'static Schema) -> Self {
        Self {
            schema,
            preset: None,
            names_defaults: false,
            is_stored: false,
            settings: BTreeMap::new(),
            given: BTreeSet::new(),
        }
    }

    /// Starts from a preset and the config file at `path`. If the file has sections, `preset` names one of them.
    pub(crate) fn new(schema: &'static Schema, preset: Option<&str>, path: Option<&Path>) -> Result<Self> {
        let presets = &schema.presets;
        let mut layers = Self::empty(schema);
        let section = path.map(|path| {
            layers.add_file(path, preset).with_context(|| format!("cannot use the config {}", path.display()))
        });
        layers.preset = match section.transpose()?.flatten() {
            Some(section) => Some(presets.named(&section).or_else(|_| presets.named(STUDY_PRESET))?),
            None => {
                let base = preset.and_then(|name| presets.base_of_defaults(name));
                layers.names_defaults = base.is_some();
                base.map(Ok).or(preset.map(|name| presets.named(name))).transpose()?
            }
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
            let (key, value) = self.schema.canonical(&key, value).with_context(|| format!("line {line}"))?;
            let origin = Some(format!("line {line} of {}", path.display()));
            self.given.insert(key.clone());
            ensure!(
                self.settings.insert(key.clone(), (value, origin)).is_none(),
                "line {line}: `{key}` is set twice"
            );
        }
        let names_study = |name: &str| STUDY_PRESETS.iter().any(|study| study.eq_ignore_ascii_case(name));
        if file.section.is_some() || section.is_some_and(names_study) {
            self.given.retain(|key| !self.schema.is_marked::<PerObjective>(key));
        }
        if is_stored {
            self.is_stored = true;
            self.given.clear();
            // A run's config lists every key that it knew, and an agent's only a few.
            if self.settings.contains_key("learning_rate") {
                let algorithm =
                    self.settings.get("algo").and_then(|(name, _)| self.schema.algorithm(name.as_str()?));
                let is_own = |(key, _): &(String, Value)| {
                    algorithm.is_some_and(|own| !self.schema.is_foreign(key, own))
                };
                for (key, value) in values_before_keys().into_iter().filter(is_own) {
                    self.settings.entry(key).or_insert((value, None));
                }
            }
        }
        Ok(file.section)
    }

    /// Adds `KEY=VALUE`. Text needs no quotes, and a list no brackets.
    pub(crate) fn add_setting(&mut self, setting: &str) -> Result<()> {
        let (key, text) = setting.split_once('=').with_context(|| format!("`{setting}` is not KEY=VALUE"))?;
        self.add(key.trim(), text.trim().trim_matches(['"', '\'']).into())
    }

    pub(crate) fn add(&mut self, key: &str, value: Value) -> Result<()> {
        let (key, value) = self.schema.canonical(key, value)?;
        self.given.insert(key.clone());
        self.settings.insert(key, (value, None));
        Ok(())
    }

    /// Brings back the ranges and the arguments of `earlier`, for the keys that these settings leave as they were.
    pub(crate) fn keep_lists_of(&mut self, earlier: &Self) {
        let (earlier, later) = (earlier.own(), self.chosen());
        let new = without_repeats(&earlier, &later);
        for list in RANGE_LISTS {
            self.settings
                .entry(list.into())
                .and_modify(|(own, _)| *own = overlaid(list, &earlier, &new).into());
        }
        self.settings
            .entry(ARGUMENTS.into())
            .and_modify(|(own, _)| *own = overlaid_arguments(&earlier, &later).into());
    }

    /// Lays these settings over those of `earlier`.
    pub(crate) fn over(mut self, mut earlier: Self) -> Self {
        self.keep_lists_of(&earlier);
        // The command that began a run may be repeated to resume it.
        self.given.retain(|key| {
            earlier.settings.get(key).is_none_or(|(stored, _)| !is_same(stored, &self.settings[key].0))
        });
        let preset = self.preset.iter().flatten().map(|(key, value)| (key.clone(), (value.clone(), None)));
        if !earlier.settings.is_empty() {
            earlier.settings.extend(preset);
        }
        earlier.settings.extend(self.settings);
        Self {
            preset: self.preset,
            names_defaults: self.names_defaults,
            is_stored: self.is_stored || earlier.is_stored,
            given: self.given,
            ..earlier
        }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.chosen().contains_key(key)
    }

    /// Returns the settings without the preset's.
    fn own(&self) -> Table {
        self.settings.iter().map(|(key, (value, _))| (key.clone(), value.clone())).collect()
    }

    fn chosen(&self) -> Table {
        self.preset.clone().into_iter().flatten().chain(self.own()).collect()
    }

    /// Returns what was chosen, over any ranges and privileged keys of the preset or of the tuned values.
    /// Those decide how the environment is opened, so they cannot wait for the other tuned values.
    fn chosen_with_variation(&self) -> Table {
        let mut chosen = self.chosen();
        let text = |key: &str| chosen.get(key).and_then(Value::as_str);
        let tuned = || {
            let name = format!("{}-{}", text("algo").unwrap_or(BUILT_IN[0].name), text("env")?);
            self.schema.presets.named(&name).ok()
        };
        let Some(beneath) = self.preset.clone().or_else(tuned).filter(|_| !self.is_stored) else {
            return chosen;
        };
        let own = self.own();
        for (key, value) in beneath.iter().filter(|(key, _)| VARIATION_KEYS.contains(&key.as_str())) {
            let is_emptied = own.get(key).and_then(Value::as_array).is_some_and(Vec::is_empty);
            if RANGE_LISTS.contains(&key.as_str()) && !is_emptied {
                chosen.insert(key.clone(), overlaid(key, &beneath, &own).into());
            }
            chosen.entry(key).or_insert(value.clone());
        }
        chosen
    }

    /// Returns these settings over the plain defaults, for what must be known before the environment is open.
    pub(crate) fn untuned(&self) -> Result<Values> {
        let (_, mut values) = parse_for_algorithm(self.schema, &self.chosen_with_variation())?;
        values.get_mut::<EnvFlags>().copies =
            self.settings.contains_key("envs").then(|| values.get::<Learning>().envs);
        values.get_mut::<EnvFlags>().training = values.get::<Transfer>().setup();
        Ok(values)
    }

    /// Takes the keys that define the networks from the stored config of a run that is to be fine-tuned.
    pub(crate) fn inherit_networks(&mut self, stored: &str) -> Result<()> {
        let stored: Table = values_before_keys().into_iter().chain(stored.parse::<Table>()?).collect();
        for (key, value) in stored.into_iter().filter(|(key, _)| self.schema.is_marked::<DefinesNetwork>(key))
        {
            let (chosen, _) = self.settings.entry(key.clone()).or_insert((value.clone(), None));
            ensure!(
                *chosen == value,
                "it has `{key}` = {value}, which fine-tuning cannot change: leave `{key}` out"
            );
        }
        Ok(())
    }

    /// Returns these settings over the defaults for the algorithm and the environment, once they are checked.
    pub(crate) fn resolve(&self, spec: &Spec) -> Result<Config> {
        let mut chosen = self.chosen_with_variation();
        // A preset's number of copies is only a default, and a batched simulator has its own.
        if spec.batched_copies.is_some() && !self.settings.contains_key("envs") {
            chosen.remove("envs");
        }
        let defaults = match &self.preset {
            None => Defaults::Tuned,
            Some(_) if self.names_defaults => Defaults::Untuned,
            Some(_) => Defaults::None,
        };
        resolve(self.schema, chosen, defaults, spec).map_err(|error| self.with_origin(error))
    }

    /// Returns the settings that the user gave, and that do nothing in the run that `config` resolves.
    pub(crate) fn idle(&self, config: &Config, spec: &Spec) -> Result<Vec<Idle>> {
        let mut idle = idle_settings(config, spec)?;
        idle.retain(|idle| self.given.contains(&idle.key));
        Ok(idle)
    }

    /// Fails on the first [idle](Self::idle) setting.
    pub(crate) fn check_none_is_idle(&self, config: &Config, spec: &Spec) -> Result<()> {
        match self.idle(config, spec)?.into_iter().next() {
            Some(idle) => Err(self.with_origin(idle.into())),
            None => Ok(()),
        }
    }

    /// Adds the file and the line that set the key at fault, if a file did.
    fn with_origin(&self, error: anyhow::Error) -> anyhow::Error {
        let setting = error.downcast_ref().and_then(|SettingError { key, .. }| self.settings.get(key));
        match setting.and_then(|(_, origin)| origin.clone()) {
            Some(origin) => error.context(origin),
            None => error,
        }
    }
}

/// Returns what a run did before these keys existed, where a preset now does otherwise.
fn values_before_keys() -> Table {
    toml::toml! { scale_actions = false held_noise_share = 0.0 learning_rate_kl = "none" }
}

/// Compares two values. A number that was typed as 2 is stored as 2.0, and is still the same.
fn is_same(left: &Value, right: &Value) -> bool {
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
    left == right || number(left).is_some() && number(left) == number(right)
}
