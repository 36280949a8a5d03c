//! Provides the standard library for other targets than this machine's.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use simulator::internal::cache;

use crate::shell::{Run, cargo};

/// Returns a cargo command that builds for `target`, and installs that target first if need be.
pub fn cargo_for(target: &str, line: &str) -> Result<Command> {
    let mut command = cargo(line);
    command.args(["--target", target]);
    let libraries = Command::new("rustc").args(["--print", "target-libdir", "--target", target]).read()?;
    if !Path::new(&libraries).is_dir()
        && Command::new("rustup").args(["target", "add", target]).run().is_err()
    {
        build_from_source(&mut command, if target.contains("-none") { "core" } else { "std" })
            .with_context(|| format!("please install Rust's target {target}"))?;
    }
    Ok(command)
}

/// Makes the command build this `library` from conda-forge's copy of its source, for when rustup is absent or cannot
/// download.
fn build_from_source(command: &mut Command, library: &str) -> Result<()> {
    let version = Command::new("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc names no version")?;
    let prefix = cache()?.join(format!("rust-src-{version}"));
    let source = prefix.join("lib/rustlib/src/rust/library");
    if !source.is_dir() {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge", "--prefix"]);
        micromamba.arg(&prefix).arg(format!("rust-src={version}")).run()?;
    }
    command
        .arg(format!("-Zbuild-std={library}"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
    Ok(())
}
