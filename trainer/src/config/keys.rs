//! The config's keys, and the ways in which people write them and their values.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use clap::{Arg, Args, Command, FromArgMatches, ValueEnum};
use simulator::internal::suggestion;
use toml::{Table, Value};

use super::Config;
use crate::algorithms::AlgorithmChoice;

/// The value of a setting that has no default, while it is not set.
pub(super) const UNSET: &str = "none";

/// Their values are names and paths, which must not be read as anything else.
const TEXTS: [&str; 9] =
    ["env", "name", "exp_name", "teacher", "partner", "python", "env_arg", "allow_wrapper", "init_from"];

static COMMAND: LazyLock<Command> = LazyLock::new(|| Config::augment_args(Command::new("trainer")));

/// Without the settings that have none.
pub(super) static DEFAULTS: LazyLock<Table> = LazyLock::new(|| {
    let config = Config::from_arg_matches(&COMMAND.clone().get_matches_from(["trainer"]));
    Table::try_from(config.expect("no setting is required")).expect("the defaults are plain values")
});

fn keys(command: &Command) -> impl Iterator<Item = &str> {
    command.get_arguments().map(|argument| argument.get_id().as_str())
}

/// The settings that only other algorithms have.
pub(crate) fn foreign_keys(algorithm: AlgorithmChoice) -> Vec<String> {
    let own = algorithm.settings();
    let all: Vec<Command> = AlgorithmChoice::value_variants().iter().map(|other| other.settings()).collect();
    all.iter().flat_map(keys).filter(|key| keys(&own).all(|own| own != *key)).map(str::to_owned).collect()
}

/// Every setting that means something to the config's algorithm.
pub(super) fn to_table(config: &Config) -> Result<Table> {
    let (given, foreign) = (Table::try_from(config)?, foreign_keys(config.algo));
    let own = keys(&COMMAND).filter(|key| !foreign.iter().any(|foreign| foreign == key));
    Ok(own.map(|key| (key.to_owned(), given.get(key).cloned().unwrap_or(UNSET.into()))).collect())
}

/// The defaults fill in what `settings` lacks.
pub(super) fn to_config(settings: Table) -> Result<Config, toml::de::Error> {
    let mut table: Table = DEFAULTS.clone().into_iter().chain(settings).collect();
    table.retain(|key, value| DEFAULTS.contains_key(key) || value.as_str() != Some(UNSET));
    table.try_into()
}

/// A setting under its own key and with its own type, or the reason why it cannot be one.
pub(crate) fn canonical(written: &str, value: Value) -> Result<(String, Value)> {
    let flag = written.to_lowercase().replace('_', "-");
    let is_named = |argument: &&Arg| {
        argument
            .get_long()
            .into_iter()
            .chain(argument.get_all_aliases().unwrap_or_default())
            .any(|name| name == flag)
    };
    let unknown = || format!("unknown config key `{written}`; {}", suggestion(written, keys(&COMMAND)));
    let key = COMMAND.get_arguments().find(is_named).with_context(unknown)?.get_id().to_string();
    let shown = value.to_string();
    let value = if TEXTS.contains(&key.as_str()) {
        verbatim(value, DEFAULTS.get(&key))
    } else {
        typed(value, DEFAULTS.get(&key))
    };
    to_config(Table::from_iter([(key.clone(), value.clone())])).map_err(|error| {
        let has_comma = value.as_str().is_some_and(|text| text.contains(','));
        let advice = if has_comma { ". Write numbers with a point, and no commas" } else { "" };
        anyhow!("`{written}` cannot be {shown}: {}{advice}", error.message())
    })?;
    Ok((key, value))
}

/// One text may stand for a list of them, and a table for a list of `KEY=VALUE`.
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
