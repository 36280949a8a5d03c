//! The policy that a run distils.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::decimals;
use simulator::internal::Task;

use super::Outcome;
use crate::algorithms::AlgorithmChoice;
use crate::config::{Config, Layers};

/// The run's own copy, with which it goes on whatever becomes of the original.
pub(super) const COPY: &str = "teacher.policy";
/// The width of the memory that a student is given.
const MEMORY: i64 = 16;
/// The share of its teacher's return that a student may lack without a warning.
const TOLERATED_GAP: f64 = 0.1;

/// Of a run that has one. `run` is its folder, once it has started.
pub(super) fn read(config: &Config, run: Option<&Path>) -> Result<Option<Arc<PolicyFile>>> {
    if config.algo != AlgorithmChoice::Distill {
        return Ok(None);
    }
    let named = config.distill.teacher.as_ref().context("there is no teacher: use `trainer distill FILE`")?;
    let copy = run.map(|run| run.join(COPY)).filter(|copy| copy.exists());
    let file = PolicyFile::read(copy.as_ref().unwrap_or(named))?;
    ensure!(
        file.setup()?.tasks.babyai.role.is_none(),
        "{} is one of a pair, and has no environment of its own: train the pair with a smaller --hidden",
        named.display()
    );
    Ok(Some(Arc::new(file)))
}

/// The environment as the teacher learned it, where no setting says otherwise.
pub(super) fn open(teacher: &PolicyFile, config: &Config) -> Result<Task<'static>> {
    let id = config.env.as_deref().filter(|id| *id != teacher.spec().id);
    config.setup.options().open_for(teacher, id.map(Into::into), &policy_toolchain::PrintMessages)
}

/// Gives the student a memory, if the teacher remembers and nobody has said how the student is to.
pub(super) fn match_memory(teacher: &PolicyFile, task: &Task, chosen: &mut Layers) -> Result<()> {
    let is_settled = ["memory", "observation_history", "action_history"].iter().any(|key| chosen.has(key));
    if !teacher.model().remembers() || is_settled || task.adapter().encoding.observations > 1 {
        return Ok(());
    }
    if !chosen.has("memory_size") {
        chosen.add("memory_size", MEMORY.into())?;
    }
    chosen.add("memory", "gru".into())
}

/// A warning, if one is due. The gate gives none, as it compares a student only with its own floats.
pub(super) fn shortfall(outcome: &Outcome, config: &Config) -> Option<String> {
    let (teacher, steps_flag) = match config.algo {
        AlgorithmChoice::Grader => (*outcome.trial_returns.first()?, "--distill-steps"),
        _ => (outcome.teacher_mean_return?, "--steps"),
    };
    let (student, digits) = (outcome.mean_return, decimals(teacher));
    (teacher - student > TOLERATED_GAP * teacher.abs()).then(|| {
        format!(
            "warning: the student returns {student:.digits$} where its teacher returns {teacher:.digits$}: try a larger {steps_flag} or --hidden"
        )
    })
}
