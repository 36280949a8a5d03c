//! The ways in which people write keys and their values.

use std::any::TypeId;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use simulator::internal::suggestion;
use toml::{Table, Value};

use super::Schema;
use super::ranges::RANGE_LISTS;
use super::schema::Key;
use crate::settings::Values;

impl Schema {
    /// Returns a setting under its own key and with its own type, or says why it cannot be one.
    pub(crate) fn canonical(&self, written: &str, value: Value) -> Result<(String, Value)> {
        let unknown =
            || format!("unknown config key `{written}`; {}", suggestion(written, self.keys().map(Key::name)));
        let key = self.keys().find(|key| key.is_written_as(written)).with_context(unknown)?;
        let shown = value.to_string();
        let defaults = key.group.defaults();
        let default = defaults.get(key.name());
        let value = match value {
            Value::Table(table) if RANGE_LISTS.contains(&key.name()) => with_dotted_keys(table).into(),
            value => value,
        };
        let value = if key.holds_text() { verbatim(value, default) } else { typed(value, default) };
        if let Some(problem) = key.problem_with(&value) {
            let has_comma = value.as_str().is_some_and(|text| text.contains(','));
            let advice = if has_comma { ". Write numbers with a point, and no commas" } else { "" };
            bail!("`{written}` cannot be {shown}: {problem}{advice}");
        }
        Ok((key.name().to_owned(), value))
    }
}

impl Key {
    /// A key may be written as its flag or as any alias of that, in any case, with hyphens or underscores.
    fn is_written_as(&self, written: &str) -> bool {
        let flag = written.to_lowercase().replace('_', "-");
        let mut names =
            self.flag.get_long().into_iter().chain(self.flag.get_all_aliases().unwrap_or_default());
        names.any(|name| name == flag)
    }

    /// Whether its values are names or paths, which must not be read as numbers or lose their case.
    fn holds_text(&self) -> bool {
        let kind = self.flag.get_value_parser().type_id();
        (kind == TypeId::of::<String>() || kind == TypeId::of::<PathBuf>())
            && self.registered_choices().is_empty()
    }

    /// Returns the choices of a key whose type is text, and so does not check them.
    fn registered_choices(&self) -> Vec<String> {
        if self.flag.get_value_parser().type_id() != TypeId::of::<String>() {
            return Vec::new();
        }
        self.flag.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect()
    }

    fn problem_with(&self, value: &Value) -> Option<String> {
        let choices = self.registered_choices();
        if !choices.is_empty() && !choices.iter().any(|choice| value.as_str() == Some(choice)) {
            return Some(format!("expected one of `{}`", choices.join("`, `")));
        }
        let setting = Table::from_iter([(self.name().to_owned(), value.clone())]);
        Values::parse(&[self.group], &setting).err().map(|error| error.message().to_owned())
    }
}

/// TOML reads a key such as `rod.mass` as a table within a table.
fn with_dotted_keys(table: Table) -> Table {
    let entries = table.into_iter().flat_map(|(key, value)| match value {
        Value::Table(inner) => {
            with_dotted_keys(inner).into_iter().map(|(own, value)| (format!("{key}.{own}"), value)).collect()
        }
        value => vec![(key, value)],
    });
    entries.collect()
}

/// Keeps text as it is. One text may stand for a list of them, and a table for a list of `KEY=VALUE`.
fn verbatim(value: Value, default: Option<&Value>) -> Value {
    match (value, default) {
        (Value::String(text), Some(Value::Array(_))) => vec![text].into(),
        (Value::Table(table), Some(Value::Array(_))) => {
            let written = |(key, value): (String, Value)| format!("{key}={}", serde_json::json!(value));
            table.into_iter().map(written).collect::<Vec<_>>().into()
        }
        (value, _) => value,
    }
}

/// Reads text as the kind of value that `default` is, and 1e6 as a count.
fn typed(value: Value, default: Option<&Value>) -> Value {
    match (value, default) {
        (Value::String(text), _) => {
            let text = text.trim().to_lowercase();
            let is_list = default.is_some_and(Value::is_array) && !text.starts_with('[');
            let parsed = if is_list { format!("[{text}]").parse() } else { text.parse() };
            // TOML wants a digit before the point.
            match parsed.or_else(|_| text.parse().map(Value::Float)) {
                Ok(Value::String(text)) => text.into(),
                Ok(value) => typed(value, default),
                Err(_) => text.into(),
            }
        }
        (Value::Float(count), None | Some(Value::Integer(_))) if count as i64 as f64 == count => {
            Value::Integer(count as i64)
        }
        (Value::Array(widths), _) => {
            widths.into_iter().map(|width| typed(width, None)).collect::<Vec<_>>().into()
        }
        (width @ (Value::Integer(_) | Value::Float(_)), Some(Value::Array(_))) => {
            vec![typed(width, None)].into()
        }
        (value, _) => value,
    }
}
