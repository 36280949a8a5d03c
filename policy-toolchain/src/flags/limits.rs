//! The values of a budget's flags, as people write them.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use simulator::internal::suggestion;

use crate::chip::{CHIPS, Chip, DEFAULT_CHIP};

/// Parses a number with an optional unit. Each unit has its spellings and its size.
fn quantity(text: &str, units: &[(&[&str], u32)]) -> Option<f64> {
    let text = text.to_lowercase().replace(['_', ' '], "");
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, unit) = units.iter().find(|(names, _)| names.contains(&&text[number.len()..]))?;
    Some(number.parse::<f64>().ok()? * f64::from(*unit))
}

/// Parses a config's value, which may be either a number or a text.
fn parse<T: FromStr>(value: Value) -> Result<T, T::Err> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
}

/// A number of bytes, which people write as 16384, 16K or 16 KiB.
#[derive(Serialize, Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "Value")]
pub struct Bytes(pub(super) u64);

impl FromStr for Bytes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = quantity(
            text,
            &[(&["", "b"], 1), (&["k", "kb", "kib"], 1 << 10), (&["m", "mb", "mib"], 1 << 20)],
        );
        let bytes = bytes.context("write a size as 16384, 16K or 1M")?;
        ensure!((1.0..1e15).contains(&bytes), "a size must be at least 1 byte, and finite");
        Ok(Self(bytes as u64))
    }
}

impl TryFrom<Value> for Bytes {
    type Error = anyhow::Error;

    fn try_from(value: Value) -> Result<Self> {
        parse(value)
    }
}

/// A number of instructions or cycles, which people write as 20000, 20k or 2e4.
#[derive(Serialize, Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "Value")]
pub struct Count(pub(super) u64);

impl FromStr for Count {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let count = quantity(text, &[(&[""], 1), (&["k"], 1_000), (&["m"], 1_000_000)]);
        let count = count.context("write a count as 20000, 20k or 2e4")?;
        ensure!((1.0..1e15).contains(&count), "a count must be at least 1, and finite");
        Ok(Self(count.round() as u64))
    }
}

impl TryFrom<Value> for Count {
    type Error = anyhow::Error;

    fn try_from(value: Value) -> Result<Self> {
        parse(value)
    }
}

/// Other names for a core's instruction set.
const ALIASES: [(&str, &str); 3] =
    [("cortex-m0+", "cortex-m0"), ("cortex-m0plus", "cortex-m0"), ("rv32imc", "riscv32")];

/// The value of `--chip`.
#[derive(Serialize, Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "String", into = "String")]
pub struct Core(pub &'static Chip);

impl Core {
    pub(super) fn parser() -> impl TypedValueParser<Value = Self> {
        let value = |chip: &Chip| {
            let aliases = ALIASES.iter().filter(|(_, name)| *name == chip.name);
            PossibleValue::new(chip.name).aliases(aliases.map(|(alias, _)| *alias))
        };
        PossibleValuesParser::new(CHIPS.iter().map(value)).try_map(Self::try_from)
    }
}

impl Default for Core {
    fn default() -> Self {
        Self(DEFAULT_CHIP)
    }
}

impl TryFrom<String> for Core {
    type Error = anyhow::Error;

    fn try_from(written: String) -> Result<Self> {
        let written = written.to_lowercase();
        let name = ALIASES.iter().find(|(alias, _)| *alias == written).map_or(&*written, |(_, name)| name);
        let unknown = || format!("unknown core; {}", suggestion(name, CHIPS.iter().map(|chip| chip.name)));
        Chip::named(name).map(Self).with_context(unknown)
    }
}

impl From<Core> for String {
    fn from(Core(chip): Core) -> Self {
        chip.name.into()
    }
}
