//! Installs the trainers, the simulator and the emulator that the tests and the benchmarks compare with.

use std::fs;
use std::path::{Path, PathBuf};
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
const L2F_VERSION: &str = "2.0.18";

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
    let environment = beside_torch("python", "tests/python/requirements.txt")?;
    install_l2f(&environment)?;
    Ok(environment.join("bin"))
}

/// `l2f` comes as source. With `DEBUG` it compiles one batch size of its fourteen, which spares several minutes.
fn install_l2f(environment: &Path) -> Result<()> {
    if python::packages(environment)?.join(format!("l2f-{L2F_VERSION}.dist-info")).is_dir() {
        return Ok(());
    }
    eprintln!("building l2f");
    let mut pip = Command::new(environment.join("bin/python"));
    // From pip's cache, this reduced build would reach the user's other environments.
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]);
    pip.arg(format!("l2f=={L2F_VERSION}")).env("CPPFLAGS", "-DDEBUG").current_dir(environment).run()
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

/// Installs the peers' Python environment in `.tools/peers`, and builds RLtools' benchmarks in its `bin`.
pub fn install() -> Result<()> {
    let environment = beside_torch("peers", "tests/peers/requirements.txt")?;
    let headers = python::packages(&environment)?.join("rltools/external/rl_tools/include");
    let sources = root().join("tests/peers");
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    // Which build is the faster on very small networks depends on the processor.
    for (name, source, has_blas) in [
        ("rltools", "rltools.cpp", true),
        ("rltools-flight", "rltools_flight.cpp", true),
        ("rltools-flight-plain", "rltools_flight.cpp", false),
    ] {
        let program = environment.join("bin").join(name);
        let inputs = [source, "rltools.h", "rltools_race.h"];
        if inputs.iter().all(|input| modified(&program) > modified(&sources.join(input))) {
            continue;
        }
        eprintln!("building {name}");
        let mut compiler = Command::new("g++");
        compiler.args(["-std=c++17", "-Ofast", "-march=native", "-DNDEBUG", "-isystem"]).arg(&headers);
        compiler.arg(sources.join(source)).arg("-o").arg(program);
        if has_blas {
            packages::install(&[&OPENBLAS])?;
            compiler.args(["-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS", "-lopenblas"]);
        }
        compiler.run()?;
    }
    Ok(())
}
