//! The hooks by which a task extends a sweep.

use std::path::Path;

use anyhow::Result;

use super::{Cell, Point, Project};
use crate::run::Outcome;

/// A task's additions to a sweep. Each method is called in every sweep, and must ignore other tasks' jobs.
pub(crate) trait SweepExtension: Sync {
    /// Does any further work in a job's folder once it has trained. Returns text for the job's log.
    fn after_job(&self, _outcome: &Outcome, _folder: &Path) -> Result<Option<String>> {
        Ok(None)
    }

    /// Writes further files of the report into the project's folder.
    fn report(&self, _project: &Project, _cells: &[Cell]) -> Result<()> {
        Ok(())
    }
}

/// A fixed list of environments with their settings, which one flag selects.
pub(crate) struct Study {
    pub flag: &'static str,
    /// The default for `-a`.
    pub algorithm: &'static str,
    /// The default for `-s`.
    pub seeds: &'static str,
    /// The study sets these keys itself, so `--set` may not.
    pub keys: &'static [&'static str],
    pub tasks: Vec<(String, Point)>,
}
