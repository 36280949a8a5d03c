//! Runs jobs on this machine, each in a process of its own.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use policy_toolchain::internal::decimals;

use super::arguments::Limits;
use super::job::OUTPUT;
use super::shares::{Machine, Share, VISIBLE_GPUS};
use super::{Job, Project, State, say, worker};
use crate::nn::TORCH_INSTALLER;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn run(
    program: &Path,
    project: &Project,
    jobs: &[&Job],
    limits: &Limits,
    interrupt: &AtomicBool,
) -> Result<()> {
    let mebibytes = jobs.iter().map(|job| job.mebibytes).max().unwrap_or_default();
    let mut free = Machine::this()?.shares(jobs.len(), mebibytes, limits);
    say(format!("running {} at a time; each writes to {OUTPUT} in its folder", free.len()));

    let mut waiting = jobs.iter();
    let mut ended = 0;
    let mut report = |job: &Job, ending: &str| {
        ended += 1;
        say(format!("[{ended}/{}] {}: {ending}", jobs.len(), job.name()));
    };
    let mut running: Vec<(&Job, Child, Share)> = Vec::new();
    loop {
        let is_interrupted = interrupt.load(Ordering::Relaxed);
        while !is_interrupted
            && let Some(share) = free.pop()
            && let Some(job) = waiting.next()
        {
            let folder = project.folder_for(job);
            match start(program, job, &folder, &share) {
                Ok(child) => running.push((job, child, share)),
                Err(error) => {
                    State::Failed { error: format!("{error:#}") }.write(&folder)?;
                    report(job, "failed");
                    free.push(share);
                }
            }
        }
        if running.is_empty() {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
        for index in (0..running.len()).rev() {
            let child = &mut running[index].1;
            if is_interrupted {
                child.stdin = None;
            }
            if let Some(status) = child.try_wait()? {
                let (job, _, share) = running.remove(index);
                let ending = ending(&project.folder_for(job), status, interrupt.load(Ordering::Relaxed))?;
                report(job, &ending);
                free.push(share);
            }
        }
    }
}

fn start(program: &Path, job: &Job, folder: &Path, share: &Share) -> Result<Child> {
    let path = folder.join(OUTPUT);
    let output = File::options().create(true).append(true).open(&path);
    let output = output.with_context(|| format!("cannot write {}", path.display()))?;
    let mut command = Command::new(program);
    // Planning has already found out whether libtorch is needed, and jobs must not rebuild the trainer.
    command.env_remove(TORCH_INSTALLER);
    command.args([worker::COMMAND, "--tethered", "--threads", &share.threads.to_string()]).arg(folder);
    if let Some(gpu) = share.gpu.as_ref().filter(|_| !names_its_gpu(job)) {
        command.env(VISIBLE_GPUS, gpu);
    }
    command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
    command.spawn().with_context(|| format!("cannot run {}", program.display()))
}

/// Whether the user chose the job's GPU. `cuda` resolves to `cuda:0`, so only what was typed tells those two apart.
fn names_its_gpu(job: &Job) -> bool {
    job.gpu().is_some_and(|index| index != "0")
        || job.settings.iter().any(|setting| setting == "device=cuda:0")
}

/// Describes how a job ended. It also records the failure of a process that was killed, which could not do so itself.
fn ending(folder: &Path, status: ExitStatus, is_interrupted: bool) -> Result<String> {
    Ok(match State::read(folder)? {
        State::Finished(scores) => format!("return {:.*}", decimals(scores.mean_return), scores.mean_return),
        State::Failed { .. } => "failed".into(),
        State::Unfinished if is_interrupted => "stopped".into(),
        State::Unfinished => {
            let error = format!("its process ended early ({status})");
            State::Failed { error: error.clone() }.write(folder)?;
            error
        }
    })
}
