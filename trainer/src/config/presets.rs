//! The built-in sets of settings. Each is a table in one of the files of `presets`.
//!
//! One that is named `ALGO` holds that algorithm's defaults, `ALGO-pixels` those for a picture, and
//! `ALGO-ENV` that pair's.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use simulator::internal::{benchmark_tasks, suggestion};
use simulator::tasks::babyai::Level;
use simulator::tasks::overcooked;
use toml::Table;

macro_rules! files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../presets/", $name, ".toml"))),*) };
}

static PRESETS: LazyLock<Table> = LazyLock::new(|| {
    files!(
        "ppo",
        "a2c",
        "dqn",
        "vpg",
        "sac",
        "paper",
        "pixels",
        "rltools",
        "suite",
        "suite-robots",
        "suite-pixels",
        "overcooked",
        "memory",
        "chemistry",
        "distill"
    )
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

/// A Gymnasium task takes the values of its native twin, and a benchmark task that we have not tuned those of its suite.
pub(crate) fn tuned(algorithm: &str, env: &str) -> Option<Table> {
    let family =
        env.starts_with(overcooked::PREFIX).then_some("overcooked").or(Level::named(env).map(|_| "babyai"));
    if let Some(family) = family {
        return [env, family].into_iter().find_map(|name| named(&format!("{algorithm}-{name}")).ok());
    }
    if let Ok(native) = simulator::make(env.strip_prefix("gym:").unwrap_or(env)) {
        return named(&format!("{algorithm}-{}", native.spec().id)).ok();
    }
    let successor =
        |id| benchmark_tasks().find(|(known, _)| *known == id).map(|(id, next)| next.unwrap_or(id));
    let running = successor(env)?;
    let twins = || benchmark_tasks().map(|(id, _)| id).filter(|id| successor(id) == Some(running));
    let mut candidates =
        ["", "suite-"].into_iter().flat_map(|kind| twins().map(move |id| format!("{kind}{algorithm}-{id}")));
    candidates.find_map(|name| named(&name).ok())
}

/// JSON has no infinity, so it becomes the text that `--set` reads.
pub(crate) fn for_json(mut preset: Table) -> Table {
    let unlimited = preset.iter_mut().filter(|(_, value)| value.as_float() == Some(f64::INFINITY));
    unlimited.for_each(|(_, value)| *value = "inf".into());
    preset
}

#[cfg(test)]
mod tests {
    use simulator::internal::{Setup, Task};
    use simulator::tasks::overcooked::View;
    use simulator::{Field, Image, Spec};

    use super::*;
    use crate::config::Layers;
    use crate::config::keys::canonical;

    /// A benchmark task's own spec needs its packages.
    fn stand_ins(id: &str) -> Vec<Spec> {
        assert!(id.is_empty() || benchmark_tasks().any(|(known, _)| known == id), "{id}");
        let specs = [Field::discrete("button", 4), Field::continuous("push", "", -1.0, 1.0)].map(|action| {
            let vector = Spec::new(id, Default::default(), vec![action.clone()], vec![action.clone()]);
            [vector, Spec::of_image(id, Default::default(), Image::new(64, 64, 1), vec![action])]
        });
        let kitchen = |view| {
            let mut setup = Setup::default();
            setup.tasks.overcooked.encoding = Some(view);
            Task::native(overcooked::IDS[0], setup).unwrap().spec().clone()
        };
        let level = simulator::make("BabyAI-GoToObj-v0").unwrap().spec();
        let research = [
            kitchen(View::Features),
            kitchen(View::Grid),
            level,
            simulator::make("chemistry").unwrap().spec(),
        ]
        .into_iter()
        .filter(|_| id.is_empty());
        specs.concat().into_iter().chain(research).collect()
    }

    #[test]
    fn a_benchmark_task_has_its_suites_settings_under_any_of_its_ids() {
        for id in ["CarRacing-v0", "CarRacing-v3"] {
            assert_eq!(tuned("vpg", id), Some(named("suite-vpg-CarRacing-v0").unwrap()));
        }
    }

    #[test]
    fn every_preset_is_a_valid_config() {
        for name in names() {
            for (key, value) in named(name).unwrap() {
                assert_eq!(canonical(&key, value.clone()).unwrap(), (key, value), "{name}");
            }
            let layers = Layers::new(Some(name), None).unwrap();
            let envs = layers.untuned().unwrap().env.map_or(vec![String::new()], |env| vec![env]);
            let specs = envs.iter().flat_map(|env| match simulator::make(env) {
                Ok(native) => vec![native.spec()],
                Err(_) => stand_ins(env),
            });
            let results: Vec<_> = specs.map(|spec| layers.resolve(&spec)).collect();
            assert!(results.iter().any(Result::is_ok), "{name}: {results:?}");
            for config in results.iter().flatten() {
                assert_eq!(config.too_few_updates(), None, "{name}");
            }
            assert!(
                !name.contains("-v")
                    || layers.untuned().unwrap().env.is_some_and(|env| name.ends_with(&env))
                    || name.contains("vpg")
            );
        }
    }
}
