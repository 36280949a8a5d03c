//! Passes a run's events to its observer, and turns a request to stop into an error that says how to go on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use policy_toolchain::internal::Remarks;
use policy_toolchain::{Error, ErrorKind, Event, Observer};

/// An observer that also stops when a flag is set, as Ctrl-C sets one.
pub(super) struct Reporter<'a> {
    /// The run's report repeats its warnings.
    pub(super) observer: Remarks<'a>,
    /// An observer may ask to stop only once, so its request is kept here too.
    has_been_asked: AtomicBool,
    interrupt: &'a AtomicBool,
    /// The flags that continue the run, once it has a folder.
    resume_flags: OnceLock<String>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(observer: &'a dyn Observer, interrupt: &'a AtomicBool) -> Self {
        Self {
            observer: Remarks::new(observer),
            has_been_asked: AtomicBool::new(false),
            interrupt,
            resume_flags: OnceLock::new(),
        }
    }

    pub(super) fn set_resume_flags(&self, flags: String) {
        self.resume_flags.get_or_init(|| flags);
    }

    pub(super) fn resume_flags(&self) -> Option<&str> {
        self.resume_flags.get().map(String::as_str)
    }

    /// Returns the error for a run that was stopped in training, after it stored a checkpoint at this step.
    pub(super) fn interrupted_at(&self, step: u64) -> anyhow::Error {
        self.interrupted(&format!("interrupted at step {step}"), "continue")
    }

    /// Gives work that follows training the error that says how to finish, if it failed because it was stopped.
    pub(super) fn finishing<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(
            |error| if self.should_stop() { self.interrupted("interrupted", "finish") } else { error },
        )
    }

    fn interrupted(&self, what: &str, verb: &str) -> anyhow::Error {
        let advice = self.resume_flags.get().map(|flags| format!("; {verb} with {flags}"));
        Error::message(ErrorKind::Interrupted, format!("{what}{}", advice.unwrap_or_default())).into()
    }
}

impl Observer for Reporter<'_> {
    fn on_event(&self, event: &Event) {
        self.observer.on_event(event);
    }

    fn should_end_training(&self) -> bool {
        self.observer.should_end_training()
    }

    fn should_stop(&self) -> bool {
        if self.observer.should_stop() {
            self.has_been_asked.store(true, Ordering::Relaxed);
        }
        self.has_been_asked.load(Ordering::Relaxed) || self.interrupt.load(Ordering::Relaxed)
    }
}
