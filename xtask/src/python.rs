//! Python virtual environments, in the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use simulator::internal::{Notice, virtual_environment};

use crate::libtorch;
use crate::shell::{Run, link_tool, root};

/// Makes an environment from a file of requirements, and links `.tools/NAME` to it. It shares the
/// trainer's PyTorch, which spares another 5 GB.
pub fn beside_torch(name: &str, requirements: &str) -> Result<PathBuf> {
    let requirements = fs::read_to_string(root().join(requirements))?;
    let folder =
        virtual_environment(name, &requirements, Some(&packages(&libtorch::environment()?)?), &print_notice)?;
    link_tool(name, &folder).map(|()| folder)
}

/// Shows what an installation is doing.
pub fn print_notice(notice: Notice) {
    eprintln!("{notice}");
}

/// Where an environment keeps its packages.
pub fn packages(environment: &Path) -> Result<PathBuf> {
    let find = "import sysconfig; print(sysconfig.get_path('platlib'))";
    Ok(Command::new(environment.join("bin/python")).args(["-c", find]).read()?.into())
}

/// Installs the outside programs that the tests compare with, and returns their `bin` folder.
pub fn for_tests() -> Result<PathBuf> {
    link_tool("overcooked", &simulator::tasks::overcooked::package(&print_notice)?)?;
    Ok(beside_torch("python", "tests/python/requirements.txt")?.join("bin"))
}
