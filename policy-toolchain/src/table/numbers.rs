//! Reads the numbers in cells, with a point or a comma as the decimal mark.

use anyhow::{Context, Result, ensure};

/// Reads the numbers of one file, which must all have the same decimal mark.
pub struct Numbers {
    /// The decimal mark, once it is known from the delimiter or from the first number that has one.
    mark: Option<char>,
}

impl Numbers {
    /// Makes a reader for a file whose cells are separated by `delimiter`.
    pub(super) fn between(delimiter: u8) -> Self {
        Self { mark: (delimiter == b',').then_some('.') }
    }

    /// Reads a number that is finite even as an `f32`. `name` is the cell's column, for messages.
    pub fn read(&mut self, text: &str, name: &str) -> Result<f64> {
        let number = any_number(text).filter(|number| number.abs() <= f32::MAX.into());
        let number =
            number.with_context(|| format!("`{name}` is `{text:.40}`, which is not a finite number"))?;
        for mark in text.chars().filter(|letter| ['.', ','].contains(letter)) {
            let usual = *self.mark.get_or_insert(mark);
            ensure!(
                mark == usual,
                "`{name}` is `{text:.40}`, but this file's decimals have `{usual}`: use no other mark"
            );
        }
        Ok(number)
    }
}

/// Parses a number with either decimal mark. It may be NaN or infinite.
pub(crate) fn any_number(text: &str) -> Option<f64> {
    let switch =
        || ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|on| on as f64);
    let respelled = || {
        text.replace('_', "")
            .replace(',', ".")
            .replace('−', "-")
            .parse()
            .ok()
            .filter(|_| !text.ends_with(','))
    };
    text.parse().ok().or_else(switch).or_else(respelled)
}
