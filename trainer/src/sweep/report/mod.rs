//! The report on a project: one HTML page, and the same numbers as CSV.

mod overall;
mod page;
pub(crate) mod sheets;
mod statistics;

use std::path::PathBuf;

use anyhow::Result;
use policy_toolchain::internal::figure::Point;
use serde::Serialize;

use super::published::{self, Published};
use super::summary::Row;
use super::{Job, Plugins, Project};
use crate::config::Schema;
use crate::plot::average;
use crate::run::returns_in;
use statistics::{Estimate, estimate};

/// One method's results on one task, over its seeds. Only finished jobs count towards them.
#[derive(Serialize)]
pub(crate) struct Cell {
    env: String,
    algo: String,
    variant: String,
    pub method: String,
    preset: Option<String>,
    changes: String,
    pub jobs: Vec<Row>,
    finished: usize,
    quantized: Option<Estimate>,
    float: Option<Estimate>,
    published: Option<Published>,
    /// The smallest number of steps that any seed trained for.
    steps: Option<u64>,
    full_steps: u64,
    is_reduced: bool,
    /// The size of the largest policy file of any seed.
    flash_bytes: Option<usize>,
    ram_bytes: Option<usize>,
    #[serde(skip)]
    curve: Vec<Point>,
}

impl Cell {
    fn new(project: &Project, seeds: &[Job], schema: &Schema) -> Result<Self> {
        let jobs = seeds.iter().map(|job| Row::new(project, job)).collect::<Result<Vec<_>>>()?;
        // A finished job is preferred, as one that never began may have been planned with other settings.
        let job = &seeds[jobs.iter().position(Row::is_finished).unwrap_or_default()];
        let finished = || jobs.iter().filter(|job| job.is_finished());
        // A missing log loses only its curve, and does not fail the report.
        let curves: Vec<_> = finished().filter_map(|job| returns_in(&job.run_dir).ok()).collect();
        let steps = jobs.iter().filter_map(|job| job.steps).min();
        Ok(Self {
            env: job.env.clone(),
            algo: job.algo.clone(),
            variant: job.variant.clone(),
            method: job.method(),
            preset: job.preset.clone(),
            changes: job.changes(schema),
            finished: finished().count(),
            quantized: estimate(&[jobs.iter().filter_map(|job| job.mean_return).collect()]),
            float: estimate(&[jobs.iter().filter_map(|job| job.float_mean_return).collect()]),
            published: published::find(&job.env, &job.algo),
            steps,
            full_steps: job.full_steps,
            is_reduced: steps.is_some_and(|steps| steps < job.full_steps) && !job.plays_all_episodes(),
            flash_bytes: jobs.iter().filter_map(|job| job.flash_bytes).max(),
            ram_bytes: jobs.iter().filter_map(|job| job.ram_bytes).max(),
            curve: average(&curves),
            jobs,
        })
    }
}

/// Writes the report, and returns its page's path.
pub(super) fn write(project: &Project, plugins: Plugins) -> Result<PathBuf> {
    let jobs = project.jobs()?;
    let groups = jobs.chunk_by(|a, b| a.env == b.env && a.method() == b.method());
    let cells = groups
        .map(|seeds| Cell::new(project, seeds, &plugins.registry.schema))
        .collect::<Result<Vec<_>>>()?;
    let overall = overall::compare(&cells);
    sheets::write(project, &cells, &overall)?;
    plugins.extensions.iter().try_for_each(|extension| extension.report(project, &cells))?;
    page::write(project, &cells, &overall)
}
