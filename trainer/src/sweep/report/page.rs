//! The report as one HTML file that needs nothing else.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use policy_toolchain::internal::write_atomically;

use super::Cell;
use super::overall::Overall;
use crate::plot::{Axes, Line, Panel, draw_apart};
use crate::sweep::Project;

/// The `.html` extension also makes the template engine escape every value.
const PAGE: &str = "report.html";

pub(super) fn write(project: &Project, cells: &[Cell], overall: &[Overall]) -> Result<PathBuf> {
    let jobs = || cells.iter().flat_map(|cell| &cell.jobs);
    let sources: BTreeSet<_> =
        cells.iter().filter_map(|cell| Some(cell.published.as_ref()?.source)).collect();
    let values = context! {
        project => project.name(),
        cells => Serde(cells),
        overall => Serde(overall),
        jobs => jobs().count(),
        left => Serde(jobs().filter(|job| !job.is_finished()).collect::<Vec<_>>()),
        reduced => cells.iter().filter(|cell| cell.is_reduced).count(),
        sources => Serde(sources),
        figures => Serde(draw_apart(&panels(cells), Axes::by_step("training return: mean ± deviation"))?),
    };
    let mut templates = Environment::new();
    // Otherwise a name that the page does not get would silently leave its part out.
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    templates.add_filter("places", |value: f64, places: usize| format!("{value:.places$}"));
    templates.add_filter("grouped", |count: u64| indicatif::HumanCount(count).to_string());
    let page = templates.render_named_str(PAGE, include_str!("page.html"), values)?;
    let path = project.folder().join(PAGE);
    write_atomically(&path, page.as_bytes()).map(|()| path)
}

fn panels(cells: &[Cell]) -> Vec<Panel> {
    let line = |cell: &Cell| Line { label: Some(cell.method.clone()), points: cell.curve.clone() };
    let panels = cells.chunk_by(|a, b| a.env == b.env).map(|task| Panel {
        title: task[0].env.clone(),
        lines: task.iter().filter(|cell| !cell.curve.is_empty()).map(line).collect(),
    });
    panels.filter(|panel| !panel.lines.is_empty()).collect()
}
