use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use policy_toolchain::internal::{Entry, Store, TrustedCode, print_result};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    store: Store,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy a policy into the store, with its config and any partner that it learned with
    Add {
        /// A run's folder, a checkpoint or a .policy file
        source: PathBuf,
        /// What to call the agent
        name: String,
        /// Replace an agent that has this name
        #[arg(short, long)]
        overwrite: bool,
        /// The run that cloned its partner [default: the partner in the source's folder]
        #[arg(short, long, value_name = "DIR")]
        bc: Option<PathBuf>,
        #[command(flatten)]
        named: TrustedCode,
    },
    /// Show every agent, and what it was trained for
    List,
    /// Delete an agent
    Remove { name: String },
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

pub fn run(Arguments { command, store }: Arguments, json: bool) -> Result<()> {
    let outcome = match command {
        Command::Add { source, name, overwrite, bc, named } => Outcome::Added {
            folder: store.add(&source, &name, bc.as_deref(), overwrite, &named)?,
            added: name,
        },
        Command::List => Outcome::Listed { agents: store.list()?.into_iter().map(Listed::new).collect() },
        Command::Remove { name } => store.remove(&name).map(|()| Outcome::Removed { removed: name })?,
    };
    print_result(&outcome, json)
}

impl Listed {
    fn new(Entry { name, policy, has_partner, .. }: Entry) -> Self {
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
