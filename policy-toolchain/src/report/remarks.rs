//! Keeps what a command has said along the way, as its report must not pass over a warning.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::observer::{Event, Observer};

/// An observer that keeps each warning and note, and passes everything on to another.
pub struct Remarks<'a> {
    observer: &'a dyn Observer,
    kept: Mutex<Kept>,
}

#[derive(Serialize, Clone, Debug, Default)]
pub(super) struct Kept {
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl<'a> Remarks<'a> {
    /// Returns one that has kept nothing yet.
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, kept: Mutex::default() }
    }

    pub(super) fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Remarks<'_> {
    fn on_event(&self, event: &Event) {
        match *event {
            Event::Warning(text) => self.kept().warnings.push(text.into()),
            Event::Note(text) => self.kept().notes.push(text.into()),
            _ => {}
        }
        self.observer.on_event(event);
    }

    fn should_stop(&self) -> bool {
        self.observer.should_stop()
    }

    fn should_end_training(&self) -> bool {
        self.observer.should_end_training()
    }
}
