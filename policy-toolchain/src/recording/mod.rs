//! Reads observations from a table: finds each field's column, checks its unit, and skips what is no row.

mod header;
mod layout;
mod ranges;
mod rows;
mod sample;
mod units;

use std::path::Path;

use anyhow::{Context, Result};
use simulator::Field;

use crate::observer::Observer;
use crate::table::{Table, TextLines, any_number};
use header::Title;
use layout::Layout;
pub(crate) use ranges::read_ranges;
use rows::Rows;
use sample::Sample;

const MAX_NAMES_SHOWN: usize = 12;

/// A file with one observation in each row. It is read once, and may have any size.
pub struct Recording<'a> {
    /// What messages call the file.
    source: String,
    table: Table,
    observer: &'a dyn Observer,
}

impl<'a> Recording<'a> {
    /// Opens a file, and reads enough of it to judge its form. The path `-` is standard input.
    pub fn read(path: &Path, observer: &'a dyn Observer) -> Result<Self> {
        Self::open(path, None, observer)
    }

    /// Opens a file whose writer may wait for an answer to each row, and so reads nothing ahead.
    pub fn read_live(path: &Path, fields: &[Field], observer: &'a dyn Observer) -> Result<Self> {
        Self::open(path, Some(fields.len()), observer)
    }

    /// Returns whether a path stands for standard input.
    pub fn is_standard_input(path: &Path) -> bool {
        path == "-"
    }

    fn open(path: &Path, live_width: Option<usize>, observer: &'a dyn Observer) -> Result<Self> {
        let (source, text) = match Self::is_standard_input(path) {
            true => ("standard input".to_owned(), TextLines::standard_input()),
            false => (path.display().to_string(), TextLines::open(path)),
        };
        let table = text.and_then(|text| Table::new(text, live_width)).with_context(|| failure(&source))?;
        Ok(Self { source, table, observer })
    }

    /// Returns the most numbers that any of the first rows holds.
    pub(crate) fn width(&self) -> usize {
        self.table.head().iter().map(|line| line.numbers()).max().unwrap_or(0)
    }

    /// Gives fields that have no names those of the header, with any units.
    pub(crate) fn name(&self, fields: &mut [Field]) -> Result<()> {
        let Layout { header, columns, .. } =
            Layout::find(self.table.head(), fields).with_context(|| failure(&self.source))?;
        let Some(header) = header.filter(|_| fields.iter().all(Field::is_unnamed)) else { return Ok(()) };
        for (field, column) in fields.iter_mut().zip(columns) {
            let Title { name, unit, .. } = Title::new(&header.cells[column]);
            if !name.is_empty() && any_number(name).is_none() {
                (field.name, field.unit) = (name.into(), unit.into());
            }
        }
        let names: Vec<_> =
            fields.iter().take(MAX_NAMES_SHOWN).map(|field| field.name.escape_debug().to_string()).collect();
        let rest = if fields.len() > MAX_NAMES_SHOWN { ", ..." } else { "" };
        self.observer.note(format!(
            "the network names no inputs, so they are taken to be, in this order: {}{rest}",
            names.join(", ")
        ));
        Ok(())
    }

    /// Reads the observations in turn. With a header the columns are found by name, and others are
    /// ignored. With none they are `fields` in order. What is skipped is reported to the observer.
    pub fn rows(self, fields: &'a [Field]) -> Result<impl Iterator<Item = Result<Vec<f32>>>> {
        Rows::new(self, fields, false)
    }

    /// Reads the observations as [`Self::rows`] does, but with a NaN for each reading that is missing or not finite.
    pub(crate) fn rows_with_gaps(
        self,
        fields: &'a [Field],
    ) -> Result<impl Iterator<Item = Result<Vec<f32>>>> {
        Rows::new(self, fields, true)
    }

    /// Returns the rows to calibrate on, in their order: all of a short file, and a sample of a long one.
    pub fn observations(self, fields: &[Field]) -> Result<Vec<Vec<f32>>> {
        let source = self.source.clone();
        let observer = self.observer;
        let mut sample = Sample::new(fields.len());
        for row in self.rows(fields)? {
            sample.add(row?);
        }
        let seen = sample.seen();
        let rows = sample.into_rows();
        if rows.len() < seen {
            observer
                .note(format!("calibrating on a sample of {} of the {seen} rows of {source}", rows.len()));
        }
        Ok(rows)
    }
}

fn failure(source: &str) -> String {
    format!("cannot read observations from {source}")
}
