//! The policy that a run distils.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use policy_toolchain::Observer;
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::decimals;
use simulator::internal::Task;

use super::Registry;
use crate::algorithms::distill::DistillSettings;
use crate::config::Layers;
use crate::settings::Values;

/// The run's own copy, with which it goes on whatever becomes of the original.
pub(super) const COPY: &str = "teacher.policy";
/// The size of the hidden state that a student is given.
const DEFAULT_HIDDEN_STATE_SIZE: i64 = 16;
/// The share of its teacher's return that a student may lack without a warning.
const TOLERATED_GAP: f64 = 0.1;

/// Returns the file or the folder that the user named as the teacher.
pub(super) fn path_in(settings: &Values) -> Option<&Path> {
    settings.find::<DistillSettings>()?.teacher.as_deref()
}

/// Loads the teacher policy, if this run distils one. `run` is the run's folder, once it has started.
pub(super) fn read(
    registry: &Registry,
    settings: &Values,
    run: Option<&Path>,
) -> Result<Option<Arc<PolicyFile>>> {
    let Some(DistillSettings { teacher }) = settings.find() else { return Ok(None) };
    let named = teacher.as_ref().context("there is no teacher: use `trainer distill FILE`")?;
    let copy = run.map(|run| run.join(COPY)).filter(|copy| copy.exists());
    let file = PolicyFile::read(copy.as_ref().unwrap_or(named))?;
    let setup = file.setup()?;
    registry.tasks.iter().try_for_each(|task| task.check_teacher(&setup, named))?;
    Ok(Some(Arc::new(file)))
}

/// Makes the student recurrent if the teacher is, unless the user has chosen a recurrent layer or a history.
pub(super) fn match_recurrence(teacher: &PolicyFile, task: &Task, chosen: &mut Layers) -> Result<()> {
    let is_settled = ["memory", "observation_history", "action_history"].iter().any(|key| chosen.has(key));
    if !teacher.model().remembers() || is_settled || task.adapter().encoding.observations > 1 {
        return Ok(());
    }
    if !chosen.has("memory_size") {
        chosen.add("memory_size", DEFAULT_HIDDEN_STATE_SIZE.into())?;
    }
    chosen.add("memory", "gru".into())
}

/// Warns if a student falls well short of its teacher. The gate cannot, as it compares a student only with its own floats.
pub(crate) fn warn_of_shortfall(student: f64, teacher: f64, steps_flag: &str, observer: &dyn Observer) {
    if teacher - student > TOLERATED_GAP * teacher.abs() {
        let digits = decimals(teacher);
        observer.warn(format!(
            "the student returns {student:.digits$} where its teacher returns {teacher:.digits$}: try a larger {steps_flag} or --hidden"
        ));
    }
}
