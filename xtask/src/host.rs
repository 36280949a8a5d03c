//! Builds `trainer` and `policy`.
//!
//! There are two kinds of build. A whole one has every feature, and needs libtorch. Until that is installed, a light one
//! makes just the program that was asked for. Both share the crates of other projects.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::libtorch;
use crate::shell::{Run, cargo};

/// Undoes the workspace's exception, so that no comparison with tract flatters us.
pub const OPTIMISED_TRACT: &str = "--config profile.release.package.tract-core.opt-level=3";

pub const LIGHT_TRAINER: &str = "--package trainer --package shared-features --no-default-features";
const LIGHT_POLICY: &str = "--package policy-toolchain --package shared-features --no-default-features --features policy-toolchain/default";
const BOTH_LIGHT: &str = "--package trainer --package policy-toolchain --package shared-features --no-default-features --features policy-toolchain/default";

/// Returns the flags that select one package, with the features that it has in a whole build.
pub fn select(package: &str) -> String {
    format!("--package {package} --package shared-features")
}

pub fn build_all() -> Result<()> {
    build_all_with("")
}

pub fn build_all_with(flags: &str) -> Result<()> {
    libtorch::install()?;
    cargo(&format!("build --release --workspace {flags}")).run()
}

/// Makes a whole build if this machine has libtorch, or has a GPU to use it on.
pub fn build_trainer() -> Result<()> {
    if libtorch::is_wanted() {
        return build_all();
    }
    cargo(&format!("build --release {LIGHT_TRAINER} --bin trainer")).run()
}

/// Puts a trainer without libtorch in [`light_folder`], with a script that hands over to the whole one.
///
/// Like the archive's trainer it has the whole toolchain, which is then compiled only once. The whole build must follow
/// it, as both write `target/release/trainer`.
pub fn stage_light_trainer() -> Result<()> {
    let folder = light_folder()?;
    cargo(&format!("build --release {BOTH_LIGHT} --bin trainer")).run()?;
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    fs::copy(release_folder()?.join("trainer"), folder.join("trainer"))?;
    let script = folder.join("with-torch");
    fs::write(&script, "#!/bin/sh\nshift\nexec \"${0%/*}/../trainer\" \"$@\"\n")?;
    Ok(fs::set_permissions(script, Permissions::from_mode(0o755))?)
}

pub fn light_folder() -> Result<PathBuf> {
    Ok(release_folder()?.join("light"))
}

pub fn build_policy() -> Result<()> {
    if libtorch::is_installed() {
        return build_all_with("--bin policy");
    }
    cargo(&format!("build --release {LIGHT_POLICY} --bin policy")).run()
}

fn metadata() -> Result<serde_json::Value> {
    Ok(serde_json::from_str(&cargo("metadata --no-deps --format-version 1").read()?)?)
}

pub fn release_folder() -> Result<PathBuf> {
    let metadata = metadata()?;
    Ok(Path::new(metadata["target_directory"].as_str().context("cargo names no target folder")?)
        .join("release"))
}

/// Returns the name and the folder of each package in the workspace.
pub fn members() -> Result<Vec<(String, PathBuf)>> {
    let member = |package: &serde_json::Value| {
        let folder = Path::new(package["manifest_path"].as_str()?).parent()?;
        Some((package["name"].as_str()?.to_owned(), folder.to_owned()))
    };
    let metadata = metadata()?;
    let members = metadata["packages"].as_array().and_then(|packages| packages.iter().map(member).collect());
    members.context("cargo lists no packages")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Returns each crate that a selection builds, with its features.
    fn crates(selection: &str) -> BTreeSet<String> {
        let mut tree = cargo(&format!("tree --locked --prefix none --no-dedupe --edges no-dev {selection}"));
        tree.args(["--format", "{p} [{f}]"]).read().unwrap().lines().map(str::to_owned).collect()
    }

    #[test]
    fn no_selection_builds_another_projects_crate_a_second_time() {
        let whole = crates("--workspace");
        let root = crate::shell::root().to_str().unwrap();
        for selection in [LIGHT_TRAINER, LIGHT_POLICY] {
            let again: Vec<_> = crates(selection)
                .into_iter()
                .filter(|name| !whole.contains(name) && !name.contains(root))
                .collect();
            assert!(again.is_empty(), "give these their other features in xtask/features: {again:#?}");
        }
        for package in ["simulator", "policy-toolchain", "trainer", "end-to-end"] {
            let again: Vec<_> = crates(&select(package)).difference(&whole).cloned().collect();
            assert!(again.is_empty(), "give these their other features in xtask/features: {again:#?}");
        }
    }

    #[test]
    fn the_tests_light_trainer_shares_every_other_crate_with_the_whole_build() {
        let whole = crates("--workspace");
        let again = crates(BOTH_LIGHT).into_iter().filter(|name| !whole.contains(name));
        let again: Vec<_> = again.map(|name| name.split(' ').next().unwrap().to_owned()).collect();
        assert_eq!(again, ["shared-features", "trainer"]);
    }

    #[test]
    fn the_light_trainer_needs_neither_libtorch_nor_tract() {
        let light = crates(LIGHT_TRAINER);
        assert!(light.iter().any(|name| name.starts_with("trainer ")));
        assert_eq!(
            light.iter().find(|name| name.starts_with("torch-sys") || name.starts_with("tract")),
            None
        );
    }
}
