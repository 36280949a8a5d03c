//! A text file of numbers, split into cells as whoever saved it meant.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::numbers::any_number;
use super::text::{TextLine, TextLines};

/// Of two that give as many numbers, the later wins: a comma may be a decimal mark.
const DELIMITERS: [u8; 5] = *b" ,|\t;";
const COMMENTS: [&str; 3] = ["#", "//", "%"];
/// After `#`, these begin a row with a bad cell, and not a comment.
const SPREADSHEET_ERRORS: [&str; 7] = ["DIV/0!", "N/A", "NAME?", "NULL!", "NUM!", "REF!", "VALUE!"];
const SAMPLED_LINES: usize = 20;
/// The form of a file is judged from this much of its start.
const HEAD_BYTES: usize = 1 << 20;

/// The start of a file, and the means to read on.
pub(super) struct Sheet {
    pub delimiter: u8,
    /// The lines that have been read ahead, without the blank ones.
    pub lines: Vec<Line>,
    /// The names that rows put before their numbers, if they do.
    labels: Vec<String>,
    rest: TextLines,
}

#[derive(Clone)]
pub(super) struct Line {
    pub number: usize,
    /// Without the mark of a comment, which may be a header, as NumPy writes it.
    pub cells: Vec<String>,
    pub is_comment: bool,
    /// Whether a line break follows it.
    pub is_ended: bool,
}

impl Line {
    pub(super) fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| any_number(cell).is_some()).count()
    }

    pub(super) fn is_text(&self) -> bool {
        self.cells.iter().all(|cell| any_number(cell).is_none())
    }

    /// Whether another delimiter than the file's would make this a row of at least `width` numbers.
    pub(super) fn is_row_of_another_form(&self, delimiter: u8, width: usize) -> bool {
        let text = self.cells.join(&char::from(delimiter).to_string());
        let text = TextLine { number: self.number, text, is_ended: true };
        let mut lines = DELIMITERS.iter().filter_map(|&delimiter| split(&text, delimiter).ok());
        lines.any(|line| line.numbers() >= width && 2 * line.numbers() > line.cells.len())
    }

    /// Whether this is a row of `width` fields rather than a title, as far as one line can tell.
    fn looks_like_a_row(&self, width: usize) -> bool {
        let starts_with_a_number = self.cells.first().is_some_and(|cell| any_number(cell).is_some());
        let is_wide = self.numbers().max(self.labels().len()) >= width;
        let is_damaged_row = self.cells.len() >= width || self.numbers() == self.cells.len();
        !self.is_comment && (is_wide || starts_with_a_number && is_damaged_row)
    }

    /// Each cell's name and number, if all are written as `tilt:0.1` or `tilt=0.1`.
    fn labels(&self) -> Vec<(&str, &str)> {
        let is_labelled = |(name, value): &(&str, &str)| {
            name.starts_with(char::is_alphabetic) && any_number(value.trim()).is_some()
        };
        let pairs = self.cells.iter().map(|cell| cell.split_once([':', '=']).filter(is_labelled));
        pairs.collect::<Option<_>>().unwrap_or_default()
    }

    fn label_names(&self) -> Vec<&str> {
        self.labels().iter().map(|(name, _)| name.trim()).collect()
    }

    fn strip_labels(&mut self, names: &[String]) {
        if !names.is_empty() && self.label_names() == names {
            self.cells = self.labels().iter().map(|(_, value)| value.trim().to_owned()).collect();
        }
    }
}

impl Sheet {
    /// Reads a whole file into [`Self::lines`].
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut sheet = Self::read_ahead(TextLines::open(path)?)?;
        while let Some(line) = sheet.read_line()? {
            sheet.lines.push(line);
        }
        Ok(sheet)
    }

    /// Reads enough of a file to judge its form.
    pub(super) fn read_ahead(mut rest: TextLines) -> Result<Self> {
        let mut head = Vec::new();
        let mut bytes = 0;
        while (bytes < HEAD_BYTES || head.len() < SAMPLED_LINES)
            && let Some(line) = rest.read()?
        {
            bytes += line.text.len();
            head.push(line);
        }
        // Titles may outnumber the rows of a short file, but its last lines are rows.
        let skipped = if bytes < HEAD_BYTES { head.len().saturating_sub(SAMPLED_LINES) } else { 0 };
        let delimiter = likeliest_delimiter(&head[skipped..]);
        let lines = split_all(&head, delimiter)?;
        Ok(Self::new(delimiter, common_labels(&lines), lines, rest))
    }

    /// Reads up to the first row of `width` fields and judges the form from it, as the next row may
    /// not come until that one is answered.
    pub(super) fn read_to_first_row(mut rest: TextLines, width: usize) -> Result<Self> {
        let mut head = Vec::new();
        let mut bytes = 0;
        while (bytes < HEAD_BYTES || head.len() < SAMPLED_LINES)
            && let Some(line) = rest.read()?
        {
            let is_row =
                split(&line, likeliest_delimiter(std::slice::from_ref(&line)))?.looks_like_a_row(width);
            bytes += line.text.len();
            head.push(line);
            if is_row {
                break;
            }
        }
        let delimiter = likeliest_delimiter(&head[head.len().saturating_sub(1)..]);
        let lines = split_all(&head, delimiter)?;
        Ok(Self::new(delimiter, common_labels(&lines[lines.len().saturating_sub(1)..]), lines, rest))
    }

    /// Any labels become a header.
    fn new(delimiter: u8, labels: Vec<String>, mut lines: Vec<Line>, rest: TextLines) -> Self {
        if !labels.is_empty() {
            lines.iter_mut().for_each(|line| line.strip_labels(&labels));
            lines.insert(0, Line { number: 0, cells: labels.clone(), is_comment: false, is_ended: true });
        }
        Self { delimiter, lines, labels, rest }
    }

    /// Returns the next line after those that were read ahead.
    pub(super) fn read_line(&mut self) -> Result<Option<Line>> {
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

fn likeliest_delimiter(sample: &[TextLine]) -> u8 {
    let merit = |delimiter: u8| {
        let lines = sample.iter().filter(|line| line.text.contains(char::from(delimiter)));
        let lines = lines.filter_map(|line| split(line, delimiter).ok());
        lines.filter(|line| !line.is_comment).map(|line| line.numbers() + line.labels().len()).sum::<usize>()
    };
    let merits = DELIMITERS.into_iter().map(|delimiter| (delimiter, merit(delimiter)));
    merits.filter(|&(_, merit)| merit > 0).max_by_key(|&(_, merit)| merit).map_or(b',', |(best, _)| best)
}

/// The names with which most of the lines label their numbers, or none.
fn common_labels(lines: &[Line]) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    for line in lines {
        *counts.entry(line.label_names()).or_default() += 1;
    }
    let common = counts.into_iter().find(|(_, count)| 2 * count > lines.len());
    common.into_iter().flat_map(|(names, _)| names).map(str::to_owned).collect()
}

fn split_all(texts: &[TextLine], delimiter: u8) -> Result<Vec<Line>> {
    let mut lines = texts.iter().map(|text| split(text, delimiter)).collect::<Result<Vec<_>>>()?;
    // Spreadsheets add rows of empty cells.
    lines.retain(|line| !line.cells.is_empty());
    Ok(lines)
}

fn split(&TextLine { number, text: ref line, is_ended }: &TextLine, delimiter: u8) -> Result<Line> {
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
    Ok(Line { number, cells, is_comment: comment.is_some(), is_ended })
}
