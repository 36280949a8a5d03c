//! Reads the file of `--input-range`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use simulator::Field;
use simulator::internal::suggestion;

use super::header::Title;
use super::numbers::Numbers;
use super::sheet::{Line, Sheet};

/// Each row is a field's name and its two bounds. Without names, there is a row for each field in turn.
pub fn read_ranges(path: &Path, fields: &[Field]) -> Result<Vec<Option<[f32; 2]>>> {
    let read = || {
        let sheet = Sheet::read(path)?;
        let (mut numbers, mut ranges) = (Numbers::between(sheet.delimiter), vec![None; fields.len()]);
        let rows: Vec<&Line> = sheet
            .lines
            .iter()
            .filter(|line| !line.is_comment)
            .skip_while(|line| line.numbers() == 0)
            .collect();
        ensure!(!rows.is_empty(), "it holds no rows of numbers");
        let columns =
            sheet.lines.iter().take_while(|line| line.number < rows[0].number).find_map(named_columns);
        for (place, line) in rows.iter().enumerate() {
            let mut add = || {
                let named = columns
                    .map(|columns| columns.map(|column| line.cells.get(column).cloned().unwrap_or_default()));
                let (index, bounds) = match named.as_ref().map_or(&line.cells[..], |cells| cells) {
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
                        (distances.min().with_context(unknown)?.1, [low, high])
                    }
                    [low, high] if rows.len() == fields.len() => (place, [low, high]),
                    _ => bail!(
                        "write NAME,LOW,HIGH, or LOW,HIGH for each of the {} fields in turn",
                        fields.len()
                    ),
                };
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

/// Where the name and the two bounds are, if the line is a header that tells.
fn named_columns(line: &Line) -> Option<[usize; 3]> {
    let column =
        |titles: [&str; 3]| line.cells.iter().position(|cell| titles.contains(&cell.to_lowercase().as_str()));
    Some([
        column(["name", "field", "input"])?,
        column(["low", "min", "minimum"])?,
        column(["high", "max", "maximum"])?,
    ])
}
