//! `trainer sweep`: many runs in one project, here or on Slurm, and a report on them.
//!
//! `plan` turns the flags into a list of jobs. What stores, runs and reports them needs only that list.

mod arguments;
mod extension;
mod grid;
mod job;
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
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use policy_toolchain::internal::print_result;

use crate::run::Registry;
pub(crate) use arguments::Arguments;
use arguments::Place;
pub(crate) use extension::{Study, SweepExtension};
pub(crate) use grid::Point;
use job::{Job, State};
pub(crate) use project::Project;
pub(crate) use report::{Cell, sheets};
use summary::{DryRun, Summary};

/// What the tasks have registered, for a sweep and for each of its jobs.
#[derive(Clone, Copy)]
pub(crate) struct Plugins {
    pub registry: &'static Registry,
    pub extensions: &'static [&'static dyn SweepExtension],
}

/// Runs `trainer sweep`. Each job starts `program`. A `study` takes the place of the tasks that the arguments name.
pub(crate) fn run(
    plugins: Plugins,
    program: &Path,
    arguments: &Arguments,
    study: Option<Study>,
    json: bool,
    interrupt: &AtomicBool,
) -> Result<()> {
    ensure!(arguments.on == Place::Slurm || arguments.sbatch.is_empty(), "--sbatch needs --on slurm");
    let schema = &plugins.registry.schema;
    let folder = project::folder_of(&arguments.project)?;
    let jobs = plan::jobs(schema, arguments, study, &project::jobs_in(&folder)?)?;
    if arguments.dry_run {
        return print_result(&DryRun::new(&jobs, &folder)?, json);
    }
    let project = Project::open(&arguments.project, folder)?;
    if arguments.on == Place::Slurm {
        slurm::await_earlier(&project, &arguments.sbatch, interrupt)?;
    }
    let waiting = project.admit(&jobs, schema)?;
    let all = jobs.len();
    let finished = jobs.len() - waiting.len();
    say(format!("sweeping in {}: {finished} of {all} jobs are finished", project.folder().display()));
    let mut warnings = waiting.iter().filter_map(|job| Some((job.name(), job.warning.as_ref()?)));
    if let Some((name, warning)) = warnings.next() {
        let others = match warnings.count() {
            0 => String::new(),
            count => format!(", and likewise {count} more"),
        };
        say(format!("warning: {warning} (in {name}{others})"));
    }
    if !waiting.is_empty() && !interrupt.load(Ordering::Relaxed) {
        match arguments.on {
            Place::Local => local::run(program, &project, &waiting, &arguments.limits, interrupt)?,
            Place::Slurm => {
                slurm::run(program, &project, &waiting, &arguments.limits, &arguments.sbatch, interrupt)?
            }
        }
    }
    let summary = Summary::new(&project, &jobs, report::write(&project, plugins)?)?;
    print_result(&summary, json)?;
    summary.check(interrupt.load(Ordering::Relaxed))
}

/// Prints a line on standard error. A failed write is ignored, as it must not stop a sweep.
fn say(message: impl Display) {
    writeln!(stderr(), "{message}").ok();
}
