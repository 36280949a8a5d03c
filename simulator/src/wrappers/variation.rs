//! The arguments and conditions that differ from one episode to the next.

use std::fmt;

use rand::{Rng, RngExt};

use super::conditions::{Condition, Conditions};
use crate::suggest::suggestion;
use crate::{Error, Spec};

/// A curriculum reaches its end after this share of a run, which leaves the rest to learn the task that is scored.
const CURRICULUM_SHARE: f64 = 0.75;

/// A key with two numbers, as a user writes it: `KEY=LOW..HIGH`.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    /// The key is an argument of the environment, or a condition.
    pub key: String,
    /// The two numbers are in the order in which they were written.
    pub ends: [f64; 2],
    /// If this is set, both were written as whole numbers.
    pub looks_whole: bool,
}

impl Range {
    /// In the place of a range, this drops all the earlier ones.
    pub const NONE: &str = "none";

    /// Reads a range for the flag with this name. Only that of a `curriculum` may fall.
    pub fn parse(flag: &str, text: &str) -> Result<Self, Error> {
        // A range may come from anyone's file, and a terminal obeys control characters.
        let refusal = |reason: &str| {
            Error::option(format!("`{flag}` cannot be `{text}`: {reason}").replace(char::is_control, "?"))
        };
        let is_curriculum = flag == "curriculum";
        let form = if is_curriculum { "KEY=FROM..TO" } else { "KEY=LOW..HIGH" };
        let malformed = || refusal(&format!("write {form}, with points in the numbers, once for each key"));
        let (key, ends) = text.split_once('=').ok_or_else(malformed)?;
        // A table in a config file gives its values as JSON.
        let ends = ends.trim().trim_matches('"');
        let listed = ends.strip_prefix('[').and_then(|ends| ends.strip_suffix(']')?.split_once(','));
        let words: [&str; 2] =
            listed.or(ends.split_once("..").filter(|_| !ends.contains("..."))).ok_or_else(malformed)?.into();
        let [Ok(first), Ok(second)] = words.map(|word| word.trim().parse::<f64>()) else {
            return Err(malformed());
        };
        if !(second - first).is_finite() {
            return Err(refusal("its ends must be finite"));
        }
        if first == second || (first > second && !is_curriculum) {
            let advice = if first == second {
                "a value that stays fixed is set by --env-arg, or by the condition's own flag"
            } else {
                "put the lower end first"
            };
            return Err(refusal(&format!("the range of `{}` is empty; {advice}", key.trim())));
        }
        let looks_whole = words.iter().all(|word| word.trim().parse::<i64>().is_ok());
        Ok(Self { key: key.trim().into(), ends: [first, second], looks_whole })
    }

    /// Returns the key of a range, or of a `KEY=VALUE`, without reading the rest.
    pub fn key_of(text: &str) -> &str {
        text.split('=').next().unwrap_or_default().trim()
    }

    /// Returns whether a range gives way to one of the `later` values or ranges, or to a condition that is set later.
    pub fn is_replaced(
        range: &str,
        later: impl IntoIterator<Item = impl AsRef<str>>,
        is_set: impl Fn(Condition) -> bool,
    ) -> bool {
        let key = Self::key_of(range);
        Condition::of_key(key).is_some_and(|(condition, _)| is_set(condition))
            || later.into_iter().any(|own| Self::key_of(own.as_ref()) == key)
    }
}

/// How an episode's value is chosen from a range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    /// Every value between the ends is as likely.
    Uniform,
    /// Each of the two ends is as likely.
    Ends,
    /// The value moves from the first end to the second as training goes on.
    Curriculum,
}

/// A key that an environment has, with the way in which it varies.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// The key is an argument of the environment, or a condition.
    pub key: String,
    /// The value lies between these.
    pub ends: [f64; 2],
    /// This chooses each episode's value.
    pub sampling: Sampling,
    /// If this is set, the value is a whole number.
    pub is_whole: bool,
    /// The key has this value unless it is varied. It is missing if that is not a number.
    pub nominal: Option<f64>,
    /// This is the key's condition, unless it is an argument.
    pub condition: Option<Condition>,
    /// If the key cannot change once the environment has been made, this says what to do about it.
    pub fixed_because: Option<String>,
    /// A uniform draw is made for each of these keys, as each sensor has a bias of its own, and each motor a gain.
    parts: Vec<String>,
}

