//! The built-in sets of settings. Each is a table in one of the files of `presets`.
//!
//! One that is named `ALGO` holds that algorithm's defaults, and one named `ALGO-ENV` that pair's.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use simulator::internal::suggestion;
use toml::Table;

macro_rules! files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../presets/", $name, ".toml"))),*) };
}

static PRESETS: LazyLock<Table> = LazyLock::new(|| {
    files!("ppo", "a2c", "dqn", "vpg", "sac", "paper", "rltools", "suite")
        .parse()
        .expect("a test reads every preset")
});

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.keys().map(String::as_str)
}

/// With the settings of the preset that it `inherits`.
pub(crate) fn named(name: &str) -> Result<Table> {
    let found = PRESETS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .and_then(|(_, table)| table.as_table());
    let mut own =
        found.with_context(|| format!("unknown preset `{name}`; {}", suggestion(name, names())))?.clone();
    let inherited =
        own.remove("inherits").map(|parent| named(parent.as_str().unwrap_or_default())).transpose()?;
    Ok(inherited.into_iter().flatten().chain(own).collect())
}

/// A Gymnasium task takes the values of its native twin.
pub(crate) fn tuned(algorithm: &str, env: &str) -> Option<Table> {
    let native = simulator::make(env.strip_prefix("gym:").unwrap_or(env)).ok()?.spec().id;
    named(&format!("{algorithm}-{native}")).ok()
}

/// JSON has no infinity, so it becomes the text that `--set` reads.
pub(crate) fn for_json(mut preset: Table) -> Table {
    let unlimited = preset.iter_mut().filter(|(_, value)| value.as_float() == Some(f64::INFINITY));
    unlimited.for_each(|(_, value)| *value = "inf".into());
    preset
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Layers;
    use crate::config::keys::canonical;

    #[test]
    fn every_preset_is_a_valid_config() {
        for name in names() {
            for (key, value) in named(name).unwrap() {
                assert_eq!(canonical(&key, value.clone()).unwrap(), (key, value), "{name}");
            }
            let layers = Layers::new(Some(name), None).unwrap();
            let envs = layers
                .untuned()
                .unwrap()
                .env
                .map_or(vec!["CartPole-v1".into(), "Pendulum-v1".into()], |env| vec![env]);
            let results: Vec<_> =
                envs.iter().map(|env| layers.resolve(&simulator::make(env).unwrap().spec())).collect();
            assert!(results.iter().any(Result::is_ok), "{name}: {results:?}");
            assert!(
                !name.contains("-v")
                    || layers.untuned().unwrap().env.is_some_and(|env| name.ends_with(&env))
                    || name.ends_with("vpg")
            );
        }
    }
}
