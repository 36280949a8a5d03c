//! A text file of numbers, split into cells as whoever saved it meant.

use std::path::Path;

use anyhow::{Result, ensure};

use super::numbers::any_number;
use crate::file::read_text;

/// Of two that give as many numbers, the later wins: a comma may be a decimal mark.
const DELIMITERS: [u8; 5] = *b" ,|\t;";
const COMMENTS: [&str; 3] = ["#", "//", "%"];
/// After `#`, these begin a row with a bad cell, and not a comment.
const SPREADSHEET_ERRORS: [&str; 7] = ["DIV/0!", "N/A", "NAME?", "NULL!", "NUM!", "REF!", "VALUE!"];
const SAMPLED_LINES: usize = 20;

pub(super) struct Sheet {
    pub delimiter: u8,
    /// Those that are not blank.
    pub lines: Vec<Line>,
    /// Whether the last line lacks its line break.
    pub ends_abruptly: bool,
}

pub(super) struct Line {
    pub number: usize,
    /// Without the mark of a comment, which may be a header, as NumPy writes it.
    pub cells: Vec<String>,
    pub is_comment: bool,
}

impl Line {
    pub(super) fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| any_number(cell).is_some()).count()
    }

    /// Each cell's name and number, if all are written as `tilt:0.1` or `tilt=0.1`.
    fn labels(&self) -> Vec<(&str, &str)> {
        let is_labelled = |(name, value): &(&str, &str)| {
            name.starts_with(char::is_alphabetic) && any_number(value.trim()).is_some()
        };
        let pairs = self.cells.iter().map(|cell| cell.split_once([':', '=']).filter(is_labelled));
        pairs.collect::<Option<_>>().unwrap_or_default()
    }
}

/// Where most lines label every number alike, the labels become a header.
fn lift_labels(lines: &mut Vec<Line>) {
    let names =
        |line: &Line| line.labels().iter().map(|(name, _)| name.trim().to_owned()).collect::<Vec<_>>();
    let cells = lines.get(lines.len() / 2).map(names).unwrap_or_default();
    if cells.is_empty() || 2 * lines.iter().filter(|line| names(line) == cells).count() <= lines.len() {
        return;
    }
    for line in lines.iter_mut().filter(|line| names(line) == cells) {
        line.cells = line.labels().iter().map(|(_, value)| value.trim().to_owned()).collect();
    }
    lines.insert(0, Line { number: 0, cells, is_comment: false });
}

impl Sheet {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        // A logger that loses power leaves zeros at the end.
        let written = (1..)
            .zip(text.lines().map(|line| line.trim_matches('\0')))
            .filter(|(_, line)| !line.trim().is_empty());
        let written: Vec<(usize, &str)> = written.collect();
        let sample = &written[written.len().saturating_sub(SAMPLED_LINES)..];
        let merit = |&delimiter: &u8| {
            let lines = sample.iter().filter(|(_, line)| line.contains(char::from(delimiter)));
            let lines = lines.filter_map(|&(number, line)| split(number, line, delimiter).ok());
            lines
                .filter(|line| !line.is_comment)
                .map(|line| line.numbers() + line.labels().len())
                .sum::<usize>()
        };
        let delimiter =
            DELIMITERS.into_iter().filter(|delimiter| merit(delimiter) > 0).max_by_key(merit).unwrap_or(b',');
        let mut lines = written
            .iter()
            .map(|&(number, line)| split(number, line, delimiter))
            .collect::<Result<Vec<_>>>()?;
        // Spreadsheets add rows of empty cells.
        lines.retain(|line| !line.cells.is_empty());
        lift_labels(&mut lines);
        Ok(Self { delimiter, lines, ends_abruptly: !text.ends_with("\n\n") })
    }
}

fn split(number: usize, line: &str, delimiter: u8) -> Result<Line> {
    let comment = COMMENTS.iter().find_map(|mark| line.trim_start().strip_prefix(mark));
    let comment = comment.filter(|text| !SPREADSHEET_ERRORS.iter().any(|error| text.starts_with(error)));
    let line = comment.unwrap_or(line);
    // Arduino's serial monitor puts the time first.
    let line = line.split_once(" -> ").filter(|(time, _)| time.contains(':')).map_or(line, |(_, rest)| rest);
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
    Ok(Line { number, cells, is_comment: comment.is_some() })
}
