//! Builds `trainer` and `policy`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::libtorch;
use crate::shell::{Run, cargo};

/// Undoes the workspace's exception, so that no comparison with tract flatters us.
pub const OPTIMISED_TRACT: &str = "--config profile.release.package.tract-core.opt-level=3";

/// Every command builds the whole workspace in one profile: each other selection has other
/// features, and would build tract and torch-sys again.
pub fn build_all() -> Result<()> {
    build_all_with("")
}

pub fn build_all_with(flags: &str) -> Result<()> {
    libtorch::install()?;
    cargo(&format!("build --release --workspace {flags}")).run()
}

/// Someone who only runs policies need not download libtorch.
pub fn build_policy() -> Result<()> {
    if libtorch::is_installed() {
        build_all()
    } else {
        cargo("build --release --package policy-toolchain").run()
    }
}

pub fn release_folder() -> Result<PathBuf> {
    let metadata: serde_json::Value =
        serde_json::from_str(&cargo("metadata --no-deps --format-version 1").read()?)?;
    Ok(PathBuf::from(metadata["target_directory"].as_str().context("cargo names no target folder")?)
        .join("release"))
}
