//! What a caller chooses for a run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;

use crate::config::{Layers, Schema};

/// What to train with, and where to put the result. The fields are the command's flags.
///
/// ```
/// let mut options = trainer::TrainOptions::default();
/// options.out = Some("runs/robot".into());
/// options.settings = vec!["algo=sac".into(), "steps=1e5".into()];
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TrainOptions {
    /// The run's folder. By default it is a new one in `./runs`.
    pub out: Option<PathBuf>,
    /// The folder of a run to continue.
    pub resume: Option<PathBuf>,
    /// A built-in set of settings.
    pub preset: Option<String>,
    /// A TOML or YAML file of settings, which win over the preset's.
    pub config: Option<PathBuf>,
    /// Settings as `KEY=VALUE`, which win over the file's.
    pub settings: Vec<String>,
    /// Whether [`train`](crate::train) keeps its progress off standard error.
    pub quiet: bool,
    /// Once this is set, the run stores a checkpoint and fails as interrupted.
    pub interrupt: Arc<AtomicBool>,
}

impl TrainOptions {
    /// Returns the settings that these options choose. `flags` win over all the others.
    pub(super) fn layers(&self, schema: &'static Schema, flags: &toml::Table) -> Result<Layers> {
        let file = Layers::new(schema, self.preset.as_deref(), self.config.as_deref())?;
        let mut layers = file.clone();
        self.settings.iter().try_for_each(|setting| layers.add_setting(setting))?;
        flags.iter().try_for_each(|(key, value)| layers.add(key, value.clone()))?;
        layers.keep_lists_of(&file);
        Ok(layers)
    }
}
