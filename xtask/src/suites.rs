//! Finds the workspace's test programs, so that none is left out and none without a test is built.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use walkdir::WalkDir;

use crate::host;
use crate::shell::cargo;

pub const RUNTIME: &str = "policy-runtime";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Targets {
    Library,
    Programs,
    Integration,
}

/// A suite is the tests in one kind of a package's targets.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suite {
    pub targets: Targets,
    pub package: String,
}

impl Suite {
    /// Returns the `cargo test` that builds and runs this suite alone. Further arguments go to the test programs.
    pub fn command(&self) -> Command {
        let build = match self.package.as_str() {
            // The runtime is tested on its own, as its users build it, and with overflow checks on.
            RUNTIME => format!("--package {RUNTIME}"),
            package => format!("--release {}", host::select(package)),
        };
        let targets = match self.targets {
            Targets::Library => format!("--lib {}", unit_test_profile(&self.package)),
            Targets::Programs => "--bins".into(),
            Targets::Integration => "--test *".into(),
        };
        cargo(&format!("test {build} {targets} --no-fail-fast --"))
    }
}

/// Unit tests are a second build of their crate, so some are built otherwise.
fn unit_test_profile(package: &str) -> &'static str {
    match package {
        // These check for overflow, and an edit compiles only what it touches. Both would slow training.
        "trainer" => {
            "--config profile.release.package.trainer.overflow-checks=true \
             --config profile.release.package.trainer.incremental=true"
        }
        "policy-toolchain" => "--config profile.release.package.policy-toolchain.opt-level=0",
        "end-to-end" => "--config profile.release.package.end-to-end.opt-level=0",
        _ => "",
    }
}

/// Returns the suites that may hold a test with `filter` in its name, with the unit tests first.
///
/// It reads the sources, as a program can list its tests only once it is built.
pub fn matching(filter: &str) -> Result<BTreeSet<Suite>> {
    let mut suites = BTreeSet::new();
    for (package, folder) in host::members()? {
        let has_library = folder.join("src/lib.rs").exists();
        for entry in ["src", "tests"].iter().flat_map(|sources| WalkDir::new(folder.join(sources))).flatten()
        {
            let file = entry.path().strip_prefix(&folder)?;
            if file.extension().is_some_and(|extension| extension == "rs")
                && has_matching_test(file, &fs::read_to_string(entry.path())?, filter)
            {
                suites.insert(Suite { targets: targets_of(file, has_library), package: package.clone() });
            }
        }
    }
    Ok(suites)
}

fn targets_of(file: &Path, has_library: bool) -> Targets {
    if file.starts_with("tests") {
        Targets::Integration
    } else if has_library && !file.starts_with("src/bin") && file != "src/main.rs" {
        Targets::Library
    } else {
        Targets::Programs
    }
}

/// A test's full name is made of its file's path, perhaps `tests`, and its function's name.
fn has_matching_test(file: &Path, source: &str, filter: &str) -> bool {
    let module = file.with_extension("");
    let functions =
        source.split("#[test]").skip(1).filter_map(|test| test.split_once("fn ")?.1.split_once('('));
    // A macro takes its functions' names from elsewhere in the file.
    let functions = functions.map(|(function, _)| if function.starts_with('$') { source } else { function });
    let mut names = functions.map(|function| format!("{} tests {function}", module.display()));
    names.any(|name| filter.split("::").all(|part| name.contains(part)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_selects_only_the_suites_that_hold_a_match() {
        let only = |targets, package: &str| BTreeSet::from([Suite { targets, package: package.into() }]);
        assert_eq!(matching("algorithms::td3::tests").unwrap(), only(Targets::Library, "trainer"));
        assert_eq!(matching("trainer_recovery::").unwrap(), only(Targets::Integration, "end-to-end"));
        assert_eq!(matching("python_package::variation").unwrap(), only(Targets::Integration, "end-to-end"));
        assert_eq!(matching("selects_only_the_suites").unwrap(), only(Targets::Programs, "xtask"));
        assert_eq!(matching("no such name").unwrap(), BTreeSet::new());
    }

    #[test]
    fn a_test_in_a_program_is_not_taken_for_one_of_its_library() {
        for file in ["src/main.rs", "src/bin/measure/cost.rs"] {
            assert_eq!(targets_of(Path::new(file), true), Targets::Programs);
        }
        assert_eq!(targets_of(Path::new("src/binary.rs"), true), Targets::Library);
    }
}
