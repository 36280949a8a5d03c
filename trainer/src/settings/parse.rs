//! Reads and writes values as people type them.

use anyhow::{Result, ensure};
use clap::ValueEnum;

/// Parses a count, which people also write as 1e6 or 1_000_000.
pub(crate) fn count(text: &str) -> Result<u64> {
    let digits = text.replace('_', "");
    let number: f64 = digits.parse()?;
    ensure!(number.fract() == 0.0 && number >= 0.0, "it must be a whole number, and not negative");
    // A float would round a large seed.
    let whole = digits.parse().unwrap_or(number as u64);
    ensure!(i64::try_from(whole).is_ok(), "it must be at most {}", i64::MAX);
    Ok(whole)
}

/// Parses a [`count`] of things that are held in memory.
pub(crate) fn size(text: &str) -> Result<usize> {
    Ok(count(text)?.try_into()?)
}

/// Returns the word that selects this choice on a command line.
pub(crate) fn name_of(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is hidden").get_name().to_owned()
}
