//! The built-in sets of settings. Each is a TOML table.
//!
//! One that is named `ALGO` holds that algorithm's defaults, `ALGO-pixels` those for convolutions, and `ALGO-ENV` that
//! pair's tuned values. Where there is an `ALGO-base`, that lies beneath other presets, in the place of the defaults.
//! Algorithms and tasks bring their own files.

use anyhow::{Context, Result};
use simulator::internal::{benchmark_tasks, suggestion};
use toml::Table;

/// These files hold presets for several algorithms.
const SHARED_FILES: [&str; 8] = [
    include_str!("../../presets/large-batch.toml"),
    include_str!("../../presets/paper.toml"),
    include_str!("../../presets/pixels.toml"),
    include_str!("../../presets/rltools.toml"),
    include_str!("../../presets/suite.toml"),
    include_str!("../../presets/suite-robots.toml"),
    include_str!("../../presets/suite-pixels.toml"),
    include_str!("../../presets/memory.toml"),
];

pub(crate) struct Presets(Table);

impl Presets {
    pub(super) fn new(files: impl Iterator<Item = &'static str>) -> Self {
        Self(files.chain(SHARED_FILES).collect::<String>().parse().expect("a test reads every preset"))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Returns a preset, with the settings of any preset that it `inherits`.
    pub(crate) fn named(&self, name: &str) -> Result<Table> {
        let found = self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let unknown = || format!("unknown preset `{name}`; {}", suggestion(name, self.names()));
        let mut own = found.and_then(|(_, table)| table.as_table()).with_context(unknown)?.clone();
        let parent = own.remove("inherits");
        let inherited = parent.map(|parent| self.named(parent.as_str().unwrap_or_default())).transpose()?;
        Ok(inherited.into_iter().flatten().chain(own).collect())
    }

    /// Returns what lies beneath an algorithm's defaults, if those do not lie beneath its other presets.
    pub(super) fn base_of_defaults(&self, algorithm: &str) -> Option<Table> {
        self.named(&format!("{algorithm}-base")).ok()
    }

    /// Returns what lies beneath every other preset of an algorithm.
    pub(super) fn base(&self, algorithm: &str, has_convolutions: bool) -> Result<Table> {
        match has_convolutions {
            true => self.named(&format!("{algorithm}-pixels")),
            false => self.base_of_defaults(algorithm).map_or_else(|| self.named(algorithm), Ok),
        }
    }

    /// Returns an algorithm's tuned values for an environment, or else for the `task` that the environment belongs to.
    ///
    /// A Gymnasium environment takes the values of its native twin, and an untuned benchmark task those of its suite.
    pub(super) fn tuned(&self, algorithm: &str, env: &str, task: Option<&str>) -> Option<Table> {
        let named = |env: &str| self.named(&format!("{algorithm}-{env}")).ok();
        if let Some(task) = task {
            return named(env).or_else(|| named(task));
        }
        if let Ok(native) =
            simulator::make(env.strip_prefix("gym:").or(env.strip_prefix("python:")).unwrap_or(env))
        {
            return named(&native.spec().id);
        }
        let successor =
            |id| benchmark_tasks().find(|(known, _)| *known == id).map(|(id, next)| next.unwrap_or(id));
        let running = successor(env)?;
        let twins = || benchmark_tasks().map(|(id, _)| id).filter(|id| successor(id) == Some(running));
        twins()
            .find_map(named)
            .or_else(|| twins().find_map(|id| self.named(&format!("suite-{algorithm}-{id}")).ok()))
    }
}

#[cfg(test)]
mod tests {
    use simulator::{Field, Image, Spec};

    use super::*;
    use crate::config::Schema;
    use crate::config::testing::assert_is_valid_preset;

    /// Returns specs of each kind, as a benchmark task's own spec needs its packages.
    fn stand_ins(id: &str) -> Vec<Spec> {
        assert!(id.is_empty() || benchmark_tasks().any(|(known, _)| known == id), "{id}");
        let specs = [Field::discrete("button", 4), Field::continuous("push", "", -1.0, 1.0)].map(|action| {
            let vector = Spec::new(id, Default::default(), vec![action.clone()], vec![action.clone()]);
            [vector, Spec::of_image(id, Default::default(), Image::new(64, 64, 1), vec![action])]
        });
        specs.concat()
    }

    #[test]
    fn a_benchmark_task_has_its_suites_settings_under_any_of_its_ids() {
        for id in ["CarRacing-v0", "CarRacing-v3"] {
            assert_eq!(
                Schema::core().presets.tuned("vpg", id, None),
                Schema::core().presets.named("suite-vpg-CarRacing-v0").ok()
            );
        }
    }

    #[test]
    fn every_preset_is_a_valid_config() {
        for name in Schema::core().presets.names() {
            let preset = Schema::core().presets.named(name).unwrap();
            let env = preset.get("env").and_then(toml::Value::as_str).unwrap_or_default();
            let specs = simulator::make(env).map_or_else(|_| stand_ins(env), |native| vec![native.spec()]);
            assert_is_valid_preset(Schema::core(), name, &specs);
            assert!(
                !name.contains("-v") || name.contains("vpg") || !env.is_empty() && name.ends_with(env),
                "{name}"
            );
        }
    }
}
