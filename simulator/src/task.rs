//! An environment as a command names it, from which any number of copies can be made.

use serde::{Deserialize, Serialize};

use crate::adapter::Adapter;
use crate::batch::EnvFactory;
use crate::conditions::Conditions;
use crate::envs::ids;
use crate::python::{self, Interpreter, Workers};
use crate::suggest::suggestion;
use crate::{Env, Error, Spec};

/// What tells a task from others with its id. A policy file records it.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Setup {
    /// A Python environment's keyword arguments, as `KEY=VALUE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_arg: Vec<String>,
    /// The names of the wrappers that count as a part of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_wrapper: Vec<String>,
    /// What is added to it.
    #[serde(skip_serializing_if = "Conditions::are_ideal")]
    pub conditions: Conditions,
    /// Whether a policy is judged on actions that it draws, and not on its likeliest ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sample_actions: bool,
}

/// See the module.
pub struct Task<'a> {
    source: Source<'a>,
    setup: Setup,
    adapter: Adapter,
}

enum Source<'a> {
    Rust(Box<EnvFactory<'a>>),
    Python(Workers),
}

impl<'a> Task<'a> {
    /// The native environment or the benchmark task with this id, or the Python environment after `gym:`.
    pub fn open(id: &str, setup: Setup, interpreter: &Interpreter) -> Result<Self, Error> {
        if !python::runs(id) {
            if ids().all(|native| native != id) {
                let known = ids().chain(python::benchmark_tasks().map(|(id, _)| id));
                return Err(Error::Unknown { id: id.into(), hint: suggestion(id, known) });
            }
            let id = id.to_owned();
            return Self::of(move || crate::make(&id), setup);
        }
        let (workers, adapter) = Workers::start(id, &setup, interpreter)?;
        Self::new(Source::Python(workers), setup, adapter)
    }

    /// The environments that `make` returns.
    pub fn of(
        make: impl Fn() -> Result<Box<dyn Env>, Error> + Sync + 'a,
        setup: Setup,
    ) -> Result<Self, Error> {
        let spec = make()?.spec();
        if !setup.env_arg.is_empty() || !setup.allow_wrapper.is_empty() {
            return Err(Error::other(format!(
                "`env_arg` and `allow_wrapper` are for Python environments, and {} is not one: name it as gym:ID",
                spec.id
            )));
        }
        Self::new(Source::Rust(Box::new(make)), setup, Adapter::new(spec))
    }

    fn new(source: Source<'a>, setup: Setup, mut adapter: Adapter) -> Result<Self, Error> {
        let spec = &adapter.encoding.spec;
        setup.conditions.check(spec)?;
        if spec.is_masked && spec.actions.iter().any(|field| field.domain.choices().is_none()) {
            return Err(Error::other(format!("{} has a mask, so all its actions must be discrete", spec.id)));
        }
        adapter.encoding.spec.period *= setup.conditions.repeats() as u32;
        Ok(Self { source, setup, adapter })
    }

    /// In the machine's own units, beneath any wrappers that a policy takes over.
    pub fn spec(&self) -> &Spec {
        &self.adapter.encoding.spec
    }

    /// Those wrappers.
    pub fn adapter(&self) -> Adapter {
        self.adapter.clone()
    }

    /// What it was opened with.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Sets whether a policy is judged on actions that it draws, which changes no step.
    pub fn sampling(mut self, sample_actions: bool) -> Self {
        self.setup.sample_actions = sample_actions;
        self
    }

    /// Whether a step costs a message to another process.
    pub fn is_remote(&self) -> bool {
        matches!(self.source, Source::Python(_))
    }

    /// One copy.
    pub fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.copies(1, 1)?.remove(0))
    }

    /// Copies for one batch. Python ones are shared out among this many processes.
    pub fn copies(&self, count: usize, processes: usize) -> Result<Vec<Box<dyn Env>>, Error> {
        let copies = match &self.source {
            Source::Rust(make) => (0..count).map(|_| make()).collect(),
            Source::Python(workers) => workers.copies(count, processes),
        };
        Ok(copies?.into_iter().map(|env| self.setup.conditions.impose(env)).collect())
    }
}
