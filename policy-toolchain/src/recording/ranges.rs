//! Reads the file of `--input-range`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use simulator::Field;
use simulator::internal::suggestion;

use super::header::Title;
use super::units::check_unit;
use crate::table::{Line, Table};

const LOW: [&str; 3] = ["low", "min", "minimum"];
const HIGH: [&str; 3] = ["high", "max", "maximum"];

/// Reads a range for some fields. Each row is a field's name and its two bounds. Without names, there is a row for each
/// field in turn.
pub(crate) fn read_ranges(path: &Path, fields: &[Field]) -> Result<Vec<Option<[f32; 2]>>> {
    let read = || {
        let table = Table::open(path)?;
        let mut numbers = table.numbers();
        let lines = table.collect::<Result<Vec<_>>>()?;
        let mut ranges = vec![None; fields.len()];
        let rows: Vec<&Line> =
            lines.iter().filter(|line| !line.is_comment).skip_while(|line| line.numbers() == 0).collect();
        ensure!(!rows.is_empty(), "it holds no rows of numbers");
        let above = || lines.iter().take_while(|line| line.number < rows[0].number);
        let columns = above().find_map(named_columns);
        let unit_column = above().find_map(|line| column(line, &["unit", "units"]));
        // A header may give one unit for all bounds, as in `low (deg)`.
        let titles = above().flat_map(|line| &line.cells).map(|cell| Title::new(cell));
        let shared_units: Vec<&str> =
            titles.filter(|title| is_one_of(title, &[LOW, HIGH].concat())).map(|title| title.unit).collect();
        for (place, line) in rows.iter().enumerate() {
            let mut add = || {
                let named = columns
                    .map(|columns| columns.map(|column| line.cells.get(column).cloned().unwrap_or_default()));
                let (index, unit, bounds) = match named.as_ref().map_or(&line.cells[..], |cells| cells) {
                    [name, low, high] => {
                        let distances = fields
                            .iter()
                            .enumerate()
                            .filter_map(|(index, field)| Some((Title::new(name).distance(field)?, index)));
                        let unknown = || {
                            format!(
                                "no field is named `{name}`; {}",
                                suggestion(name, fields.iter().map(|field| &field.name))
                            )
                        };
                        let index = distances.min().with_context(unknown)?.1;
                        (index, Title::new(name).unit_for(&fields[index]), [low, high])
                    }
                    [low, high] if rows.len() == fields.len() => (place, "", [low, high]),
                    _ => bail!(
                        "write NAME,LOW,HIGH, or LOW,HIGH for each of the {} fields in turn",
                        fields.len()
                    ),
                };
                let listed = unit_column.and_then(|column| line.cells.get(column)).map_or("", |cell| cell);
                [unit, listed]
                    .iter()
                    .chain(&shared_units)
                    .try_for_each(|unit| check_unit(unit, &fields[index]))?;
                let name = &fields[index].name;
                let [low, high] =
                    [numbers.read(bounds[0], name)? as f32, numbers.read(bounds[1], name)? as f32];
                ensure!(low < high, "the low bound of `{name}` must come first, and be below the high one");
                ensure!(
                    fields[index].domain.choices().is_none(),
                    "`{name}` is discrete, and has no range to choose"
                );
                ensure!(ranges[index].replace([low, high]).is_none(), "`{name}` has a range already");
                Ok(())
            };
            add().with_context(|| format!("line {}", line.number))?;
        }
        Ok(ranges)
    };
    read().with_context(|| format!("cannot read ranges from {}", path.display()))
}

/// Returns where the name and the two bounds are, if the line is a header that tells.
fn named_columns(line: &Line) -> Option<[usize; 3]> {
    Some([column(line, &["name", "field", "input"])?, column(line, &LOW)?, column(line, &HIGH)?])
}

fn column(line: &Line, names: &[&str]) -> Option<usize> {
    line.cells.iter().position(|cell| is_one_of(&Title::new(cell), names))
}

fn is_one_of(title: &Title, names: &[&str]) -> bool {
    names.contains(&title.name.to_lowercase().as_str())
}
