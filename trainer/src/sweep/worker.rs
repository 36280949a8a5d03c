//! The process of one job, which is the same here and on a cluster. It may be started any number of times.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{sleep, spawn};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::project::try_lock;
use super::{Job, Plugins, State, say};
use crate::run::{self, Extras, Request, TrainOptions, holds_run};
use crate::watch::Terminal;

pub(crate) const COMMAND: &str = "sweep-job";
/// A job has this long to reach a checkpoint, once the sweep has gone.
const GRACE: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    folder: PathBuf,
    #[arg(long)]
    threads: usize,
    /// Stop when standard input closes, which happens however the sweep ends
    #[arg(long)]
    tethered: bool,
}

pub(crate) fn run(plugins: Plugins, arguments: &Arguments, interrupt: &Arc<AtomicBool>) -> Result<()> {
    let folder = &arguments.folder;
    if arguments.tethered {
        let interrupt = interrupt.clone();
        spawn(move || {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            interrupt.store(true, Ordering::Relaxed);
            sleep(GRACE);
            std::process::exit(1);
        });
    }
    let _lock = await_lock(folder, interrupt)?;
    if State::read(folder)?.is_finished() {
        return Ok(());
    }
    match train(plugins, folder, arguments.threads, interrupt) {
        Ok(finished) => finished.write(folder),
        Err(error) if interrupt.load(Ordering::Relaxed) => Err(error),
        Err(error) => State::Failed { error: format!("{error:#}") }.write(folder).and(Err(error)),
    }
}

/// Waits for the job's lock. A process from a sweep that was killed may still be writing its checkpoint.
fn await_lock(folder: &Path, interrupt: &AtomicBool) -> Result<File> {
    let mut has_said = false;
    loop {
        ensure!(!interrupt.load(Ordering::Relaxed), "interrupted before the job began");
        if let Some(lock) = try_lock(folder)? {
            return Ok(lock);
        }
        if !std::mem::replace(&mut has_said, true) {
            say("waiting for another process that has this job");
        }
        sleep(RETRY_INTERVAL);
    }
}

fn train(plugins: Plugins, folder: &Path, threads: usize, interrupt: &Arc<AtomicBool>) -> Result<State> {
    let job = Job::read(folder)?.with_context(|| format!("{} holds no job", folder.display()))?;
    let options = TrainOptions {
        out: Some(folder.to_owned()),
        resume: holds_run(folder).then(|| folder.to_owned()),
        preset: job.preset.clone(),
        config: job.config.as_ref().map(|name| folder.join(name)),
        settings: [job.all_settings(), vec![format!("threads={threads}")]].concat(),
        quiet: false,
        interrupt: interrupt.clone(),
    };
    let request = Request {
        env: None,
        options: &options,
        flags: toml::Table::new(),
        extras: &Extras::of_stored_job(),
        observer: &Terminal::new(),
        terminal: None,
    };
    let outcome = run::train(plugins.registry, &request)?;
    say(&outcome);
    for extension in plugins.extensions {
        if let Some(text) = extension.after_job(&outcome, folder)? {
            say(text);
        }
    }
    State::finished(&outcome)
}
