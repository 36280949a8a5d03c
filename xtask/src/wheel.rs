//! Builds the Python package: as a wheel to install, and as a folder for the tests.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::Result;
use simulator::internal::virtual_environment;

use crate::shell::{Run, root, without_package_variables};
use crate::{host, python};

const MATURIN: &str = "maturin==1.17.3";
const PACKAGE: &str = "policy_toolkit";

/// Builds the wheel as `pip install .` does, into `target/dist/wheel`.
pub fn build() -> Result<()> {
    let maturin = virtual_environment("maturin", MATURIN, None, &python::print_notice)?.join("bin/maturin");
    // This build has its own folder, as the default build's trainer links libtorch.
    let dist = host::release_folder()?.with_file_name("dist");
    let out = dist.join("wheel");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let mut build = without_package_variables(Command::new(maturin));
    build.args(["build", "--release", "--out"]).arg(&out).arg("--target-dir").arg(dist.join("wheel-build"));
    build.current_dir(root()).run()?;
    for wheel in fs::read_dir(out)? {
        println!("{}", wheel?.path().display());
    }
    Ok(())
}

/// Links the package's sources and the whole build's library into `target/release/python`, for `PYTHONPATH`.
///
/// A wheel would compile tract and our own crates once more.
pub fn stage() -> Result<()> {
    let release = host::release_folder()?;
    let staged = release.join("python").join(PACKAGE);
    if staged.exists() {
        fs::remove_dir_all(&staged)?;
    }
    fs::create_dir_all(&staged)?;
    for source in fs::read_dir(root().join("python").join(PACKAGE))? {
        let source = source?;
        symlink(source.path(), staged.join(source.file_name()))?;
    }
    let library = format!("lib{PACKAGE}_native{}", std::env::consts::DLL_SUFFIX);
    Ok(symlink(release.join(library), staged.join("_native.abi3.so"))?)
}
