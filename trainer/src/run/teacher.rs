//! The policy that a run distils.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use policy_toolchain::Observer;
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::decimals;
use simulator::internal::{Batch, Concurrency, EnvFactory, MakeEnv, Task, fields_named, select};
use simulator::{Env, Error, Field, Spec};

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

/// The policy that a student imitates.
pub(crate) struct Teacher {
    pub file: Arc<PolicyFile>,
    /// If it reads fields that the student lacks, these count through the student's and then the privileged ones.
    pub columns: Option<Vec<usize>>,
}

impl Teacher {
    /// Takes the teacher's environment, and returns the student's. That lacks every privileged field, and these too.
    pub(super) fn for_student<'a>(
        file: Arc<PolicyFile>,
        task: Task<'a>,
        hidden: &[String],
    ) -> Result<(Self, Task<'a>)> {
        let seen = task.spec().observations.clone();
        let task = task.hiding(hidden)?;
        let Spec { observations, privileged, .. } = task.spec();
        let column =
            |field: &Field| observations.iter().chain(privileged).position(|own| own.name == field.name);
        let columns = (seen != *observations).then(|| seen.iter().filter_map(column).collect());
        Ok((Self { file, columns }, task))
    }

    /// Returns what makes the same environments as `envs`, with the fields that the teacher reads.
    pub(super) fn own_envs<'a>(&'a self, envs: &'a EnvFactory<'a>) -> impl MakeEnv + 'a {
        TeachersEnvs { envs, columns: self.columns.as_deref() }
    }
}

struct TeachersEnvs<'a> {
    envs: &'a EnvFactory<'a>,
    columns: Option<&'a [usize]>,
}

impl TeachersEnvs<'_> {
    fn wrap(&self, env: Box<dyn Env>) -> Box<dyn Env> {
        match self.columns {
            Some(columns) => select(env, columns, &[]),
            None => env,
        }
    }
}

impl MakeEnv for TeachersEnvs<'_> {
    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.wrap(self.envs.make()?))
    }

    fn concurrency(&self) -> Concurrency {
        self.envs.concurrency()
    }

    fn make_batch(&self) -> Result<Batch, Error> {
        Ok(self.envs.make_batch()?.wrapped(|env| self.wrap(env)))
    }
}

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

/// Gives the student those of the teacher's angles that it observes, unless the user has named its own.
pub(super) fn match_angles(teacher: &Teacher, task: &Task, chosen: &mut Layers) -> Result<()> {
    let mut angles = teacher.file.setup()?.angle;
    angles.retain(|name| !fields_named(&task.spec().observations, name).is_empty());
    if angles.is_empty() || chosen.has("angle") { Ok(()) } else { chosen.add("angle", angles.into()) }
}

/// Makes the student recurrent if the teacher is or sees more, unless the user has chosen a recurrent layer or a history.
pub(super) fn match_recurrence(teacher: &Teacher, task: &Task, chosen: &mut Layers) -> Result<()> {
    let is_settled = ["memory", "observation_history", "action_history"].iter().any(|key| chosen.has(key));
    if !(teacher.file.model().remembers() || teacher.columns.is_some())
        || is_settled
        || task.adapter().encoding.observations > 1
    {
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
