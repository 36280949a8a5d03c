//! Reads learning curves from CSV, as the trainer or a spreadsheet saved them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use policy_toolchain::internal::{Numbers, read_text};

const REQUIRED: [&str; 5] = ["Env", "TotalEnvInteracts", "AvgEpRet", "SurrObj", "Seed"];
const ENTROPY: &str = "EntCoef";

pub(super) struct Row {
    pub env: String,
    pub method: String,
    pub entropy_bonus: Option<f64>,
    pub seed: u64,
    pub steps: u64,
    pub mean_return: f64,
}

pub(super) fn read(path: &Path) -> Result<Vec<Row>> {
    let text = read_text(path)?;
    let (first, header, delimiter) = find_header(&text)?;
    let rest: String = text.split_inclusive('\n').skip(first).collect();
    let mut layout = Layout::new(header, delimiter).with_context(|| format!("line {first}"))?;
    let (mut reader, mut record, mut rows) = (reader(&rest, delimiter), StringRecord::new(), Vec::new());
    while reader.read_record(&mut record)? {
        // Spreadsheets add rows of empty cells, and joined files repeat their header.
        if record.iter().any(|cell| !cell.is_empty()) && record != layout.header {
            let line = first as u64 + reader.position().line() - 1;
            rows.push(layout.row(&record).with_context(|| format!("line {line}"))?);
        }
    }
    ensure!(!rows.is_empty(), "it has no rows below its header");
    Ok(rows)
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
}

fn columns_named<'a>(header: &'a StringRecord, name: &'a str) -> impl Iterator<Item = usize> {
    (0..header.len()).filter(move |&column| header[column].eq_ignore_ascii_case(name))
}

/// The first line that names two of the columns: its number, its cells, and what separates them.
fn find_header(text: &str) -> Result<(usize, StringRecord, u8)> {
    const MOST_TITLE_LINES: usize = 100;
    for (number, line) in (1..=MOST_TITLE_LINES).zip(text.lines()) {
        for delimiter in *b",;\t" {
            let cells = reader(line, delimiter).records().next().transpose()?.unwrap_or_default();
            if REQUIRED.iter().flat_map(|name| columns_named(&cells, name)).count() >= 2 {
                return Ok((number, cells, delimiter));
            }
        }
    }
    bail!("none of its first {MOST_TITLE_LINES} lines is a header with the columns {}", REQUIRED.join(","))
}

struct Layout {
    header: StringRecord,
    required: [usize; 5],
    entropy: Option<usize>,
    numbers: Numbers,
}

impl Layout {
    fn new(header: StringRecord, delimiter: u8) -> Result<Self> {
        let find = |name: &str| match columns_named(&header, name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            _ => bail!("the header has more than one column `{name}`"),
        };
        let mut required = [0; 5];
        for (column, name) in required.iter_mut().zip(REQUIRED) {
            *column = find(name)?.with_context(|| format!("the header has no column `{name}`"))?;
        }
        Ok(Self { required, entropy: find(ENTROPY)?, numbers: Numbers::between(delimiter), header })
    }

    fn row(&mut self, record: &StringRecord) -> Result<Row> {
        let width = |record: &StringRecord| {
            record.len() - record.iter().rev().take_while(|cell| cell.is_empty()).count()
        };
        let (found, expected) = (width(record), width(&self.header));
        ensure!(found <= expected, "it has {found} cells, and the header {expected}");
        ensure!(!record.as_slice().contains('\n'), "a quoted cell runs over the end of a line");
        let cell = |column: usize| {
            let text = record.get(column).filter(|text| !text.is_empty());
            text.with_context(|| format!("`{}` is empty", &self.header[column]))
        };
        let ([env, steps, mean_return, method, seed], entropy) =
            (self.required.map(cell), self.entropy.map(cell));
        Ok(Row {
            env: env?.to_owned(),
            method: method?.to_owned(),
            seed: self.whole(seed?, REQUIRED[4])?,
            steps: self.whole(steps?, REQUIRED[1])?,
            mean_return: self.numbers.read(mean_return?, REQUIRED[2])?,
            entropy_bonus: entropy.map(|text| self.numbers.read(text?, ENTROPY)).transpose()?,
        })
    }

    fn whole(&mut self, text: &str, name: &str) -> Result<u64> {
        let may_be_grouped = text
            .split(['.', ','])
            .nth(1)
            .is_some_and(|digits| digits.len() == 3 && digits.parse::<u32>().is_ok());
        ensure!(!may_be_grouped, "`{name}` is `{text:.40}`: write it with no mark between the thousands");
        let number = self.numbers.read(text, name)?;
        ensure!(number as u64 as f64 == number, "`{name}` is `{text:.40}`, which is not a whole number");
        Ok(text.parse().unwrap_or(number as u64))
    }
}
