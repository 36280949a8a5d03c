//! The flags that say how to read a policy from elsewhere.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use policy_toolchain::internal::{
    Given, HistoryFlags, HistoryOptions, Import, ImportOptions, Normalize, ReturnCheck,
};
use policy_toolchain::{FloatPolicy, Head};
use simulator::internal::Task;

#[derive(clap::Args)]
#[command(next_help_heading = "ONNX and Stable-Baselines3 files")]
pub struct SourceFlags {
    /// The statistics that VecNormalize saved, or none for an agent that learned on raw observations
    #[arg(long, value_name = "FILE|none")]
    normalize: Option<PathBuf>,
    /// Which of the graph's outputs to take [default: the deterministic action]
    #[arg(long, value_name = "NAME")]
    output: Option<String>,
    /// How the last layer becomes an action [default: as the file or the environment has it]
    #[arg(long)]
    head: Option<HeadName>,
    /// The width of each term, if the network reads each term's history in turn [default: as a .zip has it, or whole observations]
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
    pub fn read(&self, file: &Path) -> Result<Import> {
        let wanted = self.history.config()?;
        let is_padding_given = self.history.names().any(|name| name == "history-padding");
        let history = HistoryOptions {
            observations: wanted.observations,
            actions: wanted.actions,
            pads_with_zeros: is_padding_given.then_some(wanted.pads_with_zeros),
            terms: self.history_terms.as_deref(),
        };
        let options = ImportOptions {
            output: self.output.as_deref(),
            normalize: self.normalize(),
            head: self.head(),
            history,
        };
        let import = Import::read(file, &options)?;
        import.notes().iter().for_each(|note| eprintln!("{note}"));
        Ok(import)
    }

    /// Fails if the policy plays far worse than it did in training, unless `is_excused` or the user has ruled out the
    /// usual cause.
    pub fn check_return(
        &self,
        import: &Import,
        policy: &FloatPolicy,
        task: &Task,
        is_excused: bool,
    ) -> Result<()> {
        const OTHER_CAUSES: &str = "its history, or the environment's wrappers, arguments or rewards";
        match (import.check_return(policy, task)?, self.normalize()) {
            (None, _) => {}
            (Some(ReturnCheck::Plausible(finding)), _) => eprintln!("note: {finding}"),
            (Some(ReturnCheck::FarBelow(finding)), normalize)
                if is_excused || normalize == Normalize::None =>
            {
                eprintln!(
                    "warning: {finding}. Something differs from its training: its normaliser, {OTHER_CAUSES}"
                );
            }
            (Some(ReturnCheck::FarBelow(finding)), Normalize::File(statistics)) => bail!(
                "{finding}. Something differs from its training: the statistics in {}, {OTHER_CAUSES}. \
                 If that is as it should be, pass --force",
                statistics.display()
            ),
            (Some(ReturnCheck::FarBelow(finding)), _) => bail!(
                "{finding}. If it learned behind VecNormalize, pass --normalize with its statistics. Otherwise check \
                 {OTHER_CAUSES}, and pass --normalize none if they are as they should be"
            ),
        }
        Ok(())
    }

    pub fn is_unused(&self) -> bool {
        self.normalize.is_none()
            && self.output.is_none()
            && self.head.is_none()
            && self.history_terms.is_none()
            && self.history.names().next().is_none()
    }

    pub fn normalize(&self) -> Normalize<'_> {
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
