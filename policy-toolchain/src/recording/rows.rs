//! Turns the lines of a table into observations.

use anyhow::{Context, Result, ensure};
use simulator::Field;

use super::header::{self, Title};
use super::layout::Layout;
use super::units::{check_unit, is_same_unit};
use super::{Recording, failure};
use crate::observer::Observer;
use crate::progress::check_interrupt;
use crate::table::{Line, Numbers, Table, any_number};

/// What loggers write for a reading that they do not have.
const GAPS: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "null", "none", "ovf"];

/// The observations of a [`Recording`]. An error names its line.
pub(super) struct Rows<'a> {
    source: String,
    fields: &'a [Field],
    allows_gaps: bool,
    layout: Layout,
    table: Table,
    observer: &'a dyn Observer,
    numbers: Numbers,
    /// Whether the last line was a header, so that a row of units may come next.
    follows_header: bool,
    has_rows: bool,
}

impl<'a> Rows<'a> {
    pub(super) fn new(recording: Recording<'a>, fields: &'a [Field], allows_gaps: bool) -> Result<Self> {
        let Recording { source, mut table, observer } = recording;
        let layout = Layout::find(table.head(), fields).with_context(|| failure(&source))?;
        table.by_ref().take(layout.start).for_each(drop);
        let rows = Self {
            source,
            fields,
            allows_gaps,
            numbers: table.numbers(),
            follows_header: layout.header.is_some(),
            has_rows: false,
            layout,
            table,
            observer,
        };
        if let Some(header) = &rows.layout.header {
            let checked = rows.check_titles(header).with_context(|| format!("line {}", header.number));
            checked.with_context(|| failure(&rows.source))?;
        }
        Ok(rows)
    }

    fn read(&mut self) -> Result<Option<Vec<f32>>> {
        while let Some(line) = self.table.next().transpose()? {
            check_interrupt(self.observer)?;
            let context = || format!("line {}", line.number);
            if !self.skips(&line).with_context(context)? {
                self.has_rows = true;
                return self.observation(&line).with_context(context).map(Some);
            }
        }
        ensure!(self.has_rows, "it holds no rows of numbers");
        Ok(None)
    }

    /// Returns whether a line is no row. Fails on one that changes what the rows mean.
    fn skips(&mut self, line: &Line) -> Result<bool> {
        let Line { number, cells, .. } = line;
        let follows_header = std::mem::take(&mut self.follows_header);
        let is_text = line.numbers() == 0;
        // Joined files repeat their header.
        if self.layout.header.as_ref().is_some_and(|header| header.cells == *cells)
            || is_text && self.is_header(line)?
        {
            self.follows_header = true;
            return Ok(true);
        }
        if line.is_comment {
            return Ok(true);
        }
        if is_text && (follows_header || cells.len() != self.width()) {
            ensure!(
                !line.is_row_of_another_form(self.table.delimiter, self.fields.len()),
                "its columns are not separated by {:?}, as those of the other rows are",
                char::from(self.table.delimiter)
            );
            match follows_header {
                true => self.check_row_of_units(line)?,
                false => self
                    .observer
                    .warn(format!("line {number} of {} holds no number, and is skipped", self.source)),
            }
            return Ok(true);
        }
        let stops_in_a_number =
            |last: &String| any_number(last).is_none() && any_number(&format!("{last}0")).is_some();
        let is_cut_short = !line.is_ended
            && self.has_rows
            && (cells.len() < self.needed() || cells.last().is_some_and(stops_in_a_number));
        if is_cut_short {
            self.observer.warn(format!("line {number} of {} is cut short, and is skipped", self.source));
        }
        Ok(is_cut_short)
    }

    /// Returns whether a line among the rows names every field. It must then agree with the rows above it.
    fn is_header(&self, line: &Line) -> Result<bool> {
        if line.cells.len() < self.fields.len() || self.fields.iter().all(Field::is_unnamed) {
            return Ok(false);
        }
        let Ok(columns) = header::columns(&line.cells, self.fields) else { return Ok(false) };
        // A comment may mention the fields in passing, but a header is as wide as the rows.
        if line.is_comment && line.cells.len() != self.width() {
            return Ok(false);
        }
        ensure!(
            columns == self.layout.columns,
            "this header has the fields in other columns than the rows above it: split the file here"
        );
        self.check_titles(line).map(|()| true)
    }

    fn check_titles(&self, header: &Line) -> Result<()> {
        self.columns().try_for_each(|(column, field)| {
            check_unit(Title::new(&header.cells[column]).unit_for(field), field)
        })
    }

    fn check_row_of_units(&self, line: &Line) -> Result<()> {
        let stated =
            |column: usize| line.cells.get(column).map(|cell| cell.trim_matches(['(', ')', '[', ']']));
        let with_units = || self.columns().filter(|(_, field)| !field.unit.is_empty());
        // A logger's message may stand here too, and does not line up with the columns.
        let lines_up = (2..=self.width()).contains(&line.cells.len())
            && with_units().all(|(column, _)| stated(column).is_some());
        let is_units = lines_up
            || line
                .cells
                .iter()
                .all(|cell| cell.is_empty() || cell.ends_with([')', ']']) && cell.starts_with(['(', '[']))
            || with_units()
                .any(|(column, field)| stated(column).is_some_and(|unit| is_same_unit(unit, &field.unit)));
        if !is_units {
            return Ok(());
        }
        with_units().try_for_each(|(column, field)| check_unit(stated(column).unwrap_or_default(), field))
    }

    fn observation(&mut self, Line { cells, .. }: &Line) -> Result<Vec<f32>> {
        let width = self.width();
        let has_header = self.layout.header.is_some();
        let hint = if !has_header && cells.len() > width {
            ": add a header, so that they are found by name"
        } else {
            ""
        };
        ensure!(
            cells.len() <= width && (cells.len() >= self.needed() || self.allows_gaps && has_header),
            "it has {} columns instead of {width}{hint}",
            cells.len()
        );
        let mut row = Vec::with_capacity(self.fields.len());
        for (&column, field) in self.layout.columns.iter().zip(self.fields) {
            let cell = cells.get(column).map_or("", String::as_str);
            row.push(match self.allows_gaps && is_gap(cell) {
                true => f32::NAN,
                false => self.numbers.read(cell, &field.name)? as f32,
            });
        }
        Ok(row)
    }

    fn columns(&self) -> impl Iterator<Item = (usize, &Field)> {
        self.layout.columns.iter().copied().zip(self.fields)
    }

    /// Returns the most cells that a row may have.
    fn width(&self) -> usize {
        self.layout.header.as_ref().map_or(self.fields.len(), |header| header.cells.len())
    }

    /// Returns the fewest cells that hold every field.
    fn needed(&self) -> usize {
        self.layout.columns.iter().max().map_or(0, |last| last + 1)
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().with_context(|| failure(&self.source)).transpose()
    }
}

fn is_gap(cell: &str) -> bool {
    GAPS.iter().any(|gap| cell.eq_ignore_ascii_case(gap))
        || any_number(cell).is_some_and(|number| !number.is_finite())
}
