//! Installs the trainers, the simulator and the emulator that the tests and the benchmarks compare with.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use simulator::internal::{cache, virtual_environment};

use crate::packages::{self, ARM_GCC, Package};
use crate::shell::{Run, link_tool, root};
use crate::{libtorch, python};

const OPENBLAS: Package = Package {
    proof: "/usr/share/doc/libopenblas-dev/copyright",
    debian: "libopenblas-dev",
    homebrew: "openblas",
};

const NPM: Package = Package { proof: "npm", debian: "nodejs npm", homebrew: "node" };
const RP2040JS: &str = "rp2040js@1.4.3";

/// Makes a virtual environment from a requirements file, and links `.tools/NAME` to it. It shares the
/// trainer's PyTorch, which spares another 5 GB.
fn beside_torch(name: &str, requirements: &str) -> Result<PathBuf> {
    let requirements = fs::read_to_string(root().join(requirements))?;
    let folder = virtual_environment(
        name,
        &requirements,
        Some(&python::packages(&libtorch::environment()?)?),
        &python::print_notice,
    )?;
    link_tool(name, &folder).map(|()| folder)
}

/// Installs the Python programs that the tests compare with, and returns their `bin` folder.
pub fn install_for_tests() -> Result<PathBuf> {
    Ok(beside_torch("python", "tests/python/requirements.txt")?.join("bin"))
}

/// Installs a Cortex-M0+ emulator that counts cycles, in `.tools/rp2040js`.
pub fn install_rp2040js() -> Result<()> {
    packages::install(&[&NPM, &ARM_GCC])?;
    let folder = cache()?.join(RP2040JS);
    if !folder.join("node_modules/rp2040js").is_dir() {
        Command::new("npm").args(["install", "--ignore-scripts", RP2040JS, "--prefix"]).arg(&folder).run()?;
    }
    link_tool("rp2040js", &folder)
}

/// Installs the peers' Python environment in `.tools/peers`, and builds RLtools' benchmark as its `bin/rltools`.
pub fn install() -> Result<()> {
    let environment = beside_torch("peers", "tests/peers/requirements.txt")?;

    let (source, program) = (root().join("tests/peers/rltools.cpp"), environment.join("bin/rltools"));
    let modified = |path: &std::path::Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    if modified(&program) > modified(&source) {
        return Ok(());
    }
    packages::install(&[&OPENBLAS])?;
    eprintln!("building RLtools");
    let headers = python::packages(&environment)?.join("rltools/external/rl_tools/include");
    let mut compiler = Command::new("g++");
    compiler.args([
        "-std=c++17",
        "-Ofast",
        "-march=native",
        "-DNDEBUG",
        "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS",
        "-isystem",
    ]);
    compiler.arg(headers).arg(source).arg("-lopenblas").arg("-o").arg(program).run()
}
