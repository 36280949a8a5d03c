//! The end-to-end tests and the benchmarks share these helpers. They need what `cargo xtask test` sets up.

pub mod benchmarks;
pub mod chemistry;
pub mod chip;
pub mod corners;
pub mod cost;
pub mod flight;
pub mod networks;
pub mod overcooked;
pub mod pictures;
pub mod scores;
pub mod slurm;
pub mod source;
#[doc(hidden)]
#[path = "../../policy-runtime/tests/support/mod.rs"]
pub mod support;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};

use safetensors::SafeTensors;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

const HINT: &str = "`cargo xtask test` sets this test up";

/// Returns the full path of a file or a folder in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Brings the programs and the firmware up to date, unless xtask says that it just has. Cargo alone builds neither.
fn build_once() {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        if std::env::var_os("POLICY_TOOLKIT_BUILT").is_none() {
            succeed(Command::new(env!("CARGO")).args(["xtask", "set-up-tests"]).current_dir(repository("")));
        }
    });
}

/// Returns a path in `target/release`, after bringing its programs and firmware up to date.
pub fn built(path: &str) -> PathBuf {
    build_once();
    let program = std::env::current_exe().unwrap();
    let profile = program.ancestors().find(|folder| folder.ends_with("release") || folder.ends_with("debug"));
    profile.unwrap().with_file_name("release").join(path)
}

/// A workshop is a temporary folder to run commands in. It starts with the shipped lander as `lander.policy`.
///
/// Each has its own record of trusted Python code, as if it belonged to a separate user.
pub struct Workshop {
    folder: TempDir,
    state: TempDir,
}

impl Default for Workshop {
    fn default() -> Self {
        let workshop = Self { folder: TempDir::new().unwrap(), state: TempDir::new().unwrap() };
        std::fs::copy(repository("models/LunarLander-v2.policy"), workshop.path("lander.policy")).unwrap();
        workshop
    }
}

impl Workshop {
    /// Makes a workshop that also holds the tests' `environments.py` and `varied.py`, and their interpreter as `python`.
    pub fn with_python() -> Self {
        let (workshop, python) = (Self::default(), repository(".tools/python/bin/python"));
        for name in ["environments.py", "varied.py"] {
            std::fs::copy(repository("tests/python").join(name), workshop.path(name)).unwrap();
        }
        // This is a script, as Python would not find its virtual environment through a symbolic link.
        let mut script = Command::new("sh");
        script.args(["-c", r#"printf '#!/bin/sh\nexec "%s" "$@"\n' "$0" > python && chmod +x python"#]);
        succeed(script.arg(python).current_dir(&workshop.folder));
        workshop
    }

    /// Makes a workshop in which `examples` leads to the repository's.
    pub fn with_examples() -> Self {
        let workshop = Self::with_python();
        std::os::unix::fs::symlink(repository("examples"), workshop.path("examples")).unwrap();
        workshop
    }

    /// Takes the last checkpoint and the policy from a run, and checks that resuming makes that policy again.
    #[track_caller]
    pub fn check_resumes_exactly(&self, run: &str) {
        let files = ["model.policy", "evaluations.csv", "info.csv"].map(|name| self.path(run).join(name));
        let unbroken = files.each_ref().map(|path| std::fs::read(path).ok());
        let checkpoints =
            std::fs::read_dir(self.path(run).join("checkpoints")).unwrap().map(|entry| entry.unwrap().path());
        let last = checkpoints.filter(|path| path.to_string_lossy().contains("step-")).max().unwrap();
        [&last, &files[0]].into_iter().for_each(|path| std::fs::remove_file(path).unwrap());
        let notes = self.notes(&format!("trainer --resume {run} --threads 1 --force"));
        assert!(notes.contains("resuming at step") && !notes.contains("differ from an unbroken"), "{notes}");
        assert!(files.map(|path| std::fs::read(path).ok()) == unbroken, "{run}");
    }

    /// Returns the full path of a file in the workshop.
    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Reads a file in the workshop.
    pub fn read(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Reads a text file in the workshop.
    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.read(path)).unwrap()
    }

    /// Reads one tensor of a checkpoint.
    pub fn tensor(&self, checkpoint: &str, name: &str) -> Vec<f32> {
        let bytes = self.read(checkpoint);
        let tensor = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
        tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    }

    /// Writes a file in the workshop.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(path), contents).unwrap();
    }

    /// Returns a command that runs a built program in the workshop. It inherits no environment variable but `PATH`.
    /// `line` is split at spaces.
    ///
    /// Under `cargo xtask test`, `trainer` has no libtorch, and hands over to the whole one if it needs it.
    /// That is how a clone starts, and loading libtorch would take longer than most of the tests' commands.
    pub fn command(&self, line: &str) -> Command {
        match std::env::var_os("POLICY_TOOLKIT_LIGHT_BUILD") {
            Some(folder) if line.split_whitespace().next() == Some("trainer") => {
                let mut command = self.command_in(Path::new(&folder), line);
                command.env("POLICY_TOOLKIT_TORCH_INSTALLER", Path::new(&folder).join("with-torch"));
                command
            }
            _ => self.command_of_whole_build(line),
        }
    }

