//! `trainer sweep`: many runs in one project, here or on Slurm, and a report on them.
//!
//! `plan` turns the flags into a list of jobs. What stores, runs and reports them needs only that list.

mod arguments;
mod grid;
mod job;
mod languages;
mod local;
mod matrix;
mod plan;
mod project;
mod published;
mod queue;
mod report;
mod shares;
mod slurm;
mod summary;
pub(crate) mod worker;

use std::fmt::Display;
use std::io::{Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use policy_toolchain::internal::print_result;

pub(crate) use arguments::Arguments;
use arguments::Place;
use job::{Job, State};
use project::Project;
use summary::{DryRun, Summary};

pub(crate) fn run(arguments: &Arguments, json: bool, interrupt: &AtomicBool) -> Result<()> {
    ensure!(arguments.on == Place::Slurm || arguments.sbatch.is_empty(), "--sbatch needs --on slurm");
    let folder = project::folder_of(&arguments.project)?;
    let jobs = plan::jobs(arguments, &project::jobs_in(&folder)?)?;
    if arguments.dry_run {
        return print_result(&DryRun::new(&jobs, &folder)?, json);
    }
    let project = Project::open(&arguments.project, folder)?;
    if arguments.on == Place::Slurm {
        slurm::await_earlier(&project, &arguments.sbatch, interrupt)?;
    }
    let waiting = project.admit(&jobs)?;
    let (all, finished) = (jobs.len(), jobs.len() - waiting.len());
    say(format!("sweeping in {}: {finished} of {all} jobs are finished", project.folder().display()));
    let mut warnings = waiting.iter().filter_map(|job| Some((job.name(), job.warning.as_ref()?)));
    if let Some((name, warning)) = warnings.next() {
        let others = match warnings.count() {
            0 => String::new(),
            count => format!(", and likewise {count} more"),
        };
        say(format!("{warning} (in {name}{others})"));
    }
    if !waiting.is_empty() && !interrupt.load(Ordering::Relaxed) {
        match arguments.on {
            Place::Local => local::run(&project, &waiting, &arguments.limits, interrupt)?,
            Place::Slurm => slurm::run(&project, &waiting, &arguments.limits, &arguments.sbatch, interrupt)?,
        }
    }
    let summary = Summary::new(&project, &jobs, report::write(&project)?)?;
    print_result(&summary, json)?;
    summary.check(interrupt.load(Ordering::Relaxed))
}

/// A closed or full standard error must not cost a sweep.
fn say(message: impl Display) {
    writeln!(stderr(), "{message}").ok();
}
