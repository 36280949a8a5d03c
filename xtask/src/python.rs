//! Helps to set up Python virtual environments.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use simulator::internal::Notice;

use crate::shell::Run;

/// Shows what an installation is doing.
pub fn print_notice(notice: Notice) {
    eprintln!("{notice}");
}

/// Returns the folder in which a virtual environment keeps its packages.
pub fn packages(environment: &Path) -> Result<PathBuf> {
    let find = "import sysconfig; print(sysconfig.get_path('platlib'))";
    Ok(Command::new(environment.join("bin/python")).args(["-c", find]).read()?.into())
}
