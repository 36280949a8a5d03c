//! How long work reports to its caller, and how the caller stops it.

use std::fmt;
use std::io::{Write, stderr};

/// Receives the progress and the warnings of long work, and may stop it. The libraries print nothing themselves.
///
/// ```
/// use std::sync::Mutex;
///
/// use policy_toolchain::{Event, Observer};
///
/// #[derive(Default)]
/// struct Warnings(Mutex<Vec<String>>);
///
/// impl Observer for Warnings {
///     fn on_event(&self, event: &Event) {
///         if let Event::Warning(text) = event {
///             self.0.lock().unwrap().push(text.to_string());
///         }
///     }
/// }
/// ```
pub trait Observer: Sync {
    /// Is called for each event, from any thread.
    fn on_event(&self, _event: &Event) {}

    /// Is asked often. Once it is true, the work saves what it can and fails as
    /// [`Interrupted`](crate::ErrorKind::Interrupted).
    fn should_stop(&self) -> bool {
        false
    }

    /// Is asked after each [update](Event::Update). Once it is true, training ends early, and the run goes on to export
    /// the policy that it has.
    fn should_end_training(&self) -> bool {
        false
    }
}

/// Something that happened during long work.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A line that says what the work is doing, or has found.
    Status(&'a str),
    /// Something that the user may not expect, but that needs no action.
    Note(&'a str),
    /// Something that may make the result worse than the user expects.
    Warning(&'a str),
    /// Training starts or resumes.
    TrainingStarted {
        /// The environment steps that are already done.
        steps: u64,
        /// The steps after which training ends at the latest.
        total_steps: u64,
    },
    /// The networks have been updated.
    Update {
        /// The environment steps so far.
        steps: u64,
        /// The mean return of the latest training episodes, once one has ended.
        mean_return: Option<f64>,
        /// The algorithm's losses and diagnostics, under their names in `log.csv`.
        metrics: &'a [(&'static str, f32)],
    },
    /// The policy in training has been evaluated.
    Evaluation {
        /// The environment steps so far.
        steps: u64,
        /// The mean return of the evaluation episodes.
        mean_return: f64,
    },
    /// Training has ended.
    TrainingFinished,
}

impl Event<'_> {
    /// Returns the line that a command prints for this event, if it is a message.
    pub fn line(&self) -> Option<String> {
        match self {
            Self::Status(text) => Some(text.to_string()),
            Self::Note(text) => Some(format!("note: {text}")),
            Self::Warning(text) => Some(format!("warning: {text}")),
            _ => None,
        }
    }
}

impl dyn Observer + '_ {
    /// Sends an [`Event::Status`].
    pub fn status(&self, text: impl fmt::Display) {
        self.on_event(&Event::Status(&text.to_string()));
    }

    /// Sends an [`Event::Note`].
    pub fn note(&self, text: impl fmt::Display) {
        self.on_event(&Event::Note(&text.to_string()));
    }

    /// Turns the failure of a by-product, such as a report, into a warning, so that the work keeps its result.
    #[doc(hidden)]
    pub fn warn_on<T>(&self, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|error| self.warn(format!("{error:#}"))).ok()
    }

    /// Sends an [`Event::Warning`].
    pub fn warn(&self, text: impl fmt::Display) {
        self.on_event(&Event::Warning(&text.to_string()));
    }
}

/// An observer that ignores every event.
#[derive(Debug, Clone, Copy, Default)]
pub struct Silent;

impl Observer for Silent {}

/// An observer that prints each message on standard error.
#[derive(Debug, Clone, Copy, Default)]
pub struct PrintMessages;

impl Observer for PrintMessages {
    fn on_event(&self, event: &Event) {
        if let Some(line) = event.line() {
            // A closed or full standard error must not cost the work its result.
            writeln!(stderr(), "{line}").ok();
        }
    }
}
