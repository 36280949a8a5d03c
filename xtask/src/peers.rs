//! Installs the trainers, the simulator and the emulator that the benchmarks compare with.

use std::process::Command;

use anyhow::Result;
use simulator::internal::cache;

use crate::packages::{self, ARM_GCC, Package};
use crate::python;
use crate::shell::{Run, link_tool, root};

const OPENBLAS: Package = Package {
    proof: "/usr/share/doc/libopenblas-dev/copyright",
    debian: "libopenblas-dev",
    homebrew: "openblas",
};

const NPM: Package = Package { proof: "npm", debian: "nodejs npm", homebrew: "node" };
const RP2040JS: &str = "rp2040js@1.4.3";

/// Leaves a Cortex-M0+ emulator that counts cycles in `.tools/rp2040js`.
pub fn install_rp2040js() -> Result<()> {
    packages::install(&[&NPM, &ARM_GCC])?;
    let folder = cache()?.join(RP2040JS);
    if !folder.join("node_modules/rp2040js").is_dir() {
        Command::new("npm").args(["install", "--ignore-scripts", RP2040JS, "--prefix"]).arg(&folder).run()?;
    }
    link_tool("rp2040js", &folder)
}

/// Leaves a Python environment in `.tools/peers`, with RLtools' benchmark as `bin/rltools` in it.
pub fn install() -> Result<()> {
    let environment = python::beside_torch("peers", "tests/peers/requirements.txt")?;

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
