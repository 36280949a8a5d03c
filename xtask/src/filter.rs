//! `cargo xtask test FILTER`, which builds only the test programs that hold a matching test.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::checks::{self, BUILT};
use crate::shell::{Run, cargo, root};
use crate::{host, libtorch};

/// Each package has its folder. The quickest to build come first.
const PACKAGES: [(&str, &str); 6] = [
    ("policy-runtime", "policy-runtime"),
    ("simulator", "simulator"),
    ("xtask", "xtask"),
    ("trainer", "trainer"),
    ("policy-toolchain", "policy-toolchain"),
    (END_TO_END, "tests"),
];
const END_TO_END: &str = "end-to-end";

/// A package's unit tests, or its integration tests.
#[derive(Debug, PartialEq)]
struct Suite {
    package: &'static str,
    /// These flags of `cargo test` select it.
    targets: &'static str,
}

pub fn run(filter: &str, full: bool) -> Result<()> {
    let mut has_run = false;
    for Suite { package, targets } in suites_matching(filter)? {
        let selection = match package {
            "policy-runtime" => format!("--package {package}"),
            _ => format!("--release {}", host::select(package)),
        };
        match package {
            END_TO_END => checks::set_up().map(drop)?,
            "trainer" => libtorch::install()?,
            _ => {}
        }
        let test = || {
            let mut test = cargo(&format!("test {selection} {targets} --"));
            test.arg(filter).args(full.then_some("--include-ignored")).env(BUILT, "1");
            test
        };
        // Cargo succeeds when nothing matches.
        if test().arg("--list").read()?.lines().any(|line| line.ends_with(": test")) {
            has_run = true;
            test().run()?;
        }
    }
    ensure!(has_run, "no test has `{filter}` in its name");
    Ok(())
}

/// Returns the suites that may hold a match. It reads the sources, as a program can list its tests only once it is built.
fn suites_matching(filter: &str) -> Result<Vec<Suite>> {
    let mut suites = Vec::new();
    for (package, folder) in PACKAGES {
        let folder = root().join(folder);
        for (sources, targets) in [("src", host::unit_tests(package)), ("tests", "--test *")] {
            if has_matching_test(&folder.join(sources), filter)? {
                suites.push(Suite { package, targets });
            }
        }
    }
    Ok(suites)
}

/// A test's full name is made of its file's path, perhaps `tests`, and its function's name.
fn has_matching_test(folder: &Path, filter: &str) -> Result<bool> {
    for entry in WalkDir::new(folder).into_iter().flatten() {
        if entry.path().extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let module = entry.path().strip_prefix(folder)?.with_extension("");
        let source = fs::read_to_string(entry.path())?;
        let functions =
            source.split("#[test]\n").skip(1).filter_map(|test| test.split_once("fn ")?.1.split_once('('));
        let mut names = functions.map(|(function, _)| format!("{} tests {function}", module.display()));
        if names.any(|name| filter.split("::").all(|part| name.contains(part))) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_selects_only_the_suites_that_hold_a_match() {
        let suite = |package, targets| vec![Suite { package, targets }];
        assert_eq!(
            suites_matching("algorithms::td3::tests").unwrap(),
            suite("trainer", host::unit_tests("trainer"))
        );
        assert_eq!(suites_matching("trainer_recovery::").unwrap(), suite(END_TO_END, "--test *"));
        assert_eq!(suites_matching("selects_only_the_suites").unwrap(), suite("xtask", "--bin xtask"));
        assert_eq!(suites_matching("no such name").unwrap(), []);
    }
}
