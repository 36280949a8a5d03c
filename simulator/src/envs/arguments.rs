//! Reads `KEY=VALUE` arguments for an environment in Rust: into a native one's struct of options, or as numbers.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::spec::Argument;
use crate::suggest::suggestion;
use crate::{Error, Spec};

/// Lays the arguments over the defaults of `O`, in order. An error names the argument that is at fault.
pub(super) fn parse<O>(id: &str, arguments: &[String]) -> Result<O, Error>
where
    O: Default + Serialize + DeserializeOwned,
{
    let mut options = O::default();
    let Ok(Value::Object(mut fields)) = serde_json::to_value(&options) else {
        return Err(Error::option(format!("the options of {id} must be a struct with named fields")));
    };
    for argument in arguments {
        // An argument may come from anyone's file, and a terminal obeys control characters.
        let refusal = |reason: String| Error::option(reason.replace(char::is_control, "?"));
        let Some((key, text)) = argument.split_once('=') else {
            return Err(refusal(format!("the argument `{argument}` is not KEY=VALUE")));
        };
        let key = key.trim();
        let Some(field) = fields.get_mut(key) else {
            return Err(refusal(format!("{id} has no argument `{key}`; {}", suggestion(key, fields.keys()))));
        };
        *field = parse_value(text.trim());
        options = O::deserialize(&fields)
            .map_err(|error| refusal(format!("the argument `{key}` of {id} cannot be `{text}`: {error}")))?;
    }
    Ok(options)
}

/// Lists the fields of a struct of options as arguments.
pub(super) fn listed(options: &impl Serialize) -> Vec<Argument> {
    let Ok(Value::Object(fields)) = serde_json::to_value(options) else { return Vec::new() };
    let argument = |(name, value): (String, Value)| Argument {
        name,
        value: value.as_f64(),
        is_whole: value.is_i64(),
        is_of_reward: false,
        fixed_because: None,
    };
    fields.into_iter().map(argument).collect()
}

/// Makes `KEY=NUMBER` the nominal value of each of these arguments in a spec, and returns the pairs.
pub(crate) fn set_numbers(spec: &mut Spec, arguments: &[String]) -> Result<Vec<(String, f64)>, Error> {
    let Spec { id, arguments: known, .. } = spec;
    let set = |argument: &String| {
        let refusal = |reason: String| Error::option(reason.replace(char::is_control, "?"));
        if known.is_empty() {
            return Err(refusal(format!("{id} takes no arguments: leave out `env_arg`")));
        }
        let (key, text) =
            argument.split_once('=').map_or((&argument[..], ""), |(key, text)| (key.trim(), text.trim()));
        let hint = suggestion(key, known.iter().map(|own| &own.name));
        let own = known.iter_mut().find(|own| own.name == key);
        let own = own.ok_or_else(|| refusal(format!("{id} has no argument `{key}`; {hint}")))?;
        let value = parse_value(text).as_f64();
        let value = value.ok_or_else(|| refusal(format!("the argument `{key}` of {id} must be a number")))?;
        own.value = Some(value);
        Ok((key.to_owned(), value))
    };
    arguments.iter().map(set).collect()
}

/// Fails unless each of these options is above zero.
pub(super) fn check_positive<const N: usize>(options: [(&str, f64); N]) -> Result<(), Error> {
    match options.into_iter().find(|(_, value)| *value <= 0.0) {
        Some((name, value)) => Err(Error::option(format!("`{name}` must be positive, and is {value}"))),
        None => Ok(()),
    }
}

/// Fails if one of these options is below zero.
pub(super) fn check_not_negative<const N: usize>(options: [(&str, f64); N]) -> Result<(), Error> {
    match options.into_iter().find(|(_, value)| *value < 0.0) {
        Some((name, value)) => Err(Error::option(format!("`{name}` must not be negative, and is {value}"))),
        None => Ok(()),
    }
}

/// Reads JSON, Python's spellings of its constants and numbers, or else plain text.
fn parse_value(text: &str) -> Value {
    match text {
        "True" => true.into(),
        "False" => false.into(),
        "None" => Value::Null,
        _ => {
            let number = || text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number);
            // Rust's parser rounds a float correctly, so it goes before JSON's.
            let whole = text.parse::<i64>().ok().map(Value::from);
            whole.or_else(number).or_else(|| serde_json::from_str(text).ok()).unwrap_or_else(|| text.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Serialize, Deserialize, Debug, Default, PartialEq)]
    struct Options {
        mass: f64,
        legs: u8,
        windy: bool,
        terrain: String,
        goal: Option<[f64; 2]>,
    }

    fn parsed(arguments: &str) -> Result<Options, Error> {
        parse("Robot", &arguments.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn values_take_their_fields_types_and_the_later_of_two_wins() {
        let expected =
            Options { mass: 0.5, legs: 4, windy: true, terrain: "ice".into(), goal: Some([1.0, 2.5]) };
        assert_eq!(parsed("mass=3 mass=.5 legs=4 windy=True terrain=ice goal=[1,2.5]").unwrap(), expected);
    }

    #[test]
    fn a_bad_argument_is_named() {
        for (arguments, cause) in [
            ("mas=1", "Robot has no argument `mas`; did you mean `mass`?"),
            ("mass", "`mass` is not KEY=VALUE"),
            ("mass=heavy", "`mass` of Robot cannot be `heavy`: invalid type"),
            ("mass=nan", "`mass` of Robot cannot be `nan`"),
            ("mass=1 legs=300", "`legs` of Robot cannot be `300`"),
        ] {
            let error = parsed(arguments).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
