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

use crate::family::{Family, Request, Source};
use crate::notice::Notice;
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error, Spec};
pub use catalogue::benchmark_tasks;
use catalogue::{GYMNASIUM, Recipe};
pub use copy::Attributes;
use copy::PythonEnv;
use description::Description;
use process::Process;
pub use venv::{cache, virtual_environment};

const PREFIX: &str = "gym:";

/// Returns whether this is a benchmark task, or any other Python environment.
pub fn runs(id: &str) -> bool {
    id.starts_with(PREFIX) || catalogue::find(id).is_some()
}

/// Returns the module or file that an id imports, if it names one, and the environment's name there.
pub fn module(id: &str) -> Option<(&str, &str)> {
    id.strip_prefix(PREFIX)?.rsplit_once(':').filter(|(module, _)| !module.is_empty())
}

/// What runs Python environments.
#[derive(Clone, Debug, Default)]
pub struct Interpreter {
    /// This is the interpreter's path. Without it, a virtual environment is made and kept.
    pub python: Option<PathBuf>,
    /// A worker may take this long to answer.
    pub timeout: Duration,
}

/// The family of the benchmark tasks, and of every id that starts with `gym:`.
pub(crate) struct PythonFamily<'a> {
    pub allow_wrapper: &'a [String],
    pub ignores_action_start: bool,
    pub interpreter: &'a Interpreter,
}

impl Family for PythonFamily<'_> {
    fn ids(&self) -> Vec<&'static str> {
        benchmark_tasks().map(|(id, _)| id).collect()
    }

    fn owns(&self, id: &str) -> bool {
        runs(id)
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Source>, Error> {
        Ok(Box::new(Workers::start(request, self)?))
    }

    fn takes_arguments(&self) -> bool {
        true
    }

    fn check_unused(&self, id: &str) -> Result<(), Error> {
        if self.allow_wrapper.is_empty() {
            return Ok(());
        }
        Err(Error::option(format!(
            "`allow_wrapper` is for Python environments, and {id} is not one: name it as gym:ID"
        )))
    }
}

/// A pool of worker processes. It starts them as they are needed, and keeps them for the next use.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Pool>);

struct Pool {
    python: PathBuf,
    timeout: Duration,
    /// Each worker is told to make this environment.
    order: serde_json::Value,
    spec: Spec,
    adapter: Adapter,
    is_users_own: bool,
    idle: Mutex<Vec<Process>>,
}

impl Workers {
    /// Starts the first worker, which describes the environment and its wrappers.
    fn start(request: &Request, options: &PythonFamily) -> Result<Self, Error> {
        let Request { id, env_arg, notify, .. } = *request;
        let interpreter = options.interpreter;
        let name = id.strip_prefix(PREFIX).unwrap_or(id);
        if name.is_empty() || name.ends_with(':') || name.ends_with(".py") {
            return Err(Error::option(format!(
                "`{id}` lacks an id: write gym:ID, gym:MODULE:ID or gym:FILE.py:ID"
            )));
        }
        let users = Recipe::new(id, &GYMNASIUM, name, &[]);
        let Recipe { suite, name, arguments, frames, successor, .. } = catalogue::find(id).unwrap_or(&users);
        if let Some(successor) = successor {
            notify(Notice::Note(format!(
                "{id} can no longer be installed, so its successor {successor} runs in its place"
            )));
        }
        let python = match &interpreter.python {
            Some(python) => python.clone(),
            None => virtual_environment(suite.folder, suite.packages, None, notify)?.join("bin/python"),
        };
        let order = json!({
            "name": name,
            "source": suite.source,
            "arguments": ([&arguments[..], env_arg].concat()),
            "allowed_wrappers": options.allow_wrapper,
            "ignores_action_start": options.ignores_action_start,
        });
        let mut first = Process::start(id, &python, interpreter.timeout, &order)?;
        let mut adapter = first.describe::<Description>()?.into_adapter(id);
        adapter.encoding.observations *= frames;
        let pool = Pool {
            python,
            timeout: interpreter.timeout,
            order,
            spec: adapter.encoding.spec.clone(),
            adapter,
            is_users_own: module(id).is_some(),
            idle: Mutex::new(vec![first]),
        };
        Ok(Self(Arc::new(pool)))
    }

    pub(crate) fn python_copies(
        &self,
        count: usize,
        processes: usize,
        are_tracked: bool,
    ) -> Result<Vec<PythonEnv>, Error> {
        let share = count.div_ceil(processes);
        let mut copies = Vec::new();
        while copies.len() < count {
            copies.extend(copy::in_one_worker(self, share.min(count - copies.len()), are_tracked)?);
        }
        Ok(copies)
    }

    fn take(&self) -> Result<Process, Error> {
        let Pool { python, timeout, order, spec, .. } = &*self.0;
        let idle = lock(&self.0.idle).pop();
        idle.map_or_else(|| Process::start(&spec.id, python, *timeout, order), Ok)
    }

    fn give_back(&self, process: Process) {
        lock(&self.0.idle).push(process);
    }
}

impl Source for Workers {
    fn adapter(&self) -> Result<Adapter, Error> {
        Ok(self.0.adapter.clone())
    }

    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.copies(1, 1)?.remove(0))
    }

    fn copies(&self, count: usize, processes: usize) -> Result<Vec<Box<dyn Env>>, Error> {
        Ok(self.python_copies(count, processes, false)?.into_iter().map(|env| Box::new(env) as _).collect())
    }

    fn is_users_own(&self) -> bool {
        self.0.is_users_own
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
