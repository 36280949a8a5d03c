//! `policy inspect`.

use std::path::PathBuf;

use anyhow::Result;
use policy_toolchain::{Inspection, PolicyFile, inspect};

#[derive(clap::Args)]
pub struct Arguments {
    /// The .policy file
    file: PathBuf,
}

pub fn run(arguments: Arguments) -> Result<Inspection> {
    Ok(inspect(&PolicyFile::read(&arguments.file)?)?)
}
