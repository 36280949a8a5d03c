//! Starts the workers of one environment.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::hosted::{Hosted, PythonHost};
use super::process::Process;
use super::protocol::Worker;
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
        match &self.place {
            Place::Process { python, timeout, .. } => {
                Process::start(&self.id, python, *timeout, &order).map(Worker::new)
            }
            Place::Host(host) => Hosted::start(&self.id, host.as_ref(), &order).map(Worker::new),
        }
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
