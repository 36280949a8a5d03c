//! Gymnasium environments, in worker processes. The workers' side is the package in `python/`.

mod catalogue;
mod copy;
mod description;
mod process;
mod venv;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;

use crate::adapter::Adapter;
use crate::task::Setup;
use crate::{Error, Spec};
pub use catalogue::benchmark_tasks;
use catalogue::{GYMNASIUM, Recipe};
pub use copy::Attributes;
use copy::PythonEnv;
use description::Description;
use process::Process;
pub use venv::{cache, virtual_environment};

const PREFIX: &str = "gym:";

/// Whether this is a benchmark task, or any other Python environment.
pub fn runs(id: &str) -> bool {
    id.starts_with(PREFIX) || catalogue::find(id).is_some()
}

/// The module or file that an id imports, if it names one, and the environment's name there.
pub fn module(id: &str) -> Option<(&str, &str)> {
    id.strip_prefix(PREFIX)?.rsplit_once(':').filter(|(module, _)| !module.is_empty())
}

/// What runs Python environments.
#[derive(Clone, Debug, Default)]
pub struct Interpreter {
    /// Without it, a virtual environment is made and kept.
    pub python: Option<PathBuf>,
    /// How long a worker may take to answer.
    pub timeout: Duration,
}

/// Starts workers as they are needed, and keeps them for the next use.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Pool>);

struct Pool {
    python: PathBuf,
    timeout: Duration,
    /// What each worker is to make.
    order: serde_json::Value,
    spec: Spec,
    idle: Mutex<Vec<Process>>,
}

impl Workers {
    /// The first worker describes the environment and its wrappers.
    pub(crate) fn start(
        id: &str,
        setup: &Setup,
        interpreter: &Interpreter,
    ) -> Result<(Self, Adapter), Error> {
        let name = id.strip_prefix(PREFIX).unwrap_or(id);
        if name.is_empty() || name.ends_with(':') || name.ends_with(".py") {
            return Err(Error::other(format!(
                "`{id}` lacks an id: write gym:ID, gym:MODULE:ID or gym:FILE.py:ID"
            )));
        }
        let users = Recipe::new(id, &GYMNASIUM, name, &[]);
        let Recipe { family, name, arguments, frames, successor, .. } = catalogue::find(id).unwrap_or(&users);
        if let Some(successor) = successor {
            eprintln!(
                "note: {id} can no longer be installed, so its successor {successor} runs in its place"
            );
        }
        let python = match &interpreter.python {
            Some(python) => python.clone(),
            None => virtual_environment(family.folder, family.packages, None)?.join("bin/python"),
        };
        let order = json!({
            "name": name,
            "source": family.source,
            "arguments": ([&arguments[..], &setup.env_arg].concat()),
            "allowed_wrappers": setup.allow_wrapper,
            "ignores_action_start": setup.ignores_action_start,
        });
        let mut first = Process::start(id, &python, interpreter.timeout, &order)?;
        let mut adapter = first.describe::<Description>()?.into_adapter(id);
        adapter.encoding.observations *= frames;
        let (spec, idle) = (adapter.encoding.spec.clone(), Mutex::new(vec![first]));
        Ok((Self(Arc::new(Pool { python, timeout: interpreter.timeout, order, spec, idle })), adapter))
    }

    pub(crate) fn copies(
        &self,
        count: usize,
        processes: usize,
        are_tracked: bool,
    ) -> Result<Vec<PythonEnv>, Error> {
        let (share, mut copies) = (count.div_ceil(processes), Vec::new());
        while copies.len() < count {
            copies.extend(copy::in_one_worker(self, share.min(count - copies.len()), are_tracked)?);
        }
        Ok(copies)
    }

    fn take(&self) -> Result<Process, Error> {
        let (Pool { python, timeout, order, spec, .. }, idle) = (&*self.0, lock(&self.0.idle).pop());
        idle.map_or_else(|| Process::start(&spec.id, python, *timeout, order), Ok)
    }

    fn give_back(&self, process: Process) {
        lock(&self.0.idle).push(process);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
