//! `--set` with several values, and every combination of them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use toml::Value;

use crate::algorithms::AlgorithmEntry;
use crate::config::Schema;

const MAX_POINTS: usize = 10_000;
/// The keys that a sweep sets itself, each with the flag to use instead of `--set`.
const RESERVED: [(&str, &str); 4] = [("env", "-e"), ("algo", "-a"), ("seed", "-s"), ("threads", "--threads")];

/// A grid of settings. It holds each key's values, both as typed and as parsed.
pub(super) struct Grid {
    schema: &'static Schema,
    values: BTreeMap<String, Vec<(String, Value)>>,
}

/// One combination of the grid's values.
#[derive(Clone, Default)]
pub(crate) struct Point {
    /// The point's settings, each written as `KEY=VALUE`.
    pub settings: Vec<String>,
    /// The settings that tell this point from the other points.
    pub variant: String,
}

impl Point {
    /// Returns this point with the settings of `later` added, which take precedence.
    pub(super) fn then(&self, later: &Self) -> Self {
        let variant = format!("{} {}", self.variant, later.variant).trim().to_owned();
        Self { settings: [&self.settings[..], &later.settings].concat(), variant }
    }
}

impl Grid {
    pub(super) fn new(schema: &'static Schema) -> Self {
        Self { schema, values: BTreeMap::new() }
    }

    /// Adds `KEY=VALUE,...`. A key that is given again gains values.
    pub(super) fn add(&mut self, setting: &str) -> Result<()> {
        ensure!(!setting.contains(char::is_control), "{setting:?} must be one line of text");
        let (written, text) =
            setting.split_once('=').with_context(|| format!("`{setting}` is not KEY=VALUE"))?;
        let read =
            |text: &str| self.schema.canonical(written.trim(), text.trim().trim_matches(['"', '\'']).into());
        // A text that a single run would accept is one value, so `hidden=64,64` is one network.
        let texts = if read(text).is_ok() { vec![text] } else { split(text) };
        for text in texts {
            let (key, value) = read(text)?;
            if let Some((_, flag)) = RESERVED.iter().find(|(reserved, _)| *reserved == key) {
                bail!("a sweep sets `{key}` itself: use {flag}");
            }
            let values = self.values.entry(key).or_default();
            if values.iter().all(|(_, known)| *known != value) {
                values.push((text.trim().to_owned(), value));
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Fails on a key that none of the algorithms has.
    pub(super) fn check_used(&self, algorithms: &[&AlgorithmEntry]) -> Result<()> {
        match self
            .values
            .keys()
            .find(|key| algorithms.iter().all(|algorithm| self.schema.is_foreign(key, algorithm)))
        {
            Some(key) => {
                bail!("`{key}` means nothing to any of these algorithms: leave it out, or change -a")
            }
            None => Ok(()),
        }
    }

    /// Returns every combination, without the keys that belong to other algorithms.
    ///
    /// A key is part of a point's `variant` if it has several values, or if `has_varied` says so.
    pub(super) fn points(
        &self,
        algorithm: &AlgorithmEntry,
        has_varied: impl Fn(&str) -> bool,
    ) -> Result<Vec<Point>> {
        let mut points = vec![Point::default()];
        for (key, values) in self.values.iter().filter(|(key, _)| !self.schema.is_foreign(key, algorithm)) {
            ensure!(points.len() * values.len() <= MAX_POINTS, "the grid has over {MAX_POINTS} points");
            let extend = |point: &Point, (text, value): &(String, Value)| {
                let mut point = point.clone();
                point.settings.push(format!("{key}={text}"));
                if values.len() > 1 || has_varied(key) {
                    point.variant = format!("{} {key}={}", point.variant, plain(value)).trim().to_owned();
                }
                point
            };
            points =
                points.iter().flat_map(|point| values.iter().map(|value| extend(point, value))).collect();
        }
        Ok(points)
    }
}

/// Formats a value with no quotes or brackets.
pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        Value::Float(number) => format!("{number:?}"),
        other => other.to_string(),
    }
}

/// Splits a list at spaces if it has any, and else at commas, but never between brackets. It gives at least one part.
fn split(text: &str) -> Vec<&str> {
    let at = |separator: char| -> Vec<&str> {
        let mut depth = 0;
        let parts = text.split(|letter| {
            depth += i32::from(letter == '[') - i32::from(letter == ']');
            depth == 0 && letter == separator
        });
        parts.map(|part| part.trim_matches([',', ' '])).filter(|part| !part.is_empty()).collect()
    };
    [at(' '), at(',')].into_iter().find(|parts| parts.len() > 1).unwrap_or(vec![text])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variants(settings: &[&str], algorithm: &str) -> Vec<String> {
        let mut grid = Grid::new(Schema::core());
        settings.iter().for_each(|setting| grid.add(setting).unwrap());
        grid.points(Schema::core().algorithm(algorithm).unwrap(), |_| false)
            .unwrap()
            .into_iter()
            .map(|point| point.variant)
            .collect()
    }

    #[test]
    fn every_way_to_write_two_values_gives_the_same_points() {
        let rates = ["learning_rate=0.001", "learning_rate=1e-5"];
        for settings in [
            &["learning_rate=1e-3,1e-5"][..],
            &["stepsize=0.001, 0.00001, 1e-3"],
            &["learning-rate=1e-3 1e-5"],
            &["learning_rate=1e-3", "gamma=0.9", "LEARNING_RATE=1e-5"],
        ] {
            assert_eq!(variants(settings, "ppo"), rates);
        }
        for settings in [&["hidden=[8, 8],[16]"][..], &["hidden=8,8 16"], &["hidden=8,8", "hidden=16"]] {
            assert_eq!(variants(settings, "ppo"), ["hidden=8,8", "hidden=16"]);
        }
    }

    #[test]
    fn a_list_or_a_text_with_commas_is_one_value() {
        assert_eq!(variants(&["hidden=32,64", "env_arg=name=a, b c"], "ppo"), [""]);
    }

    #[test]
    fn an_algorithm_is_not_repeated_for_a_key_that_it_lacks() {
        let settings = ["epochs=1,2", "gamma=0.5,0.9"];
        assert_eq!(variants(&settings, "ppo").len(), 4);
        assert_eq!(variants(&settings, "dqn"), ["gamma=0.5", "gamma=0.9"]);
    }
}
