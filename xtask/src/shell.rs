//! Runs other programs.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// Points `.tools/NAME` at something installed, which gives builds and tests a fixed path to it.
pub fn link_tool(name: &str, target: &Path) -> Result<()> {
    let link = root().join(".tools").join(name);
    if link.read_link().is_ok_and(|current| current == target) {
        return Ok(());
    }
    std::fs::create_dir_all(root().join(".tools"))?;
    std::fs::remove_file(&link).ok();
    std::os::unix::fs::symlink(target, &link).with_context(|| format!("cannot make {}", link.display()))
}

/// Returns a cargo command that runs in the workspace's root. `line` is split at spaces.
pub fn cargo(line: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root()).args(line.split_whitespace());
    without_package_variables(command)
}

/// `cargo run` sets these variables for xtask. Build scripts that watch them would rerun, and force a long rebuild.
pub fn without_package_variables(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

pub fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

pub trait Run {
    /// Runs a command that must succeed. All output goes to standard error, as standard output is for results.
    fn run(&mut self) -> Result<()>;

    /// Runs a command that must succeed, and returns its trimmed standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        finish(self.stdout(std::io::stderr())).map(drop)
    }

    fn read(&mut self) -> Result<String> {
        finish(self.stdout(Stdio::piped()))
    }
}

fn finish(command: &mut Command) -> Result<String> {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    let line = words.join(" ");
    let output = command
        .spawn()
        .and_then(|child| child.wait_with_output())
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
