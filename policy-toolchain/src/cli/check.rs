//! `policy check`.

use std::path::PathBuf;

use crate::{LogCheck, PolicyFile, PrintMessages, check_log};
use anyhow::Result;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Observations that the real machine logged, with the columns in order or named by a header
    #[arg(value_name = "LOG.csv")]
    log: PathBuf,
    /// The .policy file, which may also come first
    #[arg(default_value = "model.policy")]
    file: PathBuf,
}

pub(super) fn run(Arguments { log, file }: Arguments) -> Result<LogCheck> {
    let is_swapped = log.extension().is_some_and(|extension| extension == "policy");
    let (log, file) = if is_swapped { (file, log) } else { (log, file) };
    Ok(check_log(&PolicyFile::read(&file)?, log, &PrintMessages)?)
}
