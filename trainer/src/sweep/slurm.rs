//! Runs jobs as Slurm arrays. The scheduler restarts a pre-empted one, which then resumes by itself.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::path::{Path, absolute};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use policy_toolchain::internal::write_atomically;

use super::arguments::Limits;
use super::job::OUTPUT;
use super::matrix::DEFAULT_MEBIBYTES;
use super::queue::Queue;
use super::shares::DEFAULT_JOBS;
use super::{Job, Project, say, worker};
use crate::nn::TORCH_INSTALLER;

const SCRIPT: &str = "jobs.sbatch";
/// This file receives Slurm's own messages, such as that a job ran out of time or memory.
const MESSAGES: &str = "slurm.log";

/// Waits for any jobs that a killed sweep left in the queue, so that they are not submitted twice.
pub(super) fn await_earlier(project: &Project, options: &[String], interrupt: &AtomicBool) -> Result<()> {
    let queue = Queue::last_used(project, options)?;
    if queue.states()?.is_empty() {
        return Ok(());
    }
    say(format!("waiting for the jobs that an earlier sweep submitted as {}", queue.name));
    queue.wait_until_empty(interrupt)
}

pub(super) fn run(
    program: &Path,
    project: &Project,
    jobs: &[&Job],
    limits: &Limits,
    options: &[String],
    interrupt: &AtomicBool,
) -> Result<()> {
    let path = project.folder().join(SCRIPT);
    write_atomically(&path, script(program, project, jobs)?.as_bytes())?;
    let mut defaults = vec![
        "--requeue".to_owned(),
        "--open-mode=append".into(),
        format!("--cpus-per-task={}", limits.threads.map_or(1, NonZeroUsize::get)),
        format!("--output={}", literal_pattern(text(&absolute(project.folder().join(MESSAGES))?)?)),
    ];
    defaults.extend(jobs.iter().any(|job| job.gpu().is_some()).then(|| "--gres=gpu:1".into()));
    let at_once = limits.jobs.map_or(DEFAULT_JOBS, NonZeroUsize::get);

    let mut queue = Queue::requested(project, options)?;
    let size = queue.max_array_size();
    let mut first = 0;
    let mut previous = None;
    while first < jobs.len() && !interrupt.load(Ordering::Relaxed) {
        let count = size.min(jobs.len() - first);
        let mut sbatch = Command::new("sbatch");
        // The jobs inherit this environment, and must not rebuild the trainer.
        sbatch.env_remove(TORCH_INSTALLER);
        // Later options win, so the user's options replace the defaults but not the array's range.
        sbatch.args(&defaults).args(options).arg(format!("--array=0-{}%{at_once}", count - 1));
        // Each array waits for the one before, so that `-j` holds for all of them together.
        sbatch.args(previous.as_ref().map(|id| format!("--dependency=afterany:{id}")));
        match queue.submit(&mut sbatch, &[path.as_ref(), first.to_string().as_ref()]) {
            Ok(id) => {
                say(format!(
                    "submitted array {id} as {}; each job writes to {OUTPUT} in its folder",
                    queue.name
                ));
                previous = Some(id);
                first += count;
            }
            // A cluster may also limit the jobs that one user has in the queue.
            Err(error) if previous.take().is_some() => {
                say(format!("the next array is submitted once these have ended, as {error:#}"));
                queue.wait_until_empty(interrupt)?;
            }
            Err(error) => return Err(error),
        }
    }

    // Memory is not requested automatically, as a cluster that does not track it would refuse the array.
    let mebibytes = jobs.iter().map(|job| job.mebibytes).max().unwrap_or_default();
    if mebibytes > DEFAULT_MEBIBYTES && !options.iter().any(|option| option.starts_with("--mem")) {
        say(format!("note: a job may need {mebibytes} MiB; --sbatch --mem={mebibytes}M asks for that"));
    }
    queue.wait_until_empty(interrupt)
}

/// Returns the batch script. Its argument is the index of its array's first job.
fn script(program: &Path, project: &Project, jobs: &[&Job]) -> Result<String> {
    let quoted = |path: &Path| -> Result<String> { Ok(shlex::try_quote(text(path)?)?.into_owned()) };
    let mut script = format!("#!/bin/sh\nset -eu\ncd {}\n", quoted(&std::env::current_dir()?)?);
    writeln!(script, "case $((${{1:-0}} + SLURM_ARRAY_TASK_ID)) in")?;
    for (index, job) in jobs.iter().enumerate() {
        writeln!(script, "{index}) job={} ;;", quoted(&project.folder_for(job))?)?;
    }
    let program = quoted(program)?;
    let command = worker::COMMAND;
    // With `exec`, Slurm's signals reach the trainer, which stores a checkpoint.
    writeln!(
        script,
        r#"esac
exec {program} {command} --threads "${{SLURM_CPUS_PER_TASK:-1}}" "$job" >>"$job/{OUTPUT}" 2>&1"#
    )?;
    Ok(script)
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{} is not UTF-8, so it cannot go in a script", path.display()))
}

/// Escapes a path for `--output`. Slurm expands `%` there, unless the path has a backslash, which it drops.
fn literal_pattern(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}
