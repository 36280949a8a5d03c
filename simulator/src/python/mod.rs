//! Python environments, which workers make and step. The workers' side is the package in `python/`.

mod batched;
mod catalogue;
mod copy;
mod description;
mod exchange;
mod hosted;
mod launch;
mod observation;
mod pool;
mod process;
mod protocol;
mod venv;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use serde_json::json;

use crate::Error;
use crate::family::{Family, Request, Source};
use crate::notice::{Notice, Notify};
use batched::Simulator;
pub use catalogue::benchmark_tasks;
use catalogue::{GYMNASIUM, MUJOCO, Recipe, Suite};
pub use copy::Attributes;
use description::Description;
pub use hosted::{PythonAnswers, PythonHost};
use launch::{Launcher, Place};
pub(crate) use pool::Workers;
pub use venv::{cache, virtual_environment};

const PREFIX: &str = "gym:";
/// An environment that a [`PythonHost`] has gets this before its name. Such an id cannot be opened.
const HOSTED_PREFIX: &str = "python:";

/// This comes before the path of a MuJoCo model.
const MJCF_PREFIX: &str = "mjcf:";

static OWN_INTERPRETER: OnceLock<PathBuf> = OnceLock::new();

/// Names the Python interpreter that this process runs in, or was installed with. It must have Gymnasium.
///
/// It then runs each `gym:` environment for which no other is named or remembered. Only the first call counts.
pub fn set_own_interpreter(python: impl Into<PathBuf>) {
    OWN_INTERPRETER.get_or_init(|| python.into());
}

/// Returns the id that a policy file records for a host's environment.
pub fn hosted_id(host: &dyn PythonHost) -> String {
    format!("{HOSTED_PREFIX}{}", host.name())
}

/// Returns whether this is the id of a host's environment.
pub fn is_hosted(id: &str) -> bool {
    id.starts_with(HOSTED_PREFIX)
}

/// Returns whether this is a benchmark task, or any other Python environment.
pub fn runs(id: &str) -> bool {
    id.starts_with(PREFIX) || is_mjcf(id) || catalogue::find(id).is_some()
}

/// Returns whether this id names a MuJoCo model's file.
pub fn is_mjcf(id: &str) -> bool {
    id.starts_with(MJCF_PREFIX)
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
    /// A batched simulator that can be made in any size is asked for this many copies.
    pub copies: Option<usize>,
}

/// The family of the benchmark tasks, and of every id that starts with `gym:` or `mjcf:`.
pub(crate) struct PythonFamily<'a> {
    pub allow_wrapper: &'a [String],
    pub ignores_action_start: bool,
    /// A MuJoCo model's task is in this file.
    pub task: Option<&'a str>,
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
        let Request { id, env_arg, notify, .. } = *request;
        if let Some(model) = id.strip_prefix(MJCF_PREFIX) {
            return self.open_model(model, request);
        }
        self.check_has_no_task(id)?;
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
        let own = OWN_INTERPRETER.get().filter(|_| id.starts_with(PREFIX));
        let place = self.place(own, suite, notify)?;
        let mut order = self.order(&[&arguments[..], env_arg].concat());
        order["name"] = json!(name);
        order["source"] = json!(suite.source);

        start(Launcher { id: id.into(), place, order }, *frames)
    }

    fn takes_arguments(&self) -> bool {
        true
    }

    fn check_unused(&self, id: &str) -> Result<(), Error> {
        self.check_has_no_task(id)?;
        if self.allow_wrapper.is_empty() {
            return Ok(());
        }
        Err(Error::option(format!(
            "`allow_wrapper` is for Python environments, and {id} is not one: name it as gym:ID"
        )))
    }

    fn hint(&self, unknown_id: &str) -> Option<String> {
        if unknown_id.ends_with(".xml") {
            return Some(format!("write a MuJoCo model as {MJCF_PREFIX}{unknown_id}"));
        }
        is_hosted(unknown_id).then(|| {
            "it was an object in a Python program, so pass it again as `env` there, or put it in a file and pass \
             --env gym:FILE.py:CLASS".into()
        })
    }
}

impl PythonFamily<'_> {
    pub(crate) fn open_hosted(
        &self,
        host: Arc<dyn PythonHost>,
        request: &Request,
    ) -> Result<Box<dyn Source>, Error> {
        self.check_has_no_task(request.id)?;
        start(
            Launcher { id: request.id.into(), place: Place::Host(host), order: self.order(request.env_arg) },
            1,
        )
    }

    fn open_model(&self, model: &str, request: &Request) -> Result<Box<dyn Source>, Error> {
        let Request { id, env_arg, notify, .. } = *request;
        let task = self.task.ok_or_else(|| {
            Error::option(format!("{id} needs --task FILE.py, which gives its start, its reward and its end"))
        })?;
        if let Some(missing) = [model, task].into_iter().find(|path| !Path::new(path).is_file()) {
            return Err(Error::option(format!(
                "there is no file `{}`, counting from the current folder",
                missing.escape_debug()
            )));
        }
        let mut order = self.order(env_arg);
        order["mjcf"] = json!({ "model": model, "task": task, "modules": protocol::MJCF_MODULES });
        start(Launcher { id: id.into(), place: self.place(None, &MUJOCO, notify)?, order }, 1)
    }

    fn check_has_no_task(&self, id: &str) -> Result<(), Error> {
        match self.task {
            Some(_) => Err(Error::option(format!(
                "`task` is for a MuJoCo model, and {id} is not one: name it as mjcf:MODEL.xml"
            ))),
            None => Ok(()),
        }
    }

    /// Chooses the interpreter that the user has named, or else our `own`, or else one with the suite's packages.
    fn place(&self, own: Option<&PathBuf>, suite: &Suite, notify: Notify) -> Result<Place, Error> {
        let given = self.interpreter.python.as_ref().or(own);
        let python = match given {
            Some(python) => python.clone(),
            None => virtual_environment(suite.folder, suite.packages, None, notify)?.join("bin/python"),
        };
        Ok(Place::Process { python, is_ours: given.is_none(), timeout: self.interpreter.timeout })
    }

    fn order(&self, arguments: &[String]) -> serde_json::Value {
        json!({
            "arguments": arguments,
            "allowed_wrappers": self.allow_wrapper,
            "ignores_action_start": self.ignores_action_start,
            "copies": self.interpreter.copies,
        })
    }
}

/// Starts the first worker, which describes the environment and its wrappers. The policy stacks this many `frames`.
fn start(launcher: Launcher, frames: usize) -> Result<Box<dyn Source>, Error> {
    let mut first = launcher.start(false)?;
    let mut description = first.describe::<Description>(&launcher.id)?;
    let why_not_watched = description.why_not_watched.take();
    let mut adapter = description.into_adapter(&launcher.id);
    adapter.encoding.observations *= frames;
    Ok(match adapter.encoding.spec.batched_copies {
        Some(_) => Box::new(Simulator::new(launcher, adapter, first)),
        None => Box::new(Workers::new(launcher, adapter, why_not_watched, first)),
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
