//! Finds the checkpoint that `--init-from` names.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::folder::{BEST, checkpoints_in};
use crate::checkpoint::Checkpoint;
use crate::config::Config;

/// A run's folder stands for the checkpoint that it exports.
pub(super) fn read(path: &Path) -> Result<Checkpoint> {
    let is_export = path
        .extension()
        .is_some_and(|extension| ["policy", "onnx", "zip"].iter().any(|known| extension == *known));
    ensure!(
        !is_export,
        "that file lacks the trainer's state: name a run's folder, or one of its checkpoints"
    );
    let read = |path: &Path| Checkpoint::from_bytes(&std::fs::read(path)?);
    if !path.is_dir() {
        return read(path);
    }
    let latest = checkpoints_in(path)?.pop().context("the folder holds no checkpoint")?;
    let (last, best) = (read(&latest)?, latest.with_file_name(BEST));
    let config: toml::Table = last.get::<String>("config")?.parse()?;
    if config.get("export") == Some(&"best".into()) && best.exists() { read(&best) } else { Ok(last) }
}

pub(super) fn failure(config: &Config) -> String {
    format!("cannot fine-tune from {}", config.init_from.clone().unwrap_or_default().display())
}
