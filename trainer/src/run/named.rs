//! Tells the settings that the user gave from those that a run, a checkpoint or a job has stored.

use std::path::Path;

use anyhow::Result;
use policy_toolchain::internal::{EnvFlags, MODEL, TrustedCode, read_text};

use super::TrainOptions;
use super::folder::{CHECKPOINTS, holds_run};
use crate::config::{RunSettings, Schema};

/// Returns the Python code that a command line names, itself or in a config file that the user wrote.
pub(crate) fn named_by(
    schema: &'static Schema,
    options: &TrainOptions,
    flags: &toml::Table,
) -> Result<TrustedCode> {
    let own = match options.config.as_deref().is_some_and(is_stored) {
        true => TrainOptions { config: None, preset: None, ..options.clone() },
        false => options.clone(),
    };
    let settings = own.layers(schema, flags)?.untuned()?;
    Ok(settings.get::<EnvFlags>().options().named_code(settings.get::<RunSettings>().env.as_deref()))
}

/// Whether the trainer wrote this config file, or it lies in the folder of a run, an agent or a job.
fn is_stored(config: &Path) -> bool {
    let is_version = |line: &str| line.trim_start().to_lowercase().starts_with("version");
    let folder = config.with_file_name(".");
    let has = |name| folder.join(name).exists();
    read_text(config).is_ok_and(|text| text.lines().any(is_version))
        || (holds_run(&folder) && (has(CHECKPOINTS) || has(MODEL)))
        || has("job.json")
}
