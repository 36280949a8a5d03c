//! Collects the settings that a run would accept and then ignore.

use toml::{Table, Value};

use super::{SettingError, UNSET};

/// A setting that has no effect on a run. Its message says why, and what to do.
pub(crate) type Idle = SettingError;

/// The idle settings of one run, to which the core, the algorithm and the task each add their own.
pub(crate) struct IdleSettings {
    /// Every key of the run with its value.
    values: Table,
    /// Every key of any run, by which a misspelt one is noticed.
    known: Vec<String>,
    found: Vec<Idle>,
}

impl IdleSettings {
    pub(crate) fn new(values: Table, known: Vec<String>) -> Self {
        Self { values, known, found: Vec::new() }
    }

    /// Whether the run has this key with this value.
    pub(crate) fn has(&self, key: &str, value: impl Into<Value>) -> bool {
        self.value(key) == Some(&value.into())
    }

    /// Records those of `keys` that the run has and that are not switched off. `reason` continues "`key` does nothing".
    pub(crate) fn add(&mut self, keys: &[&str], reason: &str) {
        for key in keys {
            if self.value(key).is_some() && !self.has(key, false) && !self.has(key, UNSET) {
                self.push(Idle::new(key, format!("does nothing {reason}")));
            }
        }
    }

    /// Records a setting with a message of its own.
    pub(crate) fn push(&mut self, idle: Idle) {
        self.found.push(idle);
    }

    pub(crate) fn into_found(self) -> Vec<Idle> {
        self.found
    }

    fn value(&self, key: &str) -> Option<&Value> {
        assert!(self.known.iter().any(|known| known == key), "no setting is named `{key}`");
        self.values.get(key)
    }
}
