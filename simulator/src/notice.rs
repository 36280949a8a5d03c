//! Messages for the user. This crate prints nothing, and hands them to its caller.

use std::fmt;

/// A message that arises while an environment is opened or its packages are installed.
#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    /// Slow work has started.
    Status(String),
    /// Something happened that the user may not expect, but that needs no action.
    Note(String),
}

/// A function that receives each [`Notice`]. Pass `&drop` to ignore them.
pub type Notify<'a> = &'a dyn Fn(Notice);

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(text) => formatter.write_str(text),
            Self::Note(text) => write!(formatter, "note: {text}"),
        }
    }
}
