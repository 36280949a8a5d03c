//! Reads learning curves from CSV, as the trainer or a spreadsheet saved them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::internal::{Line, Numbers, Table};

const REQUIRED: [&str; 5] = ["Env", "TotalEnvInteracts", "AvgEpRet", "SurrObj", "Seed"];
const ENTROPY: &str = "EntCoef";
/// The header must be among this many lines at the start.
const MAX_TITLE_LINES: usize = 100;

pub(super) struct Row {
    pub env: String,
    pub method: String,
    pub entropy_bonus: Option<f64>,
    pub seed: u64,
    pub steps: u64,
    pub mean_return: f64,
}

pub(super) fn read(path: &Path) -> Result<Vec<Row>> {
    let mut table = Table::open(path)?;
    let header = find_header(&mut table)?;
    let mut layout =
        Layout::new(header.cells, table.numbers()).with_context(|| format!("line {}", header.number))?;
    let mut rows = Vec::new();
    for line in table {
        let line = line?;
        // Joined files repeat their header. A line that is as wide as a row is never taken for a comment.
        let is_comment = line.is_comment && line.cells.len() != layout.header.len();
        if line.cells != layout.header && !is_comment {
            rows.push(layout.row(&line).with_context(|| format!("line {}", line.number))?);
        }
    }
    ensure!(!rows.is_empty(), "it has no rows below its header");
    Ok(rows)
}

fn columns_named<'a>(header: &'a [String], name: &'a str) -> impl Iterator<Item = usize> {
    (0..header.len()).filter(move |&column| header[column].eq_ignore_ascii_case(name))
}

/// Reads up to the first line that names two of the columns, and returns it.
fn find_header(table: &mut Table) -> Result<Line> {
    for line in table.take(MAX_TITLE_LINES) {
        let line = line?;
        if REQUIRED.iter().flat_map(|name| columns_named(&line.cells, name)).count() >= 2 {
            return Ok(line);
        }
    }
    bail!("none of its first {MAX_TITLE_LINES} lines is a header with the columns {}", REQUIRED.join(","))
}

struct Layout {
    header: Vec<String>,
    required: [usize; 5],
    entropy: Option<usize>,
    numbers: Numbers,
}

impl Layout {
    fn new(header: Vec<String>, numbers: Numbers) -> Result<Self> {
        let find = |name: &str| match columns_named(&header, name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            _ => bail!("the header has more than one column `{name}`"),
        };
        let mut required = [0; 5];
        for (column, name) in required.iter_mut().zip(REQUIRED) {
            *column = find(name)?.with_context(|| format!("the header has no column `{name}`"))?;
        }
        Ok(Self { required, entropy: find(ENTROPY)?, numbers, header })
    }

    fn row(&mut self, Line { cells, is_comment, .. }: &Line) -> Result<Row> {
        ensure!(!is_comment, "it may be a row or a comment: remove it, or put its first cell in quotes");
        ensure!(
            cells.len() <= self.header.len(),
            "it has {} cells, and the header {}",
            cells.len(),
            self.header.len()
        );
        let cell = |column: usize| {
            let text = cells.get(column).map(String::as_str).filter(|text| !text.is_empty());
            text.with_context(|| format!("`{}` is empty", self.header[column]))
        };
        let [env, steps, mean_return, method, seed] = self.required.map(cell);
        let entropy = self.entropy.map(cell);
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
