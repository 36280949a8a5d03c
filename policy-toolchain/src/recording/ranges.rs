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
        for (place, line) in rows.iter().enumerate() {
            let mut add = || {
                let (index, bounds) = match &line.cells[..] {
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
