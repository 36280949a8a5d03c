//! Compares the methods across tasks, whose returns have different scales.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Cell;
use super::statistics::{Estimate, estimate};
use crate::sweep::summary::Row;

#[derive(Serialize)]
pub(super) struct Overall {
    pub algo: String,
    pub variant: String,
    pub method: String,
    pub tasks: Vec<String>,
    pub runs: usize,
    pub quantized: Option<Estimate>,
    pub float: Option<Estimate>,
}

/// Compares the methods on the tasks that all of them have finished. Each task's returns are scaled so that the
/// worst is 0 and the best is 1. The result is empty with fewer than two methods or two such tasks.
pub(super) fn compare(cells: &[Cell]) -> Vec<Overall> {
    let cells: Vec<&Cell> = cells.iter().filter(|cell| cell.finished > 0).collect();
    let methods: BTreeSet<&str> = cells.iter().map(|cell| cell.method.as_str()).collect();
    let shared = cells.chunk_by(|a, b| a.env == b.env).filter(|task| task.len() == methods.len());
    let ranged = shared.map(|task| {
        let jobs = task.iter().flat_map(|cell| &cell.jobs);
        let returns = jobs.flat_map(|job| [job.mean_return, job.float_mean_return]).flatten();
        (task, returns.clone().fold(f64::INFINITY, f64::min), returns.fold(f64::NEG_INFINITY, f64::max))
    });
    // A task on which all runs tie has no scale.
    let tasks: Vec<_> = ranged.filter(|(_, worst, best)| worst < best).collect();
    if methods.len() < 2 || tasks.len() < 2 {
        return Vec::new();
    }
    // Every such task lists the methods in the same order.
    let overall = |(index, cell): (usize, &&Cell)| {
        let scaled = |score: fn(&Row) -> Option<f64>| {
            let runs = tasks.iter().map(|(task, worst, best)| {
                task[index]
                    .jobs
                    .iter()
                    .filter_map(score)
                    .map(|score| (score - worst) / (best - worst))
                    .collect()
            });
            estimate(&runs.collect::<Vec<_>>())
        };
        Overall {
            algo: cell.algo.clone(),
            variant: cell.variant.clone(),
            method: cell.method.clone(),
            tasks: tasks.iter().map(|(task, ..)| task[index].env.clone()).collect(),
            runs: tasks.iter().map(|(task, ..)| task[index].finished).sum(),
            quantized: scaled(|job| job.mean_return),
            float: scaled(|job| job.float_mean_return),
        }
    };
    tasks[0].0.iter().enumerate().map(overall).collect()
}
