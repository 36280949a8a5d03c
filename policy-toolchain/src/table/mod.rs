//! The one reader of users' tables: text as people, spreadsheets and data loggers save it, split into cells.

mod line;
mod numbers;
mod text;

use std::path::Path;

use anyhow::Result;

pub use line::Line;
use line::{DELIMITERS, split};
pub use numbers::Numbers;
pub(crate) use numbers::any_number;
use text::TextLine;
pub(crate) use text::TextLines;

/// The delimiter is judged from this many lines.
const SAMPLED_LINES: usize = 20;
/// This much of a file is read ahead.
const HEAD_BYTES: usize = 1 << 20;

/// A table's lines that are not blank. It iterates over them, from the first that is still in `head`.
pub struct Table {
    pub(crate) delimiter: u8,
    /// The lines that have been read ahead.
    head: std::vec::IntoIter<Line>,
    /// The names that rows put before their numbers, if they do. They then become the table's header.
    labels: Vec<String>,
    rest: TextLines,
}

impl Table {
    /// Opens a file, and reads enough of it to judge its form.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(TextLines::open(path)?, None)
    }

    /// With a `live_width`, this reads only up to the first row of that many fields and judges the form from it,
    /// as the writer may wait for an answer to each row.
    pub(crate) fn new(mut rest: TextLines, live_width: Option<usize>) -> Result<Self> {
        let mut texts = Vec::new();
        let mut bytes = 0;
        while (bytes < HEAD_BYTES || texts.len() < SAMPLED_LINES)
            && let Some(text) = rest.read()?
        {
            bytes += text.text.len();
            texts.push(text);
            let last = &texts[texts.len() - 1..];
            if let Some(width) = live_width
                && split(&last[0], likeliest_delimiter(last))?.looks_like_a_row(width)
            {
                break;
            }
        }
        let sampled = match live_width {
            Some(_) => 1,
            // Titles may outnumber the rows of a short file, but its last lines are rows.
            None if bytes < HEAD_BYTES => SAMPLED_LINES,
            None => texts.len(),
        };
        let delimiter = likeliest_delimiter(&texts[texts.len().saturating_sub(sampled)..]);
        let mut head = texts.iter().map(|text| split(text, delimiter)).collect::<Result<Vec<_>>>()?;
        // Spreadsheets add rows of empty cells.
        head.retain(|line| !line.cells.is_empty());
        let labels =
            common_labels(if live_width.is_some() { &head[head.len().saturating_sub(1)..] } else { &head });
        if !labels.is_empty() {
            head.iter_mut().for_each(|line| line.strip_labels(&labels));
            head.insert(0, Line { number: 0, cells: labels.clone(), is_comment: false, is_ended: true });
        }
        Ok(Self { delimiter, head: head.into_iter(), labels, rest })
    }

    /// Returns the lines that have been read ahead, without taking them.
    pub(crate) fn head(&self) -> &[Line] {
        self.head.as_slice()
    }

    /// Returns a reader for the numbers in this table's cells.
    pub fn numbers(&self) -> Numbers {
        Numbers::between(self.delimiter)
    }

    fn read_line(&mut self) -> Result<Option<Line>> {
        while let Some(text) = self.rest.read()? {
            let mut line = split(&text, self.delimiter)?;
            if !line.cells.is_empty() {
                line.strip_labels(&self.labels);
                return Ok(Some(line));
            }
        }
        Ok(None)
    }
}

impl Iterator for Table {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.head.next().map(Ok).or_else(|| self.read_line().transpose())
    }
}

/// Returns the delimiter that splits these lines into the most numbers.
fn likeliest_delimiter(sample: &[TextLine]) -> u8 {
    let merit = |delimiter: u8| {
        let lines = sample.iter().filter(|line| line.text.contains(char::from(delimiter)));
        let lines = lines.filter_map(|line| split(line, delimiter).ok());
        lines
            .filter(|line| !line.is_comment)
            .map(|line| line.numbers() + line.labelled().0.len())
            .sum::<usize>()
    };
    let merits = DELIMITERS.into_iter().map(|delimiter| (delimiter, merit(delimiter)));
    merits.filter(|&(_, merit)| merit > 0).max_by_key(|&(_, merit)| merit).map_or(b',', |(best, _)| best)
}

/// Returns the names with which most of the lines label their numbers, or none.
fn common_labels(lines: &[Line]) -> Vec<String> {
    let mut all: Vec<_> = lines.iter().map(|line| line.labelled().0).collect();
    all.sort();
    let common = all.chunk_by(PartialEq::eq).find(|same| 2 * same.len() > lines.len());
    common.map_or(Vec::new(), |same| same[0].clone())
}
