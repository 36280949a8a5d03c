//! A policy, without the state of an episode.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use policy_toolchain::{
    Error, ErrorKind, FloatPolicy, PolicyFile, Report, export_c_header, export_c_source, inspect,
};
use pyo3::prelude::*;

use crate::errors::{exception, guarded};

#[pyclass(frozen, module = "policy_toolkit._native")]
pub(crate) struct Model {
    pub file: PolicyFile,
    /// The float policy is known only for a file that has just been made.
    pub float: Option<FloatPolicy>,
    /// An import's report waits here until the policy is saved. A run has written its own.
    pub report: Option<Mutex<Report>>,
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn read(path: PathBuf) -> PyResult<Self> {
        converted(|| Ok(Self { file: PolicyFile::read(path)?, float: None, report: None }))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        converted(|| Ok(Self { file: PolicyFile::from_bytes(bytes)?, float: None, report: None }))
    }

    fn to_bytes(&self) -> &[u8] {
        self.file.bytes()
    }

    fn has_float(&self) -> bool {
        self.float.is_some()
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        converted(|| self.file.write(path))
    }

    fn save_report_beside(&self, policy: PathBuf) -> PyResult<()> {
        converted(|| match self.report() {
            Some(report) => report.write_beside(policy).map(drop),
            None => Report::remove_stale_beside(policy, &self.file),
        })
    }

    fn report_html(&self) -> PyResult<Option<String>> {
        converted(|| self.report().map(|report| report.to_html()).transpose())
    }

    /// Returns what `policy inspect --json` prints.
    fn inspect(&self) -> PyResult<String> {
        converted(|| to_json(serde_json::to_value(inspect(&self.file)?)))
    }

    /// Returns the name that the library's identifiers start with.
    fn export_source(&self, path: PathBuf, name: &str) -> PyResult<String> {
        converted(|| {
            let library = export_c_source(&self.file, name)?;
            library.write(path).map(|()| library.name().into())
        })
    }

    fn header(&self, name: &str) -> PyResult<String> {
        converted(|| export_c_header(&self.file, name))
    }
}

impl Model {
    pub(crate) fn report(&self) -> Option<MutexGuard<'_, Report>> {
        self.report.as_ref().map(|report| report.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) fn to_json(value: serde_json::Result<serde_json::Value>) -> Result<String, Error> {
    value.map(|value| value.to_string()).map_err(|error| Error::new(ErrorKind::InvalidInput, error))
}

fn converted<T>(work: impl FnOnce() -> Result<T, Error>) -> PyResult<T> {
    guarded(|| work().map_err(exception))
}
