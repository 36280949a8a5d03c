//! What the tests of the core's settings share with those of each task's.

use simulator::Spec;
use toml::Table;

use super::{Layers, Schema};

/// Parses `KEY=VALUE` words.
pub(crate) fn layers(schema: &'static Schema, preset: Option<&str>, words: &str) -> Layers {
    let mut layers = Layers::new(schema, preset, None).unwrap();
    words.split_whitespace().for_each(|setting| layers.add_setting(setting).unwrap());
    layers
}

/// Checks that a preset is written as it would be stored, suits one of the specs, and gives enough updates.
pub(crate) fn assert_is_valid_preset(schema: &'static Schema, name: &str, specs: &[Spec]) {
    for (key, value) in schema.presets.named(name).unwrap() {
        assert_eq!(schema.canonical(&key, value.clone()).unwrap(), (key, value), "{name}");
    }
    let layers = layers(schema, Some(name), "");
    let warnings: Vec<_> =
        specs.iter().map(|spec| layers.resolve(spec).map(|config| config.too_few_updates())).collect();
    assert!(warnings.iter().any(Result::is_ok), "{name}: {warnings:?}");
    assert!(warnings.iter().flatten().all(Option::is_none), "{name}: {warnings:?}");
}

/// Does the same for every preset in a file.
pub(crate) fn assert_are_valid_presets(schema: &'static Schema, file: &str, specs: &[Spec]) {
    file.parse::<Table>().unwrap().keys().for_each(|name| assert_is_valid_preset(schema, name, specs));
}

/// A run, as an environment and `KEY=VALUE` words.
pub(crate) type Case<'a> = (&'a Spec, &'a str);

/// Checks that a setting is the one idle setting of the first run, and that the second run has none.
#[track_caller]
pub(crate) fn assert_is_idle_only_in(schema: &'static Schema, setting: &str, idle: Case, applies: Case) {
    let key = setting.split_once('=').unwrap().0;
    assert_eq!(
        idle_keys(schema, idle.0, &format!("{} {setting}", idle.1)),
        [key],
        "{setting} with {}",
        idle.1
    );
    let found = idle_keys(schema, applies.0, &format!("{} {setting}", applies.1));
    assert!(found.is_empty(), "{setting} with {}: {found:?}", applies.1);
}

pub(crate) fn idle_keys(schema: &'static Schema, spec: &Spec, words: &str) -> Vec<String> {
    let layers = layers(schema, None, words);
    let idle = layers.idle(&layers.resolve(spec).unwrap(), spec).unwrap();
    let mut keys: Vec<_> = idle.into_iter().map(|idle| idle.key).collect();
    keys.sort();
    keys.dedup();
    keys
}

pub(crate) fn spec_of(id: &str) -> Spec {
    simulator::make(id).unwrap().spec()
}
