//! The flags that say how to read a policy from elsewhere.

use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::internal::{Given, HistoryFlags, Import};
use policy_toolchain::{Head, Normalize, PrintMessages, ReadOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "ONNX and Stable-Baselines3 files")]
pub struct SourceFlags {
    /// The file of observation statistics that VecNormalize saved, or none for an agent that learned on raw observations
    #[arg(long, value_name = "FILE|none")]
    normalize: Option<PathBuf>,
    /// The name of the ONNX graph's output that is the action [default: the deterministic action]
    #[arg(long, value_name = "NAME")]
    output: Option<String>,
    /// How the last layer becomes an action [default: as the file or the environment has it]
    #[arg(long)]
    head: Option<HeadName>,
    /// The width of each observation term, if the network reads one term's whole history before the next's
    /// [default: as a .zip has it, or whole observations]
    #[arg(long, value_name = "N,...", value_delimiter = ',', hide_short_help = true)]
    history_terms: Option<Vec<usize>>,
    #[command(flatten)]
    history: Given<HistoryFlags>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum HeadName {
    Argmax,
    Clip,
    Tanh,
}

impl SourceFlags {
    /// Returns the library's options for these flags.
    pub fn options(&self) -> Result<ReadOptions<'_>> {
        let wanted = self.history.config()?;
        let is_padding_given = self.history.names().any(|name| name == "history-padding");
        let mut options = ReadOptions::default();
        options.output = self.output.as_deref();
        options.normalize = self.normalize();
        options.head = self.head();
        options.history.observations = wanted.observations;
        options.history.actions = wanted.actions;
        options.history.pads_with_zeros = is_padding_given.then_some(wanted.pads_with_zeros);
        options.history.terms = self.history_terms.as_deref();
        Ok(options)
    }

    /// Reads a file's network, and prints the notes on it.
    pub fn read(&self, file: &Path) -> Result<Import<'_>> {
        Import::read(file, &self.options()?, &PrintMessages)
    }

    /// Returns whether none of these flags was given.
    pub fn is_unused(&self) -> bool {
        self.normalize.is_none()
            && self.output.is_none()
            && self.head.is_none()
            && self.history_terms.is_none()
            && self.history.names().next().is_none()
    }

    fn normalize(&self) -> Normalize<'_> {
        match self.normalize.as_deref() {
            None => Normalize::Unstated,
            Some(word) if word == Path::new("none") => Normalize::None,
            Some(file) => Normalize::File(file),
        }
    }

    /// The file that `--normalize` names, if it names one.
    pub fn statistics(&self) -> Option<&Path> {
        if let Normalize::File(file) = self.normalize() { Some(file) } else { None }
    }

    fn head(&self) -> Option<Head> {
        self.head.map(|head| match head {
            HeadName::Argmax => Head::Argmax,
            HeadName::Clip => Head::Clip,
            HeadName::Tanh => Head::Tanh,
        })
    }
}
