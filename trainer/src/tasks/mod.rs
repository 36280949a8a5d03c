//! The registry of research tasks. No other file outside their own folders names them.
//!
//! To add one, write its folder, implement [`TaskPlugin`](crate::run::TaskPlugin) there, and list it in [`REGISTRY`].

mod babyai;
mod chemistry;
mod overcooked;

use std::sync::LazyLock;

use anyhow::Result;
use policy_toolchain::internal::print_result;

use crate::run::Registry;
use crate::sweep::{Study, SweepExtension};

/// The tasks' keys are stored in this order.
pub(crate) static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| Registry::new(&[&chemistry::Chemistry, &overcooked::Overcooked, &babyai::BabyAi]));

/// The flags that only the trainer has for these tasks stand under these headings in its help.
pub(crate) const HELP_HEADINGS: &[&str] =
    &["GRADER", "Trials of GRADER and SAC on Chemistry", "Behaviour cloning", "Tasks with shaped rewards"];

/// These tasks add to what a sweep does.
pub(crate) const SWEEP_EXTENSIONS: &[&dyn SweepExtension] = &[&chemistry::Chemistry, &babyai::BabyAi];

/// The tasks' own flags for `trainer sweep`.
#[derive(clap::Args)]
pub(crate) struct SweepFlags {
    #[command(flatten)]
    babyai: babyai::StudyFlag,
}

impl SweepFlags {
    pub(crate) fn study(&self) -> Option<Study> {
        self.babyai.study()
    }
}

/// The tasks' own subcommands.
#[derive(clap::Subcommand)]
pub(crate) enum TaskCommand {
    /// Write down what a BabyAI sender says to its receiver
    Corpus(babyai::corpus::Arguments),
}

impl TaskCommand {
    pub(crate) fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Corpus(arguments) => print_result(&babyai::corpus::run(arguments)?, json),
        }
    }
}
