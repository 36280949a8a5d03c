//! `cargo xtask test`.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;

use crate::packages::{self, ARM_GCC, Package};
use crate::shell::{Run, cargo, root};
use crate::{dist, firmware, fuzz, host, libtorch, peers, simulators};

/// Tells the end-to-end tests that the programs and the firmware have just been built. Otherwise they build them first.
pub const BUILT: &str = "POLICY_TOOLKIT_BUILT";

const DENY_WARNINGS: [&str; 4] = ["--quiet", "--", "-D", "warnings"];
const FUZZ_SECONDS: u32 = 600;

const CMAKE: Package = Package { proof: "cmake", debian: "cmake make", homebrew: "cmake" };
const CHROMIUM: Package = Package { proof: "chromium", debian: "chromium", homebrew: "chromium" };

pub fn run(full: bool) -> Result<()> {
    let python_tools = set_up()?;
    // Each has stretches that use one core.
    thread::scope(|scope| {
        let beside = scope.spawn(|| test_runtime().and(lint(&python_tools)));
        test_the_rest().and(join(beside))
    })?;
    if full {
        dist::run()?;
        peers::install_rp2040js()?;
        // One at a time, as they print how long they took.
        cargo(
            "test --release --workspace --exclude trainer --tests -- --ignored --nocapture --test-threads 1",
        )
        .env(BUILT, "1")
        .run()?;
        fuzz::run(FUZZ_SECONDS)?;
    }
    eprintln!("all checks passed");
    Ok(())
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// Downloads while it builds. Returns the folder of the Python programs.
pub fn set_up() -> Result<PathBuf> {
    thread::scope(|scope| {
        let system = scope.spawn(|| {
            packages::install(&[&CMAKE, &ARM_GCC, &CHROMIUM])?;
            simulators::install_all()?;
            packages::install_slurm()?;
            firmware::build_all()
        });
        libtorch::install()?;
        let python_tools = scope.spawn(peers::install_for_tests);
        host::build_all()?;
        join(system)?;
        join(python_tools)
    })
}

fn test_the_rest() -> Result<()> {
    // One more than the cores, as many tests wait for other programs.
    let threads = thread::available_parallelism()?.get() + 1;
    let test = |selection: &str| {
        let mut test =
            cargo(&format!("test --release {selection} --no-fail-fast -- --test-threads {threads}"));
        test.env(BUILT, "1").run()
    };
    // `trainer`, `policy` and `measure` are thin programs with no unit tests, so they are not built a second time.
    let units = ["trainer", "policy-toolchain", "simulator", "end-to-end", "xtask"]
        .map(|package| format!("{} {}", host::select(package), host::unit_tests(package)));
    let others =
        ["--test *", "--doc"].map(|targets| format!("--workspace --exclude policy-runtime {targets}"));
    // All of them run, so that one failure does not hide another.
    let results: Vec<_> = units.iter().chain(&others).map(|selection| test(selection)).collect();
    results.into_iter().collect()
}

/// On its own, as its users build it, and with overflow checks on.
fn test_runtime() -> Result<()> {
    cargo("test --quiet --package policy-runtime").run()?;
    firmware::check_that_a_panic_would_not_link()
}

fn lint(python_tools: &Path) -> Result<()> {
    for workspace in [".", "firmware", "policy-runtime/fuzz"] {
        cargo(&format!("fmt --all --check --manifest-path {workspace}/Cargo.toml")).run()?;
    }
    cargo("clippy --release --workspace --all-targets").args(DENY_WARNINGS).run()?;
    // As it is installed, with no libtorch.
    cargo(&format!("clippy --release {} --bin trainer", host::LIGHT_TRAINER)).args(DENY_WARNINGS).run()?;
    cargo("clippy --package policy-runtime --no-default-features").args(DENY_WARNINGS).run()?;
    cargo("clippy --manifest-path policy-runtime/fuzz/Cargo.toml").args(DENY_WARNINGS).run()?;
    for image in firmware::images() {
        image.cargo("clippy --workspace")?.args(DENY_WARNINGS).run()?;
    }
    for (tool, arguments) in [("ruff", &["check"][..]), ("ruff", &["format", "--check"]), ("mypy", &[])] {
        Command::new(python_tools.join(tool)).args(arguments).current_dir(root()).run()?;
    }
    Ok(())
}
