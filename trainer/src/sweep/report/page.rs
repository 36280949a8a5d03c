//! The report as one HTML file that needs nothing else, and its learning curves as a figure of their own.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use minijinja::context;
use minijinja::value::Serde;
use policy_toolchain::internal::figure::{Axes, Line, Panel, draw_apart};
use policy_toolchain::internal::{REPORT_HTML, render_page, write_atomically};

use super::Cell;
use super::overall::Overall;
use super::statistics::ranks;
use crate::plot::{MAX_PANELS, save};
use crate::sweep::Project;

pub(super) fn write(project: &Project, cells: &[Cell], overall: &[Overall]) -> Result<PathBuf> {
    let jobs = || cells.iter().flat_map(|cell| &cell.jobs);
    let sources: BTreeSet<_> =
        cells.iter().filter_map(|cell| Some(cell.published.as_ref()?.source)).collect();
    let panels = panels(cells);
    let axes = Axes::by_step("training return: mean ± deviation");
    if (1..=MAX_PANELS).contains(&panels.len()) {
        save(&panels, axes, &project.folder().join("curves.svg"))?;
    }
    let values = context! {
        project => project.name(),
        cells => Serde(cells),
        overall => Serde(overall),
        ranks => Serde(cells.chunk_by(|a, b| a.env == b.env).flat_map(|task| ranks(task.iter().map(|cell| cell.quantized))).collect::<Vec<_>>()),
        overall_ranks => Serde(ranks(overall.iter().map(|row| row.quantized))),
        jobs => jobs().count(),
        left => Serde(jobs().filter(|job| !job.is_finished()).collect::<Vec<_>>()),
        reduced => cells.iter().filter(|cell| cell.is_reduced).count(),
        sources => Serde(sources),
        figures => Serde(draw_apart(&panels, axes)?),
    };
    let page = render_page(project.name(), "", include_str!("page.html"), values)?;
    let path = project.folder().join(REPORT_HTML);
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