    /// Does what [`command`](Self::command) does, with a `trainer` that links libtorch, as a machine with a GPU has.
    pub fn command_of_whole_build(&self, line: &str) -> Command {
        self.command_in(&built(""), line)
    }

    fn command_in(&self, programs: &Path, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(programs.join(words.next().unwrap()));
        command
            .args(words)
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("XDG_STATE_HOME", self.state());
        command
    }

    /// Returns the folder that the workshop's commands get as `XDG_STATE_HOME`.
    pub fn state(&self) -> &Path {
        self.state.path()
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub fn run(&self, line: &str) -> String {
        String::from_utf8(succeed(&mut self.command(line)).stdout).unwrap()
    }

    /// Returns a command that runs a program from the `PATH` in the workshop. `line` is split at spaces.
    pub fn tool(&self, line: &str) -> Command {
        build_once();
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.folder);
        command
    }

    /// Returns a command that runs a script of `tests/python/browser` in the workshop. Its screenshots go to
    /// `target/screenshots`.
    pub fn browser(&self, script: &str) -> Command {
        let screenshots = built("").with_file_name("screenshots");
        std::fs::create_dir_all(&screenshots).unwrap();
        let mut command = python_script(&format!("browser/{script}"));
        command.current_dir(&self.folder).env("SCREENSHOTS", screenshots);
        command
    }

    /// Opens a report in Chromium, and returns what it shows. Its screenshots get this `name`.
    pub fn open_report(&self, path: &str, name: &str) -> Value {
        serde_json::from_slice(&succeed(self.browser("report.py").args([path, name])).stdout).unwrap()
    }

    /// Runs a program from the `PATH`, which must succeed, and returns its standard output.
    pub fn run_tool(&self, line: &str) -> String {
        String::from_utf8(succeed(&mut self.tool(line)).stdout).unwrap()
    }

    /// Runs a command that must succeed, and returns its standard error.
    pub fn notes(&self, line: &str) -> String {
        String::from_utf8(succeed(&mut self.command(line)).stderr).unwrap()
    }

    /// Runs a command that must succeed with `--json`, and parses its result.
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Runs a command with `--json`, and returns its result with the time and the RAM that it took.
    pub fn watch(&self, line: &str) -> (Value, Cost) {
        let (start, mut mebibytes) = (Instant::now(), 0.0);
        let mut command = self.command(&format!("{line} --json"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect(HINT);
        while child.try_wait().unwrap().is_none() {
            mebibytes = peak_mebibytes(child.id()).unwrap_or(mebibytes);
            std::thread::sleep(Duration::from_millis(20));
        }
        let cost = Cost { seconds: start.elapsed().as_secs_f64(), mebibytes };
        (serde_json::from_slice(&child.wait_with_output().unwrap().stdout).expect(line), cost)
    }

    /// Checks that a command fails, prints no result, and names `cause`.
    #[track_caller]
    pub fn fails(&self, line: &str, cause: &str) {
        let Output { status, stdout, stderr } = self.command(line).output().expect(HINT);
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(
            matches!(status.code(), Some(1 | 2)) && stdout.is_empty() && stderr.contains(cause),
            "`{line}`: {status}\n{stderr}"
        );
    }
}

/// Reads the mean return from the JSON result of `trainer` or `policy eval`.
pub fn mean_return(result: &Value) -> f64 {
    result["mean_return"].as_f64().unwrap()
}

/// Holds the time and the RAM that a process took.
pub struct Cost {
    /// The wall-clock time.
    pub seconds: f64,
    /// The peak resident memory.
    pub mebibytes: f64,
}

fn peak_mebibytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// Runs a command that must succeed, and returns its output.
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().expect(HINT);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

/// Polls until `has_happened` is true, and panics after two minutes.
#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn interpreter() -> Command {
    build_once();
    let mut command = Command::new(repository(".tools/python/bin/python"));
    // Python must cache bytecode, as the packages come uncompiled and PyTorch takes seconds to compile.
    command.env_remove("PYTHONDONTWRITEBYTECODE");
    // OpenMP's threads spin while they wait for each other, which takes minutes when other tests hold the cores.
    command.env("OMP_NUM_THREADS", "1");
    command
}

/// Returns a command that runs a script of `tests/python`.
pub fn python_script(script: &str) -> Command {
    let mut command = interpreter();
    command.arg(repository("tests/python").join(script));
    command
}

/// Returns a command that runs the tests' interpreter, in which `policy_toolkit` is the package as it was just built.
pub fn with_package() -> Command {
    let mut command = interpreter();
    command.env("PYTHONPATH", built("python"));
    command
}

/// Runs a script of `tests/python`, and parses the JSON that it prints.
pub fn python<T: DeserializeOwned>(
    script: &str,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> T {
    serde_json::from_slice(&succeed(python_script(script).args(arguments)).stdout).unwrap()
}

/// Returns the largest absolute difference between two lists of the same length. A NaN counts as infinity.
pub fn largest_difference(left: &[f32], right: &[f32]) -> f32 {
    assert_eq!(left.len(), right.len());
    let differences = left.iter().zip(right).map(|(left, right)| (left - right).abs());
    differences.fold(
        0.0,
        |largest, difference| if difference.is_nan() { f32::INFINITY } else { largest.max(difference) },
    )
}
