//! The workers of an environment whose copies are made one by one.

use std::path::Path;
use std::sync::{Arc, Mutex};

use super::copy::{self, PythonEnv};
use super::launch::Launcher;
use super::lock;
use super::protocol::Worker;
use crate::factory::Concurrency;
use crate::family::Source;
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error, Spec};

/// A pool of workers. It starts them as they are needed, and keeps them for the next use.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Pool>);

struct Pool {
    launcher: Launcher,
    adapter: Adapter,
    why_not_watched: Option<String>,
    idle: Mutex<Vec<Worker>>,
}

impl Workers {
    pub(super) fn new(
        launcher: Launcher,
        adapter: Adapter,
        why_not_watched: Option<String>,
        first: Worker,
    ) -> Self {
        Self(Arc::new(Pool { launcher, adapter, why_not_watched, idle: Mutex::new(vec![first]) }))
    }

    pub(super) fn spec(&self) -> &Spec {
        &self.0.adapter.encoding.spec
    }

    pub(crate) fn python_copies(
        &self,
        count: usize,
        processes: usize,
        are_tracked: bool,
    ) -> Result<Vec<PythonEnv>, Error> {
        let share = if self.0.launcher.is_hosted() { count } else { count.div_ceil(processes) };
        let mut copies = Vec::new();
        while copies.len() < count {
            let idle = lock(&self.0.idle).pop();
            let worker = idle.map_or_else(|| self.0.launcher.start(false), Ok)?;
            copies.extend(copy::in_one_worker(self, worker, share.min(count - copies.len()), are_tracked)?);
        }
        Ok(copies)
    }

    pub(super) fn give_back(&self, worker: Worker) {
        lock(&self.0.idle).push(worker);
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

    fn why_not_watched(&self) -> Option<&str> {
        self.0.why_not_watched.as_deref()
    }

    fn make_watched(&self, stride: u64) -> Result<Box<dyn Env>, Error> {
        Ok(Box::new(
            copy::in_one_worker(self, self.0.launcher.start(true)?, 1, false)?.remove(0).watched(stride),
        ))
    }

    fn concurrency(&self) -> Concurrency {
        if self.0.launcher.is_hosted() { Concurrency::Serial } else { Concurrency::Threads }
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn interpreter(&self) -> Option<&Path> {
        self.0.launcher.users_interpreter()
    }

    fn is_users_own(&self) -> bool {
        self.0.launcher.is_users_own()
    }
}
