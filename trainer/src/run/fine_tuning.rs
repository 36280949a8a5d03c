//! Finds the checkpoint that `--init-from` names.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::folder::{BEST, checkpoints_in};
use crate::checkpoint::Checkpoint;

/// Reads a checkpoint. A run's folder stands for the checkpoint that it exports.
pub(super) fn read(path: &Path) -> Result<Checkpoint> {
    let is_export = path
        .extension()
        .is_some_and(|extension| ["policy", "onnx", "zip"].iter().any(|known| extension == *known));
    ensure!(
        !is_export,
        "that file lacks the trainer's state: name a run's folder, or one of its checkpoints"
    );
    if !path.is_dir() {
        return Checkpoint::read(path);
    }
    let latest = checkpoints_in(path)?.pop().context("the folder holds no checkpoint")?;
    let last = Checkpoint::read(&latest)?;
    let best = latest.with_file_name(BEST);
    let config: toml::Table = last.get::<String>("config")?.parse()?;
    if config.get("export") == Some(&"best".into()) && best.exists() {
        Checkpoint::read(&best)
    } else {
        Ok(last)
    }
}

pub(super) fn failure(path: &Path) -> String {
    format!("cannot fine-tune from {}", path.display())
}
