//! `cargo xtask test`.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Result, ensure};

use crate::packages::{self, ARM_GCC, Package};
use crate::shell::{Run, cargo, root};
use crate::suites::{self, RUNTIME, Suite};
use crate::{compilers, dist, firmware, fuzz, host, libtorch, peers, platforms, simulators, wheel};

/// Tells the end-to-end tests that the programs and the firmware have just been built. Otherwise they build them first.
pub const BUILT: &str = "POLICY_TOOLKIT_BUILT";

/// Tells the end-to-end tests where the light trainer is. Otherwise they run the whole build's.
const LIGHT_BUILD: &str = "POLICY_TOOLKIT_LIGHT_BUILD";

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
        wheel::build()?;
        peers::install_rp2040js()?;
        for suite in suites::matching("")? {
            // One at a time, as they print how long they took.
            after_set_up(suite.command())?.args(["--ignored", "--nocapture", "--test-threads=1"]).run()?;
        }
        platforms::run()?;
        fuzz::run(FUZZ_SECONDS)?;
    }
    eprintln!("all checks passed");
    Ok(())
}

/// Runs the tests that have `filter` in their names, and builds only the programs that hold one.
pub fn run_matching(filter: &str, full: bool) -> Result<()> {
    let mut has_run = false;
    for suite in suites::matching(filter)? {
        match suite.package.as_str() {
            "end-to-end" if full => set_up().and_then(|_| peers::install_rp2040js())?,
            "end-to-end" => set_up().map(drop)?,
            "trainer" => libtorch::install()?,
            _ => {}
        }
        let test = || -> Result<Command> {
            let mut test = after_set_up(suite.command())?;
            test.arg(filter).args(full.then_some("--include-ignored"));
            Ok(test)
        };
        // Cargo succeeds when nothing matches.
        if test()?.arg("--list").read()?.lines().any(|line| line.ends_with(": test")) {
            has_run = true;
            test()?.run()?;
        }
    }
    ensure!(has_run, "no test has `{filter}` in its name");
    Ok(())
}

/// Gives a test program the environment in which to use what [`set_up`] has made.
fn after_set_up(mut test: Command) -> Result<Command> {
    test.env(BUILT, "1").env(LIGHT_BUILD, host::light_folder()?);
    // The Python packages come uncompiled, so with this variable every start would compile them again.
    test.env_remove("PYTHONDONTWRITEBYTECODE");
    Ok(test)
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// Returns the folder of the Python programs.
fn set_up() -> Result<PathBuf> {
    set_up_with(host::stage_light_trainer)
}

/// Sets up for tests that cargo has started directly, which run the whole build's trainer.
pub fn set_up_for_cargo() -> Result<()> {
    set_up_with(|| Ok(())).map(drop)
}

/// Downloads while it builds. `first_build` comes before the whole build, and needs no libtorch.
fn set_up_with(first_build: fn() -> Result<()>) -> Result<PathBuf> {
    thread::scope(|scope| {
        let system = scope.spawn(|| {
            packages::install(&[&CMAKE, &ARM_GCC, &CHROMIUM])?;
            compilers::install()?;
            simulators::install_all()?;
            packages::install_slurm()?;
            firmware::build_all()
        });
        let libtorch = scope.spawn(libtorch::install);
        let python_tools = scope.spawn(peers::install_for_tests);
        first_build()?;
        join(libtorch)?;
        host::build_all()?;
        wheel::stage()?;
        join(system)?;
        join(python_tools)
    })
}

fn test_the_rest() -> Result<()> {
    // One more than the cores, as many tests wait for other programs.
    let threads = thread::available_parallelism()?.get() + 1;
    let suites = suites::matching("")?;
    let suites = suites.iter().filter(|suite| suite.package != RUNTIME);
    // The end-to-end tests keep every core busy. The others do not, so they go first, beside the lints.
    let (last, first): (Vec<_>, _) = suites.partition(|suite| suite.package == "end-to-end");
    let examples = cargo(&format!("test --release --workspace --exclude {RUNTIME} --doc --no-fail-fast --"));
    let run = |test| after_set_up(test)?.arg(format!("--test-threads={threads}")).run();
    // All of them run, so that one failure does not hide another.
    let [first, last] = [first, last].map(|suites| suites.into_iter().map(Suite::command));
    let results: Vec<_> = first.chain([examples]).chain(last).map(run).collect();
    results.into_iter().collect()
}

fn test_runtime() -> Result<()> {
    cargo(&format!("test --quiet --package {RUNTIME}")).run()?;
    firmware::check_that_a_panic_would_not_link()
}

fn lint(python_tools: &Path) -> Result<()> {
    for workspace in [".", "firmware", "fuzz"] {
        cargo(&format!("fmt --all --check --manifest-path {workspace}/Cargo.toml")).run()?;
    }
    cargo("clippy --release --workspace --all-targets").args(DENY_WARNINGS).run()?;
    // As it is installed, with no libtorch.
    cargo(&format!("clippy --release {} --bin trainer", host::LIGHT_TRAINER)).args(DENY_WARNINGS).run()?;
    cargo("clippy --package policy-runtime --no-default-features").args(DENY_WARNINGS).run()?;
    cargo("clippy --manifest-path fuzz/Cargo.toml").args(DENY_WARNINGS).run()?;
    for image in firmware::images() {
        image.cargo("clippy --workspace")?.args(DENY_WARNINGS).run()?;
    }
    for (tool, arguments) in [("ruff", &["check"][..]), ("ruff", &["format", "--check"]), ("mypy", &[])] {
        Command::new(python_tools.join(tool)).args(arguments).current_dir(root()).run()?;
    }
    Ok(())
}
