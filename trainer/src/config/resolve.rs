//! Lays the chosen settings over the defaults for an algorithm and an environment, and checks the result.

use anyhow::{Context, Result, bail, ensure};
use simulator::Spec;
use simulator::internal::benchmark_tasks;
use toml::{Table, Value};

use super::ranges::VARIATION_KEYS;
use super::{Config, Overrides, RunSettings, Schema, batched};
use crate::algorithms::{AlgorithmEntry, BUILT_IN, Learning, RunSize};
use crate::nn::architectures::MLP;
use crate::nn::{Architecture, EngineChoice, NetworkSettings, can_use_torch};
use crate::settings::{SettingError, Values, ensure_setting};

/// Returns the algorithm that a table names, and the groups that it has, parsed from that table.
pub(super) fn parse_for_algorithm(
    schema: &Schema,
    table: &Table,
) -> Result<(&'static AlgorithmEntry, Values)> {
    let name = table.get("algo").and_then(Value::as_str).unwrap_or(BUILT_IN[0].name);
    let algorithm = schema.algorithm(name).with_context(|| format!("no algorithm is named `{name}`"))?;
    Ok((algorithm, Values::parse(&schema.groups_of(algorithm), table)?))
}

/// What lies beneath the chosen settings.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Defaults {
    /// The environment's tuned values, or else the untuned defaults.
    Tuned,
    /// The defaults for an environment that has no tuned values, which the user has asked for.
    Untuned,
    /// A preset that the user has named takes their place.
    None,
}

pub(super) fn resolve(
    schema: &'static Schema,
    mut chosen: Table,
    defaults: Defaults,
    spec: &Spec,
) -> Result<Config> {
    let task = schema.task_of(spec);
    if let Some(name) = task.and_then(|task| task.default_algorithm()) {
        chosen.entry("algo").or_insert(name.into());
    }
    let (algorithm, untuned) = parse_for_algorithm(schema, &chosen)?;
    let is_open = schema.architecture(&untuned.get::<NetworkSettings>().network).is_none();
    if is_open && spec.image.is_some() && rules_out_convolutions(algorithm, &untuned, &chosen, spec) {
        chosen.insert("network".into(), MLP.name.into());
    }
    let has_convolutions = architecture_in(schema, &chosen, spec)?.has_convolutions();
    schema.check_suits(algorithm, spec)?;
    let name = algorithm.name;
    ensure!(
        (algorithm.can_convolve)(spec) || !has_convolutions,
        "{name} has no convolutions for continuous actions: choose another --algo, or read the pixels as plain numbers with --network mlp"
    );

    let mut table = schema.presets.base(name, has_convolutions)?;
    let tuned =
        schema.presets.tuned(name, &spec.id, task.map(|task| task.name())).filter(|_| !is_namesake(spec));
    // Values that were tuned for convolutions do not suit an image that is read as plain numbers.
    match tuned.filter(|_| defaults == Defaults::Tuned && (has_convolutions || spec.image.is_none())) {
        Some(tuned) => {
            table.extend(tuned.into_iter().filter(|(key, _)| !VARIATION_KEYS.contains(&key.as_str())))
        }
        None if has_convolutions || defaults == Defaults::None => {}
        None => table.extend(untuned_defaults(schema, algorithm, &chosen, spec)?),
    }
    if let Some(copies) = spec.batched_copies {
        let usual = parse_for_algorithm(schema, &table)?.1;
        table.extend(batched::defaults(algorithm, &usual, &chosen, copies)?);
    }
    table.extend(chosen.clone());
    table.insert("env".into(), spec.id.clone().into());
    let mut config = Config {
        schema,
        values: parse_for_algorithm(schema, &table)?.1,
        algorithm,
        architecture: architecture_in(schema, &table, spec)?,
        overrides: Overrides::default(),
    };

    check(&config, &chosen)?;
    for task in schema.tasks() {
        if task.owns(spec) { task.complete(&mut config, spec) } else { task.check_unused(&config, spec) }?;
    }
    Ok(config)
}

/// Whether this is a user's environment that only shares its id with one of ours, which is no twin of Gymnasium's.
fn is_namesake(spec: &Spec) -> bool {
    let id = spec.id.rsplit(':').next().unwrap_or_default();
    ["Quadrotor-v0", "Crazyflie-v0"].contains(&id)
        && simulator::make(id).is_ok_and(|own| own.spec().actions != spec.actions)
}

