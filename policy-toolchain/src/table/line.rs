//! One line of a table, split into cells.

use anyhow::{Result, ensure};

use super::numbers::any_number;
use super::text::TextLine;

/// If two delimiters give equally many numbers, the later one wins, as a comma may be a decimal mark.
pub(super) const DELIMITERS: [u8; 5] = *b" ,|\t;";
const COMMENTS: [&str; 3] = ["#", "//", "%"];
/// After `#`, these begin a row with a bad cell, and not a comment.
const SPREADSHEET_ERRORS: [&str; 7] = ["DIV/0!", "N/A", "NAME?", "NULL!", "NUM!", "REF!", "VALUE!"];

/// A line that has at least one cell.
#[derive(Clone)]
pub struct Line {
    /// The line's number in the file, counted from 1.
    pub number: usize,
    /// A comment's mark is left out of these, as NumPy writes the header as a comment.
    pub cells: Vec<String>,
    /// Whether the line starts with a comment mark.
    pub is_comment: bool,
    /// Whether a line break follows the line.
    pub is_ended: bool,
}

impl Line {
    /// Counts the cells that are numbers.
    pub(crate) fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| any_number(cell).is_some()).count()
    }

    /// Returns whether another delimiter than the file's would make this a row of at least `width` numbers.
    pub(crate) fn is_row_of_another_form(&self, delimiter: u8, width: usize) -> bool {
        let text = self.cells.join(&char::from(delimiter).to_string());
        let text = TextLine { number: self.number, text, is_ended: true };
        let mut lines = DELIMITERS.iter().filter_map(|&delimiter| split(&text, delimiter).ok());
        lines.any(|line| line.numbers() >= width && 2 * line.numbers() > line.cells.len())
    }

    /// Returns whether this is a row of `width` fields rather than a title, as far as one line can tell.
    pub(super) fn looks_like_a_row(&self, width: usize) -> bool {
        let starts_with_a_number = self.cells.first().is_some_and(|cell| any_number(cell).is_some());
        let is_wide = self.numbers().max(self.labelled().0.len()) >= width;
        let is_damaged_row = self.cells.len() >= width || self.numbers() == self.cells.len();
        !self.is_comment && (is_wide || starts_with_a_number && is_damaged_row)
    }

    /// Returns the names and the numbers, if every cell is written as `tilt:0.1` or `tilt=0.1`, and otherwise none.
    pub(super) fn labelled(&self) -> (Vec<String>, Vec<String>) {
        let pair = |cell: &String| {
            let (name, value) = cell.split_once([':', '='])?;
            let is_labelled = name.starts_with(char::is_alphabetic) && any_number(value.trim()).is_some();
            is_labelled.then(|| (name.trim().to_owned(), value.trim().to_owned()))
        };
        self.cells.iter().map(pair).collect::<Option<_>>().unwrap_or_default()
    }

    /// Leaves only the numbers, if they are labelled with these names.
    pub(super) fn strip_labels(&mut self, labels: &[String]) {
        if !labels.is_empty()
            && let (names, values) = self.labelled()
            && names == labels
        {
            self.cells = values;
        }
    }
}

/// Splits a line into trimmed cells, without the empty ones at its end.
pub(super) fn split(
    &TextLine { number, text: ref line, is_ended }: &TextLine,
    delimiter: u8,
) -> Result<Line> {
    let comment = COMMENTS.iter().find_map(|mark| line.trim_start().strip_prefix(mark));
    let comment = comment.filter(|text| !SPREADSHEET_ERRORS.iter().any(|error| text.starts_with(error)));
    let line = comment.unwrap_or(line);
    // Arduino's serial monitor puts the time first.
    let is_time = |text: &str| text.contains(':') && !text.contains(char::is_alphabetic);
    let line = line.split_once(" -> ").filter(|(time, _)| is_time(time)).map_or(line, |(_, rest)| rest);
    let cell = |text: &str| text.trim().trim_matches('"').to_owned();
    let mut cells: Vec<String> = if delimiter == b' ' {
        line.split_whitespace().fold(Vec::new(), |mut cells: Vec<String>, word| {
            match cells.last_mut().filter(|_| word.starts_with(['(', '['])) {
                Some(title) => *title += word,
                None => cells.push(cell(word)),
            }
            cells
        })
    } else if line.contains('"') {
        let mut reader = csv::ReaderBuilder::new();
        let ended = format!("{line}\n");
        let record = reader
            .has_headers(false)
            .delimiter(delimiter)
            .from_reader(ended.as_bytes())
            .records()
            .next()
            .transpose()?;
        let record = record.unwrap_or_default();
        ensure!(
            comment.is_some() || !record.as_slice().contains('\n'),
            "line {number}: a quoted cell runs past the end of its line"
        );
        record.iter().map(cell).collect()
    } else {
        line.split(char::from(delimiter)).map(cell).collect()
    };
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    Ok(Line { number, cells, is_comment: comment.is_some(), is_ended })
}
