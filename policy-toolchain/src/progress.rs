//! Lets long work say what it is doing, and be stopped.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use simulator::Error;
use simulator::internal::EnvFactory;

const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Where long work reports to. The default says nothing, and never stops it.
#[derive(Default)]
pub struct Progress<'a> {
    say: Option<&'a (dyn Fn(&str) + Sync)>,
    check: Option<&'a (dyn Fn() -> Result<()> + Sync)>,
    stage: Mutex<Stage>,
}

#[derive(Default)]
struct Stage {
    text: String,
    episodes: usize,
    last_line: Option<Instant>,
}

impl<'a> Progress<'a> {
    /// Gives `say` a line every few seconds. The work ends as soon as `check` fails.
    pub fn new(say: &'a (dyn Fn(&str) + Sync), check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        Self { say: Some(say), check: Some(check), stage: Mutex::default() }
    }

    /// Names the work that comes next.
    pub fn start(&self, text: impl Into<String>) -> Result<()> {
        self.update(|stage| (stage.text, stage.episodes) = (text.into(), 0))
    }

    /// Makes what `make` does. Each episode makes its own environment, so this counts them, and can stop between them.
    pub fn counting<'b>(&'b self, make: &'b EnvFactory<'b>) -> Box<EnvFactory<'b>> {
        Box::new(move || {
            self.update(|stage| stage.episodes += 1).map_err(|error| Error::Other(error.into()))?;
            make()
        })
    }

    /// Marks a place at which the work can stop.
    pub(crate) fn tick(&self) -> Result<()> {
        self.update(|_| {})
    }

    fn update(&self, change: impl FnOnce(&mut Stage)) -> Result<()> {
        let Some((say, check)) = self.say.zip(self.check) else { return Ok(()) };
        check()?;
        let mut stage = self.stage.lock().expect("no holder of the lock panics");
        change(&mut stage);
        if stage.last_line.get_or_insert_with(Instant::now).elapsed() >= BETWEEN_LINES {
            stage.last_line = Some(Instant::now());
            match stage.episodes {
                0 => say(&stage.text),
                episode => say(&format!("{}: episode {episode}", stage.text)),
            }
        }
        Ok(())
    }
}
