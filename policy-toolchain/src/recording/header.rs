//! Finds each field's column.

use anyhow::{Result, bail, ensure};
use simulator::Field;
use simulator::internal::suggestion;

/// A column with one of these names tells when a row was logged, and is no observation.
const BOOKKEEPING: [&str; 16] = [
    "",
    "t",
    "time",
    "times",
    "timems",
    "timeus",
    "timestamp",
    "date",
    "datetime",
    "millis",
    "micros",
    "index",
    "row",
    "sample",
    "step",
    "episode",
];

/// Numbered columns with one of these names are the observation, whatever stands beside them.
const STEMS: [&str; 6] = ["obs", "observation", "observations", "input", "state", "x"];

/// A column's title, which may end with a unit in brackets.
pub(super) struct Title<'a> {
    whole: &'a str,
    pub name: &'a str,
    pub unit: &'a str,
}

impl<'a> Title<'a> {
    pub(super) fn new(whole: &'a str) -> Self {
        let split = whole.strip_suffix([')', ']']).and_then(|open| open.rsplit_once(['(', '[']));
        let is_unit = |(_, unit): &(&str, &str)| unit.parse::<u32>().is_err();
        let (name, unit) = split.filter(is_unit).unwrap_or((whole, ""));
        Self { whole, name: name.trim(), unit: unit.trim() }
    }

    /// Returns how loosely this title names the field, which is zero for the same spelling, or `None` if it does not.
    pub(super) fn distance(&self, field: &Field) -> Option<usize> {
        let wanted = plain(&field.name);
        let with_unit = wanted.clone() + &plain(&field.unit);
        [
            self.whole == field.name,
            plain(self.whole) == wanted,
            plain(self.name) == wanted,
            // ROS writes `field.tilt`.
            self.name.rsplit_once('.').is_some_and(|(_, last)| plain(last) == wanted),
            plain(self.whole) == with_unit,
        ]
        .iter()
        .position(|&matches| matches && !wanted.is_empty() || self.whole == field.name)
    }

    /// Returns the unit in brackets, unless those brackets belong to the field's own name, as in `position[x]`.
    pub(super) fn unit_for(&self, field: &Field) -> &'a str {
        if plain(self.whole) == plain(&field.name) { "" } else { self.unit }
    }

    /// Returns the text and the number of a title such as `obs_3`.
    fn numbered(&self) -> Option<(String, usize)> {
        let plain = plain(self.name);
        let stem = plain.trim_end_matches(|letter: char| letter.is_ascii_digit());
        Some((stem.to_owned(), plain[stem.len()..].parse().ok()?))
    }
}

/// Keeps a name's letters and digits, in lower case, so that `Angular Velocity` matches `angular_velocity`.
fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// Returns each field's column, by its name. Fields that have none take the columns in order.
pub(super) fn columns(header: &[String], fields: &[Field]) -> Result<Vec<usize>> {
    let titles: Vec<Title> = header.iter().map(|cell| Title::new(cell)).collect();
    if fields.iter().all(Field::is_unnamed) {
        return in_order(&titles, fields.len());
    }
    let column = |field: &Field| {
        let distances: Vec<_> = titles.iter().map(|title| title.distance(field)).collect();
        let least = distances.iter().flatten().min().copied();
        match (0..titles.len())
            .filter(|&column| least.is_some() && distances[column] == least)
            .collect::<Vec<_>>()[..]
        {
            [column] => Ok(column),
            [] => bail!(
                "the header has no column `{}` ({}). Name the columns {}, or leave the header out",
                field.name,
                suggestion(&field.name, header),
                fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(",")
            ),
            _ => bail!("the header has more than one column `{}`", field.name),
        }
    };
    fields.iter().map(column).collect()
}

/// Returns the columns for unnamed fields: the one family of numbered titles that is as large as the observation, or
/// else all that are no bookkeeping.
fn in_order(titles: &[Title], count: usize) -> Result<Vec<usize>> {
    let mut numbered: Vec<_> =
        titles.iter().enumerate().filter_map(|(column, title)| Some((title.numbered()?, column))).collect();
    numbered.sort();
    let mut families: Vec<_> =
        numbered.chunk_by(|a, b| a.0.0 == b.0.0).filter(|family| family.len() == count).collect();
    let is_kept = |column: &usize| !BOOKKEEPING.contains(&plain(titles[*column].name).as_str());
    let columns: Vec<usize> = (0..titles.len()).filter(is_kept).collect();
    families.retain(|family| columns.len() == count || STEMS.contains(&family[0].0.0.as_str()));
    if let [family] = families[..] {
        ensure!(
            family.windows(2).all(|pair| pair[0].0 != pair[1].0),
            "the header has two columns with one name"
        );
        return Ok(family.iter().map(|(_, column)| *column).collect());
    }
    if titles.len() == count
        && let Some(column) = (0..count).find(|column| !is_kept(column))
    {
        bail!(
            "the policy takes {count} inputs, and the header has that many columns only with `{}`, which looks like a time or a count of rows: add the missing input, or name the inputs obs_0, obs_1 and so on",
            titles[column].whole.escape_debug()
        );
    }
    ensure!(
        columns.len() == count,
        "the policy takes {count} inputs, which have no names, and the header names {} columns: keep only the inputs, or name them obs_0, obs_1 and so on",
        columns.len()
    );
    Ok(columns)
}