/// Returns the algorithm's own preset, fitted to the run's length and its copies.
fn untuned_defaults(
    schema: &Schema,
    algorithm: &AlgorithmEntry,
    chosen: &Table,
    spec: &Spec,
) -> Result<Table> {
    let mut table = schema.presets.named(algorithm.name)?;
    let usual = parse_for_algorithm(schema, &table)?.1;
    let count = |key: &str| chosen.get(key).and_then(Value::as_integer).map(i64::unsigned_abs);
    // A larger batched simulator has defaults of its own.
    let copies = spec.batched_copies.map(|copies| copies.min(usual.get::<Learning>().envs) as u64);
    let steps = count("steps").unwrap_or(usual.get::<RunSettings>().steps);
    let counts = (algorithm.counts_for_run)(RunSize {
        steps,
        envs: copies.or(count("envs")),
        rollout_steps: count("rollout_steps"),
    });
    table.extend(counts.into_iter().map(|(key, count)| (key.into(), Value::Integer(count as i64))));
    Ok(table)
}

/// Returns what a table's `network` comes to for this environment.
fn architecture_in(schema: &Schema, table: &Table, spec: &Spec) -> Result<&'static Architecture> {
    let named = table.get("network").and_then(Value::as_str).and_then(|name| schema.architecture(name));
    let of_task = || schema.task_of(spec)?.default_architecture(spec);
    let architecture = named.or_else(of_task).unwrap_or(Architecture::default_for(spec));
    architecture.check_suits(spec).map(|()| architecture)
}

/// Whether `--network auto` must read an image as plain numbers. A benchmark task is never read so unasked.
fn rules_out_convolutions(algorithm: &AlgorithmEntry, values: &Values, chosen: &Table, spec: &Spec) -> bool {
    let is_chosen = |key, plain: Value| chosen.get(key).is_some_and(|value| *value != plain);
    benchmark_tasks().all(|(id, _)| id != spec.id)
        && (!can_use_torch()
            || values.get::<RunSettings>().engine == EngineChoice::Native
            || !(algorithm.can_convolve)(spec)
            || is_chosen("normalize_observations", false.into())
            || is_chosen("action_history", 0.into()))
}

fn check(config: &Config, chosen: &Table) -> Result<()> {
    let schema = config.schema;
    let algorithm = config.algorithm;
    let network = config.network();
    if let Some(key) = chosen.keys().find(|key| schema.is_foreign(key, algorithm)) {
        let problem = format!(
            "means nothing to {}: leave it out, or choose another --algo or --preset",
            algorithm.name
        );
        bail!(SettingError::new(key, problem));
    }
    let has_convolutions = config.architecture.has_convolutions();
    ensure_setting!(
        !(has_convolutions && config.learning().normalize_observations),
        "normalize_observations",
        "must be false for a picture, which is divided by its brightest value"
    );
    ensure_setting!(
        has_convolutions || network.contrast.is_none(),
        "contrast",
        "needs a `network` that has convolutions"
    );
    ensure_setting!(
        network.is_recurrent() || !chosen.contains_key("memory_size") || chosen.contains_key("memory"),
        "memory_size",
        "needs `memory`, which is gru or lstm"
    );
    config.validate()?;
    ensure_setting!(
        algorithm.supports_memory || !network.is_recurrent(),
        "memory",
        "is for {}: the other algorithms can have an `observation_history`",
        schema.recurrent_algorithms()
    );
    (algorithm.validate)(&config.for_algorithm())
}

#[cfg(test)]
mod tests {
    use simulator::Field;

    use super::*;
    use crate::config::testing::{layers, spec_of};

    #[test]
    fn a_users_quadrotor_does_not_get_the_tuned_values_of_ours() {
        let is_normalized = |spec: &Spec| {
            layers(Schema::core(), None, "").resolve(spec).unwrap().learning().normalize_observations
        };
        assert!(!is_normalized(&spec_of("Quadrotor-v0")));
        for id in ["Quadrotor-v0", "gym:Quadrotor-v0", "python:Crazyflie-v0"] {
            let fields = vec![Field::continuous("action_0", "", -1.0, 1.0); 4];
            assert!(is_normalized(&Spec::new(id, Default::default(), fields.clone(), fields)), "{id}");
        }
    }
}
