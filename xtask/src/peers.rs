//! Installs the trainers and the simulator that the benchmarks compare with.

use std::process::Command;

use anyhow::Result;

use crate::packages::{self, Package};
use crate::python;
use crate::shell::{Run, root};

const OPENBLAS: Package = Package {
    proof: "/usr/share/doc/libopenblas-dev/copyright",
    debian: "libopenblas-dev",
    homebrew: "openblas",
};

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
