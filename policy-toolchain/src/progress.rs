//! Tells an observer every few seconds what long work is doing, and stops the work when the observer asks.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use simulator::Env;
use simulator::internal::{Batch, Concurrency, EnvFactory, MakeEnv};

use crate::error::{Error, ErrorKind};
use crate::observer::{Observer, Silent};

const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Follows the stages of one piece of long work. The default reports to nobody.
pub struct Progress<'a> {
    observer: &'a dyn Observer,
    stage: Mutex<Stage>,
}

#[derive(Default)]
struct Stage {
    text: String,
    episodes: usize,
    last_line: Option<Instant>,
}

impl Default for Progress<'_> {
    fn default() -> Self {
        Self::new(&Silent)
    }
}

impl<'a> Progress<'a> {
    /// Reports to `observer`.
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, stage: Mutex::default() }
    }

    /// Names the stage that comes next.
    pub fn start(&self, text: impl Into<String>) -> Result<()> {
        Ok(self.update(|stage| (stage.text, stage.episodes) = (text.into(), 0))?)
    }

    /// Wraps `make`. Each episode makes its own environment, so this counts them, and can stop between them.
    pub fn counting<'b>(&'b self, make: &'b EnvFactory<'b>) -> Counting<'b> {
        Counting { progress: self, make }
    }

    /// Marks a place at which the work can stop.
    pub fn tick(&self) -> Result<()> {
        Ok(self.update(|_| {})?)
    }

    fn update(&self, change: impl FnOnce(&mut Stage)) -> Result<(), Error> {
        check_interrupt(self.observer)?;
        let mut stage = self.stage.lock().expect("no holder of the lock panics");
        change(&mut stage);
        if stage.last_line.get_or_insert_with(Instant::now).elapsed() >= BETWEEN_LINES {
            stage.last_line = Some(Instant::now());
            match stage.episodes {
                0 => self.observer.status(&stage.text),
                episode => self.observer.status(format!("{}: episode {episode}", stage.text)),
            }
        }
        Ok(())
    }
}

/// A factory that reports each episode that it is asked for.
pub struct Counting<'a> {
    progress: &'a Progress<'a>,
    make: &'a EnvFactory<'a>,
}

impl MakeEnv for Counting<'_> {
    fn make(&self) -> Result<Box<dyn Env>, simulator::Error> {
        self.progress
            .update(|stage| stage.episodes += 1)
            .map_err(|error| simulator::Error::Other(error.into()))?;
        self.make.make()
    }

    fn concurrency(&self) -> Concurrency {
        self.make.concurrency()
    }

    fn tick(&self) -> Result<(), simulator::Error> {
        self.progress.update(|_| {}).map_err(|error| simulator::Error::Other(error.into()))
    }

    fn make_batch(&self) -> Result<Batch, simulator::Error> {
        self.make.make_batch()
    }
}

/// Fails as [`ErrorKind::Interrupted`] if the observer has asked the work to stop.
pub(crate) fn check_interrupt(observer: &dyn Observer) -> Result<(), Error> {
    match observer.should_stop() {
        true => Err(Error::message(ErrorKind::Interrupted, "interrupted")),
        false => Ok(()),
    }
}
