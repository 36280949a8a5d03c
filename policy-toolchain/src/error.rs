//! The error that the public functions return.

use std::fmt;

/// The result of a public function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is, for callers that handle some kinds themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, an option or the contents of a file cannot be used.
    InvalidInput,
    /// A file could not be read or written.
    Io,
    /// The environment could not be opened, or it failed.
    Environment,
    /// A board or an emulator could not be reached, or it failed.
    Device,
    /// The policy cannot fit the flash, the RAM or the time that was allowed.
    OverBudget,
    /// The gate found that the quantized policy does not perform like the original.
    Refused,
    /// Training produced a number that is not finite.
    Diverged,
    /// The [`Observer`](crate::Observer) asked the work to stop.
    Interrupted,
}

/// A failure, with its [kind](Self::kind) and its chain of causes. `{:#}` prints the whole chain.
///
/// ```
/// use policy_toolchain::{Error, ErrorKind};
///
/// let missing = std::fs::read("no such file").unwrap_err();
/// let error = Error::from(anyhow::Error::new(missing).context("cannot read the policy"));
/// assert_eq!(error.kind(), ErrorKind::Io);
/// ```
pub struct Error {
    kind: ErrorKind,
    report: anyhow::Error,
}

impl Error {
    /// Makes an error of this kind from its cause.
    pub fn new(kind: ErrorKind, cause: impl Into<anyhow::Error>) -> Self {
        Self { kind, report: cause.into() }
    }

    /// Makes an error of this kind from a sentence.
    pub fn message(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self::new(kind, anyhow::Error::msg(text.into()))
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// The outermost cause that has a kind decides. A failure with no such cause was a check of the input.
impl From<anyhow::Error> for Error {
    fn from(report: anyhow::Error) -> Self {
        let kind = report.chain().find_map(kind_of).unwrap_or(ErrorKind::InvalidInput);
        Self { kind, report }
    }
}

fn kind_of(cause: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
    if let Some(error) = cause.downcast_ref::<Error>() {
        return Some(error.kind);
    }
    match cause.downcast_ref::<simulator::Error>() {
        // An interrupt may arrive through the function that makes an environment.
        Some(simulator::Error::Other(inner)) => {
            Some(inner.downcast_ref::<Error>().map_or(ErrorKind::Environment, Error::kind))
        }
        Some(simulator::Error::InvalidOption(_)) => Some(ErrorKind::InvalidInput),
        Some(_) => Some(ErrorKind::Environment),
        None => cause.is::<std::io::Error>().then_some(ErrorKind::Io),
    }
}

impl From<simulator::Error> for Error {
    fn from(error: simulator::Error) -> Self {
        anyhow::Error::new(error).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.report, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.report, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.report.source()
    }
}
