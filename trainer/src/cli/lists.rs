//! `trainer envs` and `trainer presets`.

use std::fmt;

use anyhow::Result;
use policy_toolchain::internal::print_result;
use serde::Serialize;
use simulator::internal::{benchmark_tasks, ids};

use crate::tasks::REGISTRY;

pub(super) fn print_envs(json: bool) -> Result<()> {
    let benchmark_tasks = benchmark_tasks().map(|(id, _)| id).collect();
    print_result(&EnvList { envs: ids().collect(), benchmark_tasks }, json)
}

/// Prints the named preset, or all presets' names if none is given.
pub(super) fn print_presets(name: Option<&str>, json: bool) -> Result<()> {
    let presets = &REGISTRY.schema.presets;
    let Some(name) = name else {
        return print_result(&PresetList { presets: presets.names().collect() }, json);
    };
    let mut preset = presets.named(name)?;
    // JSON has no infinity, so it becomes the text that `--set` reads.
    for (_, value) in preset.iter_mut().filter(|(_, value)| json && value.as_float() == Some(f64::INFINITY)) {
        *value = "inf".into();
    }
    print_result(&preset, json)
}

#[derive(Serialize)]
struct EnvList {
    /// The ids of the native environments.
    envs: Vec<&'static str>,
    benchmark_tasks: Vec<&'static str>,
}

impl fmt::Display for EnvList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for id in &self.envs {
            let spec = simulator::make(id).or(Err(fmt::Error))?.spec();
            let task = REGISTRY.tasks.iter().find(|task| task.owns(&spec));
            if let Some(description) = task.and_then(|task| task.description()) {
                writeln!(f, "{id:35} {description}")?;
                continue;
            }
            let alias = if spec.id == *id { String::new() } else { format!("  (the same as {})", spec.id) };
            let observations = spec.observations.len();
            let actions = spec.actions.len();
            writeln!(f, "{id:35} observations: {observations}  actions: {actions}{alias}")?;
        }
        for (id, successor) in benchmark_tasks() {
            let note = successor.map(|successor| format!(", and runs as {successor}")).unwrap_or_default();
            writeln!(f, "{id:35} installed on first use{note}")?;
        }
        for [pattern, meaning] in REGISTRY.tasks.iter().filter_map(|task| task.id_pattern()) {
            writeln!(f, "{pattern:36}{meaning}")?;
        }
        writeln!(f, "{:36}any Python environment; also gym:MODULE:ID and gym:FILE.py:ID", "gym:ID")?;
        writeln!(f, "{:36}a MuJoCo model, with --task FILE.py", "mjcf:MODEL.xml")
    }
}

#[derive(Serialize)]
struct PresetList {
    presets: Vec<&'static str>,
}

impl fmt::Display for PresetList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.presets.iter().try_for_each(|name| writeln!(f, "{name}"))
    }
}
