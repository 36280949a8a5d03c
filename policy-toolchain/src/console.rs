//! How the `policy` and `trainer` commands print.

use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};

use anyhow::{Context, Result};
use serde::Serialize;

/// Prints a command's result, as text or as one JSON object.
pub fn print_result(result: &(impl Serialize + Display), json: bool) -> Result<()> {
    let text = if json { serde_json::to_string(result)? } else { result.to_string() };
    match writeln!(stdout(), "{}", text.trim_end()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print the result"),
    }
}
