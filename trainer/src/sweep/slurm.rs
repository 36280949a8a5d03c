//! Runs jobs as one Slurm array. The scheduler restarts a pre-empted one, which then resumes by itself.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, absolute};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::write_atomically;
use xxhash_rust::xxh64::xxh64;

use super::arguments::Limits;
use super::job::OUTPUT;
use super::matrix::USUAL_MEBIBYTES;
use super::shares::USUAL_JOBS;
use super::{Job, Project, say, worker};

const SCRIPT: &str = "jobs.sbatch";
/// For what Slurm itself says, such as that a job ran out of time or memory.
const MESSAGES: &str = "slurm.log";
/// The queue is asked less often as the wait grows, to spare the controller.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Long enough for a controller to restart.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// The array of a sweep that was killed goes on, and its jobs must not be submitted twice.
pub(super) fn await_earlier(project: &Project, interrupt: &AtomicBool) -> Result<()> {
    let name = array_name(project)?;
    if queued(&name)?.is_empty() {
        return Ok(());
    }
    say(format!("waiting for the jobs that an earlier sweep submitted as {name}"));
    follow(&name, interrupt)
}

pub(super) fn run(
    project: &Project,
    jobs: &[&Job],
    limits: &Limits,
    options: &[String],
    interrupt: &AtomicBool,
) -> Result<()> {
    let (name, path) = (array_name(project)?, project.folder().join(SCRIPT));
    write_atomically(&path, script(project, jobs)?.as_bytes())?;

    let mut sbatch = Command::new("sbatch");
    sbatch.args(["--requeue", "--open-mode=append"]);
    sbatch.arg(format!("--cpus-per-task={}", limits.threads.map_or(1, NonZeroUsize::get)));
    sbatch.arg(format!("--output={}", literal_pattern(text(&absolute(project.folder().join(MESSAGES))?)?)));
    sbatch.args(jobs.iter().any(|job| job.gpu().is_some()).then_some("--gres=gpu:1"));
    // Later options win, so the user's replace those above and not those below.
    sbatch.args(options).arg("--parsable").arg(format!("--job-name={name}"));
    let at_once = limits.jobs.map_or(USUAL_JOBS, NonZeroUsize::get);
    let id = output(sbatch.arg(format!("--array=0-{}%{at_once}", jobs.len() - 1)).arg(&path))?;
    say(format!("submitted array {} as {name}; each job writes to {OUTPUT} in its folder", id.trim()));

    // It is not asked for, as a cluster that does not count memory would refuse the array.
    let mebibytes = jobs.iter().map(|job| job.mebibytes).max().unwrap_or_default();
    if mebibytes > USUAL_MEBIBYTES && !options.iter().any(|option| option.starts_with("--mem")) {
        say(format!("note: a job may need {mebibytes} MiB; --sbatch --mem={mebibytes}M asks for that"));
    }
    follow(&name, interrupt)
}

/// By this alone the project's jobs are found in the queue, so no moment exists at which they could be lost.
fn array_name(project: &Project) -> Result<String> {
    Ok(format!("sweep-{:016x}", xxh64(project.folder().canonicalize()?.as_os_str().as_bytes(), 0)))
}

fn script(project: &Project, jobs: &[&Job]) -> Result<String> {
    let quoted = |path: &Path| -> Result<String> { Ok(shlex::try_quote(text(path)?)?.into_owned()) };
    let mut script = format!("#!/bin/sh\nset -eu\ncd {}\n", quoted(&std::env::current_dir()?)?);
    writeln!(script, "case $SLURM_ARRAY_TASK_ID in")?;
    for (index, job) in jobs.iter().enumerate() {
        writeln!(script, "{index}) job={} ;;", quoted(&project.folder_for(job))?)?;
    }
    let (program, command) = (quoted(&std::env::current_exe()?)?, worker::COMMAND);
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

/// Slurm expands `%` in the name of an output file, unless that has a backslash, which it drops.
fn literal_pattern(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}

/// Waits until none of the jobs is in the queue. An interrupt cancels them.
fn follow(name: &str, interrupt: &AtomicBool) -> Result<()> {
    let (mut start, mut last_answer) = (Instant::now(), Instant::now());
    let (mut shown, mut is_cancelled) = (String::new(), false);
    loop {
        let is_due = |is_cancelled: bool| !is_cancelled && interrupt.load(Ordering::Relaxed);
        if is_due(is_cancelled) {
            output(client("scancel").args(["--me", "--name", name]))?;
            (is_cancelled, start) = (true, Instant::now());
        }
        let news = match queued(name) {
            Ok(jobs) if jobs.is_empty() => return Ok(()),
            Ok(jobs) => {
                last_answer = Instant::now();
                jobs
            }
            Err(error) if last_answer.elapsed() < LONGEST_SILENCE => format!("{error:#}"),
            Err(error) => return Err(error.context("the jobs may still be running; a rerun waits for them")),
        };
        if news != shown {
            say(format!("slurm: {news}"));
            shown = news;
        }
        let next = Instant::now() + (start.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        while Instant::now() < next && !is_due(is_cancelled) {
            std::thread::sleep(SHORTEST_PAUSE / 10);
        }
    }
}

/// How many of the jobs are in each state, in words, or nothing once all have ended.
fn queued(name: &str) -> Result<String> {
    let flags = ["--me", "--all", "--array", "--noheader", "--format=%T (%r)", "--name", name];
    let (lines, mut counts) = (output(client("squeue").args(flags))?, BTreeMap::new());
    for state in lines.lines() {
        *counts.entry(state.trim_end_matches(" (None)")).or_insert(0) += 1;
    }
    let counted = counts.iter().map(|(state, count)| format!("{count} {state}"));
    Ok(counted.collect::<Vec<_>>().join(", "))
}

/// Without the variables that would narrow it to some of the jobs.
fn client(program: &str) -> Command {
    let (mut command, prefix) = (Command::new(program), format!("{}_", program.to_uppercase()));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(prefix.as_bytes())) {
        command.env_remove(name);
    }
    command
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let missing = || format!("cannot run `{program}`: --on slurm needs a machine with Slurm's commands");
    let output = command.stdin(Stdio::null()).output().with_context(missing)?;
    ensure!(
        output.status.success(),
        "`{program}` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
