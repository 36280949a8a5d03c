//! `trainer plot`, and a run's own learning curve.

mod image;
mod table;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policy_toolchain::internal::figure::{Axes, Line, Panel, Point};
use serde::Serialize;

pub(crate) use image::{MAX_PANELS, save};
use table::Row;

use crate::files::output_with_folders;

/// A curve is thinned to at most this many points, as more would not show in a panel.
const MAX_POINTS: usize = 400;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Files that --log-csv-path wrote
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    learning_curve_csv: Vec<PathBuf>,
    /// The figure, ending in .png or .svg
    #[arg(long, value_name = "FILE", default_value = "learning-curve.png")]
    save_figure_path: PathBuf,
}

#[derive(Serialize)]
pub(crate) struct Plot {
    figure: PathBuf,
    lines: Vec<Ending>,
}

/// A line's last point.
#[derive(Serialize)]
struct Ending {
    env: String,
    label: String,
    seeds: usize,
    #[serde(flatten)]
    point: Point,
}

/// One seed's returns by step. A run that was added twice has two at each.
type Run = BTreeMap<u64, Vec<f64>>;

pub(crate) fn run(arguments: Arguments) -> Result<Plot> {
    let mut rows = Vec::new();
    for path in &arguments.learning_curve_csv {
        rows.extend(
            table::read(path)
                .with_context(|| format!("cannot read {} as a file of --log-csv-path", path.display()))?,
        );
    }
    let kind = image::kind_of(&arguments.save_figure_path)?;
    let inputs = arguments.learning_curve_csv.iter().map(PathBuf::as_path);
    let output = output_with_folders(&arguments.save_figure_path, kind, inputs)?;
    let compares_entropy = rows.iter().any(|row| row.entropy_bonus != rows[0].entropy_bonus);
    let mut envs: BTreeMap<String, BTreeMap<String, BTreeMap<u64, Run>>> = BTreeMap::new();
    let mut spellings = BTreeMap::new();
    for Row { env, method, entropy_bonus, seed, steps, mean_return } in rows {
        // A name is shown in the letter case that it first had.
        let [env, method] =
            [env, method].map(|name| spellings.entry(name.to_lowercase()).or_insert(name).clone());
        let shown = entropy_bonus.filter(|_| compares_entropy);
        let label = shown.map_or(method.clone(), |bonus| format!("{method}, entropy {bonus}"));
        let run = envs.entry(env).or_default().entry(label).or_default().entry(seed).or_default();
        run.entry(steps).or_default().push(mean_return);
    }
    let mut panels = Vec::new();
    let mut endings = Vec::new();
    for (env, methods) in envs {
        let mut lines = Vec::new();
        for (label, runs) in methods {
            if runs
                .values()
                .flat_map(Run::values)
                .any(|returns| returns.iter().any(|value| *value != returns[0]))
            {
                eprintln!(
                    "warning: {env}, {label}: different runs share a seed, and are averaged; --label tells runs apart"
                );
            }
            let curves: Vec<_> = runs.values().map(curve).collect();
            let points = average(&curves);
            endings.extend(points.last().map(|&point| {
                let seeds = curves.iter().filter_map(|curve| interpolate(curve, point.steps)).count();
                Ending { env: env.clone(), label: label.clone(), seeds, point }
            }));
            lines.push(Line { label: Some(label), points });
        }
        panels.push(Panel { title: env, lines });
    }
    output.write(&image::render(&panels, Axes::by_step("return: mean ± deviation over seeds"), kind)?)?;
    Ok(Plot { figure: arguments.save_figure_path, lines: endings })
}

pub(crate) fn draw_run(env: &str, returns: &[(u64, f64)], path: &Path) -> Result<()> {
    let lines = vec![Line { label: None, points: average(&[returns.to_vec()]) }];
    save(
        &[Panel { title: env.to_owned(), lines }],
        Axes::by_step("mean return of the last 100 episodes"),
        path,
    )
}

fn curve(run: &Run) -> Vec<(u64, f64)> {
    run.iter().map(|(&steps, returns)| (steps, mean(returns.iter().copied()))).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// Returns the mean and the standard deviation over seeds, interpolated where they logged at different steps.
///
/// The result ends with the shortest curve. Beyond that it would show only the seeds that went on, and their
/// narrower band would pass for agreement.
pub(crate) fn average(curves: &[Vec<(u64, f64)>]) -> Vec<Point> {
    let end = curves.iter().filter_map(|curve| Some(curve.last()?.0)).min().unwrap_or_default();
    let mut grid: Vec<u64> = curves.iter().flatten().map(|&(steps, _)| steps.min(end)).collect();
    grid.sort_unstable();
    grid.dedup();
    let point = |&steps: &u64| {
        let returns: Vec<f64> = curves.iter().filter_map(|curve| interpolate(curve, steps)).collect();
        let mean_return = mean(returns.iter().copied());
        Point {
            steps,
            value: mean_return,
            spread: mean(returns.iter().map(|value| (value - mean_return).powi(2))).sqrt(),
        }
    };
    // The points are thinned from the end, so that the last step is kept.
    grid.iter().rev().step_by(grid.len() / MAX_POINTS + 1).rev().map(point).collect()
}

fn interpolate(curve: &[(u64, f64)], steps: u64) -> Option<f64> {
    let next = curve.partition_point(|&(logged, _)| logged < steps);
    let (end, after) = *curve.get(next)?;
    if end == steps {
        return Some(after);
    }
    let (start, before) = curve[next.checked_sub(1)?];
    Some(before + (after - before) * (steps - start) as f64 / (end - start) as f64)
}

impl fmt::Display for Plot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Ending { env, label, seeds, point: Point { steps, value, spread } } in &self.lines {
            writeln!(f, "{env}  {label}: {value:.1} ± {spread:.1} at step {steps}, seeds: {seeds}")?;
        }
        writeln!(f, "figure  {}", self.figure.display())
    }
}
