//! Reads a command's flags from keys and values, as a function in another language is given them.

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, Args, Command};
use simulator::internal::suggestion;

/// A flag's name with underscores for its hyphens, and its values as they would be typed. A switch takes `true` or `false`.
pub type Keyword = (String, Vec<String>);

/// Parses keywords as the flags `T`, with the checks and the messages of the command line.
pub fn from_keywords<T: Args>(keywords: &[Keyword]) -> Result<T> {
    let mut command = T::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    command = command.mut_args(|flag| {
        let takes_values = flag.get_action().takes_values();
        flag.ignore_case(takes_values)
    });
    let mut words = Vec::new();
    for (key, values) in keywords {
        let flag = named(&command, key)?;
        let name = flag.get_long().unwrap_or_default();
        match (flag.get_action(), &values[..]) {
            (ArgAction::SetTrue, [value]) if value == "true" => words.push(format!("--{name}")),
            (ArgAction::SetTrue, [value]) if value == "false" => {}
            (ArgAction::SetTrue, _) => bail!("`{key}` must be true or false"),
            (ArgAction::Append, _) if flag.get_value_delimiter().is_none() => {
                words.extend(values.iter().map(|value| format!("--{name}={value}")));
            }
            _ => words.push(format!("--{name}={}", values.join(","))),
        }
    }
    let parsed = command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    // What follows the first paragraph is about the usage of a command.
    parsed.map_err(|error| {
        let text = error.to_string();
        anyhow!("{}", text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim_end())
    })
}

fn named<'a>(command: &'a Command, key: &str) -> Result<&'a Arg> {
    let name = key.replace('_', "-");
    let has_name = |flag: &&Arg| {
        flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default()).any(|own| own == name)
    };
    command.get_arguments().find(has_name).with_context(|| {
        let keys: Vec<_> =
            command.get_arguments().filter_map(|flag| Some(flag.get_long()?.replace('-', "_"))).collect();
        format!("unknown key `{key}`; {}", suggestion(key, keys.iter().map(String::as_str)))
    })
}
