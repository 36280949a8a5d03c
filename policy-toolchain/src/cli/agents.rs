//! `policy agents`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use crate::internal::{DEFAULT_STORE, Entry, Store, TrustedCode, print_result};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tempfile::TempDir;

#[derive(clap::Args)]
pub(super) struct StoreFlag {
    /// The folder of agents
    #[arg(long = "store", value_name = "DIR", default_value = DEFAULT_STORE, global = true)]
    path: PathBuf,
}

impl StoreFlag {
    pub(super) fn open(self) -> Store {
        Store::new(self.path)
    }
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy a policy into the store, with its config and any partner that it learned with
    Add {
        /// A run's folder, a .policy file, or a checkpoint, for which `trainer export` is run
        source: PathBuf,
        /// What to call the agent
        name: String,
        /// Replace an agent that has this name
        #[arg(short, long)]
        overwrite: bool,
        /// The run that trained its partner by behaviour cloning [default: the partner in the source's folder]
        #[arg(short, long, value_name = "DIR")]
        bc: Option<PathBuf>,
        #[command(flatten)]
        trusted: TrustedCode,
    },
    /// Show every agent, and what it was trained for
    List,
    /// Delete an agent
    Remove {
        /// The agent to delete
        name: String,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Added { added: String, folder: PathBuf },
    Listed { agents: Vec<Listed> },
    Removed { removed: String },
}

#[derive(Serialize)]
struct Listed {
    name: String,
    env: Option<String>,
    flash_bytes: Option<usize>,
    has_partner: bool,
    problem: Option<String>,
}

pub(super) fn run(Arguments { command, store }: Arguments, json: bool, program: &Path) -> Result<()> {
    let store = store.open();
    let outcome = match command {
        Command::Add { source, name, overwrite, bc, trusted } => {
            store.check_can_add(&name, overwrite)?;
            let exported = export_if_checkpoint(&source, &trusted, program)?;
            let exported_partner =
                bc.as_deref().map(|bc| export_if_checkpoint(bc, &trusted, program)).transpose()?.flatten();
            let source = exported.as_ref().map_or(&*source, TempDir::path);
            let partner = exported_partner.as_ref().map(TempDir::path).or(bc.as_deref());
            Outcome::Added { folder: store.add(source, &name, partner, overwrite)?, added: name }
        }
        Command::List => Outcome::Listed { agents: store.list()?.into_iter().map(Listed::new).collect() },
        Command::Remove { name } => store.remove(&name).map(|()| Outcome::Removed { removed: name })?,
    };
    print_result(&outcome, json)
}

/// Has `trainer export` quantize a checkpoint into a temporary folder, and says so first.
fn export_if_checkpoint(path: &Path, trusted: &TrustedCode, program: &Path) -> Result<Option<TempDir>> {
    let is_checkpoint =
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"));
    if !is_checkpoint || path.is_dir() {
        return Ok(None);
    }
    let folder = tempfile::tempdir()?;
    // The trainer would take such a path for a flag.
    let checkpoint =
        if path.to_string_lossy().starts_with('-') { Path::new(".").join(path) } else { path.into() };
    let mut trainer = process::Command::new(trainer_beside(program));
    trainer.arg("export").arg(checkpoint).arg("--out").arg(folder.path()).args(trusted.to_arguments());

    let words = std::iter::once(trainer.get_program()).chain(trainer.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy().replace(char::is_control, "?")).collect();
    eprintln!("running {}", shlex::try_join(words.iter().map(String::as_str))?);
    let status = trainer.stdout(Stdio::null()).status();
    let status = status.context("a checkpoint needs `trainer`, beside `policy` or on the PATH")?;
    ensure!(status.success(), "cannot use {}: the trainer could not export it", path.display());
    Ok(Some(folder))
}

impl Listed {
    fn new(Entry { name, policy, has_partner }: Entry) -> Self {
        let file = policy.as_ref().ok();
        Self {
            name,
            env: file.map(|file| file.spec().id),
            flash_bytes: file.map(|file| file.bytes().len()),
            has_partner,
            problem: policy.err().map(|error| format!("{error:#}")),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let agents = match self {
            Self::Added { added, folder } => return writeln!(f, "added {added}, in {}", folder.display()),
            Self::Removed { removed } => return writeln!(f, "removed {removed}"),
            Self::Listed { agents } if agents.is_empty() => {
                return writeln!(f, "no agents: `policy agents add` adds one");
            }
            Self::Listed { agents } => agents,
        };
        let width = agents.iter().map(|agent| agent.name.chars().count()).max().unwrap_or(0);
        for Listed { name, env, flash_bytes, has_partner, problem } in agents {
            let partner = if *has_partner { ", with its partner" } else { "" };
            let line = match env.as_deref().zip(*flash_bytes) {
                Some(("", bytes)) => format!("{name:width$}  no environment, {bytes} bytes"),
                Some((env, bytes)) => format!("{name:width$}  {env}, {bytes} bytes{partner}"),
                None => format!("{name:width$}  damaged: {}", problem.as_deref().unwrap_or_default()),
            };
            // Anyone may have made the folder, and a terminal obeys control characters.
            writeln!(f, "{}", line.replace(char::is_control, "?"))?;
        }
        Ok(())
    }
}

/// Returns the `trainer` program beside this one, or else its bare name, for a search of the PATH.
fn trainer_beside(program: &Path) -> PathBuf {
    Some(program.with_file_name("trainer")).filter(|path| path.exists()).unwrap_or("trainer".into())
}
