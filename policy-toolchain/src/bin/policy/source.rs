//! The flags that say how to read a policy from elsewhere.

use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::Head;
use policy_toolchain::internal::{HistoryFlags, Import};

#[derive(clap::Args)]
#[command(next_help_heading = "ONNX and Stable-Baselines3 files")]
pub struct SourceFlags {
    /// The statistics that VecNormalize saved
    #[arg(long, value_name = "FILE")]
    pub normalize: Option<PathBuf>,
    /// Which of the graph's outputs to take [default: the deterministic action]
    #[arg(long, value_name = "NAME")]
    output: Option<String>,
    /// How the last layer becomes an action [default: as the file or the environment has it]
    #[arg(long)]
    head: Option<HeadName>,
    #[command(flatten)]
    pub history: HistoryFlags,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum HeadName {
    Argmax,
    Clip,
    Tanh,
}

impl SourceFlags {
    pub fn read(&self, file: &Path) -> Result<Import> {
        let import = Import::read(file, self.output.as_deref(), self.normalize.as_deref())?;
        import.notes().iter().for_each(|note| eprintln!("{note}"));
        Ok(import)
    }

    pub fn is_unused(&self) -> bool {
        self.normalize.is_none() && self.output.is_none() && self.head.is_none() && !self.history.remembers()
    }

    pub fn head(&self) -> Option<Head> {
        self.head.map(|head| match head {
            HeadName::Argmax => Head::Argmax,
            HeadName::Clip => Head::Clip,
            HeadName::Tanh => Head::Tanh,
        })
    }
}
