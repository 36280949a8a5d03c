//! Reads observations from CSV, as people, spreadsheets and data loggers save it.

mod header;
mod numbers;
mod ranges;
mod sheet;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use simulator::Field;

use header::Title;
pub use numbers::Numbers;
use numbers::any_number;
pub use ranges::read_ranges;
use sheet::{Line, Sheet};

const NAMES_SHOWN: usize = 12;
const MOST_TITLE_LINES: usize = 200;
/// What loggers write for a reading that they do not have.
const GAPS: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "null", "none", "ovf"];

/// A file with one observation in each row.
pub struct Recording {
    path: PathBuf,
    sheet: Sheet,
}

/// Where the fields are.
struct Layout<'a> {
    header: Option<&'a Line>,
    columns: Vec<usize>,
    /// Those after the header.
    lines: &'a [Line],
}

impl Recording {
    /// Splits the file into cells, which are not yet read as numbers.
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { sheet: Sheet::read(path).with_context(|| failure(path))?, path: path.to_owned() })
    }

    /// Gives fields that have no names those of the header, with any units.
    pub fn name(&self, fields: &mut [Field]) -> Result<()> {
        let Layout { header, columns, .. } = self.layout(fields).with_context(|| failure(&self.path))?;
        let Some(header) = header.filter(|_| fields.iter().all(Field::is_unnamed)) else { return Ok(()) };
        for (field, column) in fields.iter_mut().zip(columns) {
            let Title { name, unit, .. } = Title::new(&header.cells[column]);
            if !name.is_empty() && any_number(name).is_none() {
                (field.name, field.unit) = (name.into(), unit.into());
            }
        }
        let names: Vec<_> =
            fields.iter().take(NAMES_SHOWN).map(|field| field.name.escape_debug().to_string()).collect();
        let rest = if fields.len() > NAMES_SHOWN { ", ..." } else { "" };
        eprintln!(
            "note: the network names no inputs, so they are taken to be, in this order: {}{rest}",
            names.join(", ")
        );
        Ok(())
    }

    /// With a header the columns are found by name, and others are ignored. With none they are
    /// `fields` in order. What is skipped is told on standard error.
    pub fn observations(&self, fields: &[Field]) -> Result<Vec<Vec<f32>>> {
        self.rows(fields, false).with_context(|| failure(&self.path))
    }

    /// [`Self::observations`], with a NaN for each reading that is missing or not finite.
    pub fn observations_with_gaps(&self, fields: &[Field]) -> Result<Vec<Vec<f32>>> {
        self.rows(fields, true).with_context(|| failure(&self.path))
    }

    fn layout(&self, fields: &[Field]) -> Result<Layout<'_>> {
        let lines = &self.sheet.lines[..];
        // Titles and settings may stand above the table, and have fewer numbers than its rows.
        let usual = lines
            .iter()
            .rev()
            .filter(|line| !line.is_comment)
            .take(MOST_TITLE_LINES)
            .map(Line::numbers)
            .max();
        let usual = usual.filter(|&numbers| numbers > 0).context("it holds no rows of numbers")?;
        let is_row = |line: &Line| {
            !line.is_comment && (2 * line.numbers() > usual || line.numbers() == line.cells.len())
        };
        let first_row = lines.iter().position(is_row).unwrap_or_default();
        let (above, width) = (&lines[..first_row.min(MOST_TITLE_LINES)], lines[first_row].cells.len());

        let named = |line: &Line| {
            let titles: Vec<Title> = line.cells.iter().map(|cell| Title::new(cell)).collect();
            fields
                .iter()
                .take(MOST_TITLE_LINES)
                .filter(|field| titles.iter().any(|title| title.distance(field).is_some()))
                .count()
        };
        let is_wide = |line: &Line| {
            line.cells.len() >= width && line.numbers() == 0 && !(line.is_comment && line.cells.len() > width)
        };
        let top = &lines[..lines.len().min(MOST_TITLE_LINES)];
        let by_names = top.iter().position(|line| {
            2 * line.numbers() < line.cells.len() && 2 * named(line) > fields.len().min(MOST_TITLE_LINES)
        });
        if let Some(index) = by_names.or_else(|| above.iter().position(is_wide)) {
            let columns = header::columns(&lines[index].cells, fields)
                .with_context(|| format!("line {}", lines[index].number))?;
            return Ok(Layout { header: Some(&lines[index]), columns, lines: &lines[index + 1..] });
        }
        let (Line { number, cells, .. }, start) =
            (&lines[first_row], above.iter().position(|line| line.cells.len() == width));
        let counted = cells.strip_prefix(&[String::new()]).unwrap_or(cells);
        ensure!(
            counted.len() < 2 || counted.iter().enumerate().any(|(column, cell)| *cell != column.to_string()),
            "line {number}: 0,1,... may be an observation or the column numbers that pandas writes: write it as 0.0,1.0,... or remove it"
        );
        Ok(Layout {
            header: None,
            columns: (0..fields.len()).collect(),
            lines: &lines[start.unwrap_or(first_row)..],
        })
    }

    fn rows(&self, fields: &[Field], allows_gaps: bool) -> Result<Vec<Vec<f32>>> {
        let Layout { header, columns, lines } = self.layout(fields)?;
        let width = header.map_or(fields.len(), |header| header.cells.len());
        let needed = columns.iter().max().map_or(0, |last| last + 1);
        let (mut numbers, mut rows) = (Numbers::between(self.sheet.delimiter), Vec::new());
        let units =
            lines.first().filter(|line| !line.is_comment && line.numbers() == 0 && line.cells.len() > 1);
        header.inspect(|header| self.warn_of_units(header, units, &columns, fields));
        for (index, line @ Line { number, cells, is_comment }) in lines.iter().enumerate() {
            // Joined files repeat their header, and some have a row of units below it.
            let is_text = line.numbers() == 0;
            if *is_comment
                || header.is_some_and(|header| header.cells == *cells)
                || (is_text && index == 0 && header.is_some())
            {
                continue;
            }
            if is_text && cells.len() != width {
                eprintln!(
                    "warning: line {number} of {} holds no number, and is skipped",
                    self.path.display()
                );
                continue;
            }
            let ends_in_a_number =
                |last: &String| any_number(last).is_none() && any_number(&format!("{last}0")).is_some();
            if (cells.len() < needed || cells.last().is_some_and(ends_in_a_number))
                && index + 1 == lines.len()
                && self.sheet.ends_abruptly
                && !rows.is_empty()
            {
                eprintln!("warning: line {number} of {} is cut short, and is skipped", self.path.display());
                continue;
            }
            let mut value = |(&column, field): (&usize, &Field)| {
                let cell = cells.get(column).map_or("", String::as_str);
                let is_gap = || {
                    GAPS.iter().any(|gap| cell.eq_ignore_ascii_case(gap))
                        || any_number(cell).is_some_and(|number| !number.is_finite())
                };
                Ok(if allows_gaps && is_gap() { f32::NAN } else { numbers.read(cell, &field.name)? as f32 })
            };
            let mut row = || {
                let fits = cells.len() <= width && (cells.len() >= needed || allows_gaps && header.is_some());
                let advice = if header.is_none() && cells.len() > width {
                    ": add a header, so that they are found by name"
                } else {
                    ""
                };
                ensure!(fits, "it has {} columns instead of {width}{advice}", cells.len());
                columns.iter().zip(fields).map(&mut value).collect::<Result<Vec<f32>>>()
            };
            rows.push(row().with_context(|| format!("line {number}"))?);
        }
        ensure!(!rows.is_empty(), "it holds no rows of numbers");
        Ok(rows)
    }

    fn warn_of_units(&self, header: &Line, units: Option<&Line>, columns: &[usize], fields: &[Field]) {
        for (&column, Field { name, unit: wanted, .. }) in columns.iter().zip(fields) {
            let Title { unit, .. } = Title::new(&header.cells[column]);
            let below = units.and_then(|units| units.cells.get(column)).filter(|_| unit.is_empty());
            let unit = below.map_or(unit, |below| below.trim_matches(['(', ')', '[', ']']));
            if !unit.is_empty() && !wanted.is_empty() && !unit.eq_ignore_ascii_case(wanted) {
                eprintln!(
                    "warning: {} has `{name}` in {unit}, and the policy takes it in {wanted}; nothing is converted",
                    self.path.display()
                );
            }
        }
    }
}

fn failure(path: &Path) -> String {
    format!("cannot read observations from {}", path.display())
}
