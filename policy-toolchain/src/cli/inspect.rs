//! `policy inspect`.

use std::path::PathBuf;

use crate::{Inspection, PolicyFile, inspect};
use anyhow::Result;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The .policy file
    file: PathBuf,
}

pub(super) fn run(arguments: Arguments) -> Result<Inspection> {
    Ok(inspect(&PolicyFile::read(&arguments.file)?)?)
}
