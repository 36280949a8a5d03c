//! Starts the workers of one environment.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::exchange::shared_memory;
use super::hosted::{Hosted, PythonHost};
use super::process::Process;
use super::protocol::{Link, Worker};
use crate::Error;

/// Where workers run.
pub(super) enum Place {
    Process {
        python: PathBuf,
        /// Whether we installed this interpreter, so that it need not be remembered.
        is_ours: bool,
        timeout: Duration,
    },
    Host(Arc<dyn PythonHost>),
}

pub(super) struct Launcher {
    pub id: String,
    pub place: Place,
    /// Each worker is told to make this environment.
    pub order: serde_json::Value,
}

impl Launcher {
    /// Starts a worker. One that `renders` makes its environment with the render mode `rgb_array`.
    pub(super) fn start(&self, renders: bool) -> Result<Worker, Error> {
        let mut order = self.order.clone();
        order["renders"] = renders.into();
        let memory =
            shared_memory().map_err(|error| Error::other(format!("cannot start {}: {error}", self.id)))?;
        let link: Box<dyn Link> = match &self.place {
            Place::Process { python, timeout, .. } => {
                order["memory"] = Process::MEMORY.into();
                Box::new(Process::start(&self.id, python, *timeout, &order, &memory)?)
            }
            Place::Host(host) => {
                order["memory"] = memory.as_raw_fd().into();
                Box::new(Hosted::start(&self.id, host.as_ref(), &order)?)
            }
        };
        Ok(Worker::new(link, memory))
    }

    pub(super) fn is_users_own(&self) -> bool {
        self.is_hosted() || super::module(&self.id).is_some()
    }

    pub(super) fn is_hosted(&self) -> bool {
        matches!(self.place, Place::Host(_))
    }

    pub(super) fn users_interpreter(&self) -> Option<&Path> {
        match &self.place {
            Place::Process { python, is_ours: false, .. } => Some(python),
            _ => None,
        }
    }
}
