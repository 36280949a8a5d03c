//! Finds the table among the first lines of a file.

use anyhow::{Context, Result, ensure};
use simulator::Field;

use super::header::{self, Title};
use crate::table::Line;

const MAX_TITLE_LINES: usize = 200;

/// Where a table's header, rows and fields are.
pub(super) struct Layout {
    pub header: Option<Line>,
    pub columns: Vec<usize>,
    /// The index of the first line after the header and any titles.
    pub start: usize,
}

impl Layout {
    pub(super) fn find(lines: &[Line], fields: &[Field]) -> Result<Self> {
        // Titles and settings may stand above the table, and have fewer numbers than its rows.
        let usual = lines
            .iter()
            .rev()
            .filter(|line| !line.is_comment)
            .map(Line::numbers)
            .filter(|&numbers| numbers > 0)
            .take(MAX_TITLE_LINES)
            .max();
        let usual = usual.context("it holds no rows of numbers")?;
        let is_row = |line: &Line| {
            !line.is_comment && (2 * line.numbers() > usual || line.numbers() == line.cells.len())
        };
        let first_row = lines.iter().position(is_row).unwrap_or_default();
        let above = &lines[..first_row.min(MAX_TITLE_LINES)];
        let width = lines[first_row].cells.len();

        let named = |line: &Line| {
            let titles: Vec<Title> = line.cells.iter().map(|cell| Title::new(cell)).collect();
            fields
                .iter()
                .take(MAX_TITLE_LINES)
                .filter(|field| titles.iter().any(|title| title.distance(field).is_some()))
                .count()
        };
        let is_wide = |line: &Line| {
            line.cells.len() >= width && line.numbers() == 0 && !(line.is_comment && line.cells.len() > width)
        };
        let top = &lines[..lines.len().min(MAX_TITLE_LINES)];
        let by_names = top.iter().position(|line| {
            2 * line.numbers() < line.cells.len() && 2 * named(line) > fields.len().min(MAX_TITLE_LINES)
        });
        if let Some(index) = by_names.or_else(|| above.iter().position(is_wide)) {
            let columns = header::columns(&lines[index].cells, fields)
                .with_context(|| format!("line {}", lines[index].number))?;
            return Ok(Self { header: Some(lines[index].clone()), columns, start: index + 1 });
        }
        let (Line { number, cells, .. }, start) =
            (&lines[first_row], above.iter().position(|line| line.cells.len() == width));
        let counted = cells.strip_prefix(&[String::new()]).unwrap_or(cells);
        ensure!(
            counted.len() < 2 || counted.iter().enumerate().any(|(column, cell)| *cell != column.to_string()),
            "line {number}: 0,1,... may be an observation or the column numbers that pandas writes: write it as 0.0,1.0,... or remove it"
        );
        Ok(Self { header: None, columns: (0..fields.len()).collect(), start: start.unwrap_or(first_row) })
    }
}