impl Draw {
    /// Finds a key among an environment's arguments and conditions, and holds it at its nominal value.
    pub(crate) fn nominal(key: &str, spec: &Spec, conditions: &Conditions) -> Result<Self, Error> {
        let held = |nominal: Option<f64>| Self {
            key: key.into(),
            ends: [nominal.unwrap_or(0.0); 2],
            sampling: Sampling::Uniform,
            is_whole: false,
            nominal,
            condition: None,
            fixed_because: None,
            parts: vec![key.into()],
        };
        if let Some(argument) = spec.arguments.iter().find(|argument| argument.name == key) {
            let fixed_because = argument.fixed_because.clone();
            return Ok(Self { is_whole: argument.is_whole, fixed_because, ..held(argument.value) });
        }
        let Some((condition, named)) = Condition::of_key(key) else { return Err(unknown(key, spec)) };
        condition.check_suits(spec)?;
        let fields = condition.fields(spec);
        let continuous = || fields.iter().enumerate().filter(|(_, field)| Condition::touches(field));
        let first = continuous().find(|(_, field)| named.is_none_or(|name| field.name == name));
        if first.is_none() && (named.is_some() || !fields.is_empty()) {
            let names: Vec<_> = continuous().map(|(_, field)| &field.name).collect();
            return Err(Error::option(match named {
                _ if fields.is_empty() => {
                    format!("`{condition}` has one value for all fields: leave out the `.` and the field")
                }
                Some(name) if !names.is_empty() => format!(
                    "`{condition}` has no continuous sensor or actuator `{}`; {}",
                    name.escape_debug(),
                    suggestion(name, names)
                ),
                _ => format!("`{condition}` needs a continuous field"),
            }));
        }
        let mut draw = held(Some(conditions.value(condition, first.map_or(0, |(index, _)| index))));
        if named.is_none() && matches!(condition, Condition::Bias | Condition::Gain) {
            draw.parts = continuous().map(|(_, field)| format!("{key}.{}", field.name)).collect();
        }
        Ok(Self { is_whole: condition == Condition::Delay, condition: Some(condition), ..draw })
    }

    /// Gives the key a range that a user wrote. An argument that is a whole number takes fractions if they were written.
    pub fn over(mut self, range: &Range, sampling: Sampling) -> Result<Self, Error> {
        match self.condition {
            Some(condition) => range.ends.into_iter().try_for_each(|end| condition.check_value(end))?,
            None => self.is_whole &= range.looks_whole,
        }
        Ok(Self { ends: range.ends, sampling, ..self })
    }

    /// Returns the same key with other ends, which must be values that it takes.
    pub fn between(&self, ends: [f64; 2], sampling: Sampling) -> Self {
        Self { ends, sampling, ..self.clone() }
    }

    /// Returns the same key, with this value in every episode.
    pub fn held_at(&self, value: f64) -> Self {
        self.between([value; 2], Sampling::Uniform)
    }

    /// Returns the keys that it sets in each episode.
    pub(crate) fn parts(&self) -> &[String] {
        &self.parts
    }

    /// Returns a value for each of the [parts](Self::parts), once this share of a run has passed.
    pub(crate) fn values(&self, progress: f64, rng: &mut impl Rng) -> impl Iterator<Item = f64> {
        let [first, second] = self.ends;
        let shared = match self.sampling {
            Sampling::Uniform => None,
            Sampling::Ends => Some(self.ends[usize::from(rng.random::<bool>())]),
            Sampling::Curriculum if progress >= CURRICULUM_SHARE => Some(second),
            Sampling::Curriculum => Some(first + (second - first) * progress / CURRICULUM_SHARE),
        };
        self.parts.iter().map(move |_| match (shared, self.is_whole) {
            (Some(value), true) => value.round(),
            (Some(value), false) => value,
            (None, true) => (first + (second - first + 1.0) * rng.random::<f64>()).floor().min(second),
            (None, false) => first + (second - first) * rng.random::<f64>(),
        })
    }
}

impl fmt::Display for Draw {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { key, ends: [first, second], .. } = self;
        write!(
            formatter,
            "`{key}` from {first} to {second}{}",
            if self.is_whole { " in whole numbers" } else { "" }
        )
    }
}

fn unknown(key: &str, spec: &Spec) -> Error {
    let arguments = spec.arguments.iter().map(|argument| argument.name.clone());
    let known = arguments.chain(Condition::ALL.iter().map(Condition::to_string));
    Error::option(format!(
        "{} has no argument or condition `{}`; {}",
        spec.id,
        key.escape_debug(),
        suggestion(key, known)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_as_people_write_it() {
        for text in ["mass=-1..2.5", " mass = -1.0 .. 25e-1 ", "mass=\"-1..2.5\"", "mass=[-1, 2.5]"] {
            let range = Range::parse("randomize", text).unwrap();
            assert_eq!((&range.key[..], range.ends), ("mass", [-1.0, 2.5]), "{text}");
        }
        assert_eq!(Range::parse("curriculum", "help=5..0").unwrap().ends, [5.0, 0.0]);
    }

    #[test]
    fn a_bad_range_is_named() {
        for (text, cause) in [
            ("mass=2..1", "the range of `mass` is empty"),
            ("mass=1..1.0", "the range of `mass` is empty"),
            ("mass=1..inf", "must be finite"),
            ("mass=nan..1", "must be finite"),
            ("mass=2", "write KEY=LOW..HIGH"),
            ("mass=0...5", "write KEY=LOW..HIGH"),
            ("mass=0,5..1,5", "with points in the numbers"),
            ("mass=1..2,g=3..4", "once for each key"),
        ] {
            let error = Range::parse("randomize", text).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(text), "{error}");
        }
    }
}
