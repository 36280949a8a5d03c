//! Python code runs only if this user has named it on a command line, now or earlier.
//!
//! A policy, a run or a checkpoint may be a stranger's, so what it names is looked up in a record. The record is in
//! the user's home folder, where no download reaches, and holds places and not contents, so that edits are free.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use simulator::internal::{Condition, Range, Setup, is_hosted, is_mjcf, python_module, runs_python};

use super::state;
use crate::observer::Observer;

const RECORD: &str = "named";

/// The Python code that the user has named on a command line, and so trusts.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "To run the Python environment of a checkpoint that you did not train")]
pub struct TrustedCode {
    /// The environment, as the checkpoint has it
    #[arg(long, value_name = "ID")]
    pub env: Option<String>,
    /// One of its keyword arguments; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub env_arg: Vec<String>,
    /// The task file of its MuJoCo model
    #[arg(long, value_name = "FILE.py")]
    pub task: Option<String>,
    /// One of its arguments that is randomised, or that has a curriculum; may be repeated
    #[arg(long, visible_alias = "curriculum", value_name = "KEY=LOW..HIGH")]
    pub randomize: Vec<String>,
    /// The interpreter to run it with
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
}

impl TrustedCode {
    /// Fails unless all that opening this environment would run is named here or in the record, and records it.
    pub(super) fn admit(
        &self,
        id: &str,
        setup: &Setup,
        is_training: bool,
        python: Option<&Path>,
        observer: &dyn Observer,
    ) -> Result<()> {
        if !runs_python(id) && !is_hosted(id) {
            return Ok(());
        }
        let code = code_of(id)?;
        // Each entry comes with whether this command line names it.
        let mut entries = Vec::new();
        if python_module(id).is_some() || is_mjcf(id) {
            entries.push((format!("env {code}"), self.env.as_deref() == Some(id)));
        }
        if let Some(task) = &setup.task {
            entries.push((format!("task {:?}", place_of(task.as_ref())?), self.task.as_ref() == Some(task)));
        }
        for key in argument_ranges(setup).map(|range| Range::key_of(range)) {
            let is_named = self.randomize.iter().chain(&self.env_arg).any(|own| Range::key_of(own) == key);
            entries.push((format!("range of {key:?} for {code}"), is_named));
        }
        for argument in &setup.env_arg {
            entries.push((format!("env-arg {argument:?} for {code}"), self.env_arg.contains(argument)));
        }
        let is_allowed = |(entry, is_named): &(String, bool)| *is_named || is_recorded(entry);
        let mut unnamed_python = None;
        if let Some(path) = python {
            let place = place_of_program(path)?;
            let entry = (format!("python {place:?}"), self.python.as_deref() == python);
            unnamed_python = python.filter(|_| !is_allowed(&entry));
            entries.push(entry);
        }
        ensure!(
            entries.iter().all(is_allowed),
            "a stored file asks to run Python code that you have not named here before. If you trust it, add {}",
            flags(id, setup, is_training, unnamed_python)
        );
        if let Err(error) = entries.iter().try_for_each(|(entry, _)| record(entry)) {
            observer.warn(format!("later commands and a sweep's jobs will not run {id} unasked: {error:#}"));
        }
        Ok(())
    }

    /// Returns the flags that name the same to another command.
    pub fn to_arguments(&self) -> impl Iterator<Item = String> {
        let env = self.env.iter().map(|id| format!("--env={id}"));
        let python = self.python.iter().map(|path| format!("--python={}", path.display()));
        let task = self.task.iter().map(|path| format!("--task={path}"));
        let arguments = self.env_arg.iter().map(|argument| format!("--env-arg={argument}"));
        let ranges = self.randomize.iter().map(|range| format!("--randomize={range}"));
        env.chain(task).chain(arguments).chain(ranges).chain(python)
    }
}

/// Returns the ranges that set an argument of the environment's own.
fn argument_ranges(setup: &Setup) -> impl Iterator<Item = &String> {
    setup
        .randomize
        .iter()
        .chain(&setup.curriculum)
        .filter(|range| Condition::of_key(Range::key_of(range)).is_none())
}

/// Describes the code that an id stands for in the current folder.
fn code_of(id: &str) -> Result<String> {
    if let Some((_, model)) = id.split_once(':').filter(|(_, model)| is_mjcf(id) && !model.is_empty()) {
        return Ok(format!("the model {:?}", place_of(model.as_ref())?));
    }
    let Some((module, name)) = python_module(id) else { return Ok(format!("{id:?}")) };
    let place = if !module.ends_with(".py") {
        // A module, and all that it imports, is looked for in the current folder first.
        std::env::current_dir()?.join(module)
    } else if module.starts_with('~') {
        module.into()
    } else {
        place_of(module.as_ref())?
    };
    Ok(format!("{name:?} in {place:?}"))
}

/// Returns a file's absolute path. A link to the file itself is not followed, as Python loads other files from beside it.
fn place_of(file: &Path) -> Result<PathBuf> {
    let file = std::path::absolute(file)?;
    let real = || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
    Ok(real().unwrap_or(file))
}

/// Returns what stands for a program in any folder. A bare name is looked up on the PATH, wherever the command runs.
pub(super) fn place_of_program(program: &Path) -> Result<PathBuf> {
    if program.components().count() == 1 { Ok(program.into()) } else { place_of(program) }
}

/// Returns the flags that name an environment, ready for a shell.
fn flags(id: &str, setup: &Setup, is_training: bool, python: Option<&Path>) -> String {
    let flag = |name: &str, value: &str| {
        // A terminal obeys control characters.
        let value = value.replace(char::is_control, "?");
        format!("--{name} {}", shlex::try_quote(&value).unwrap_or_default())
    };
    let mut flags = vec![flag("env", id)];
    flags.extend(setup.task.iter().map(|task| flag("task", task)));
    flags.extend(setup.env_arg.iter().map(|argument| flag("env-arg", argument)));
    for range in argument_ranges(setup) {
        flags.push(
            match Range::parse("curriculum", range).ok().filter(|_| setup.curriculum.contains(range)) {
                None => flag("randomize", range),
                Some(_) if is_training => flag("curriculum", range),
                // A policy is played at the end of its curriculum.
                Some(moved) => flag("env-arg", &format!("{}={}", moved.key, moved.ends[1])),
            },
        );
    }
    flags.extend(python.map(|path| flag("python", &path.to_string_lossy())));
    flags.join(" ")
}

fn is_recorded(entry: &str) -> bool {
    state::read(RECORD, entry.as_bytes()).is_some_and(|text| text == entry)
}

fn record(entry: &str) -> Result<()> {
    state::write(RECORD, entry.as_bytes(), entry)
}
