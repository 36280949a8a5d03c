//! The flags that say how to read a policy from elsewhere.

use std::path::{Path, PathBuf};

use crate::internal::{Given, HistoryFlags, Import};
use crate::{Head, HistoryOptions, Normalize, PrintMessages, ReadOptions};
use anyhow::Result;

#[derive(clap::Args)]
#[command(next_help_heading = "Files from other frameworks")]
pub(super) struct SourceFlags {
    /// The file of observation statistics that VecNormalize saved, or none for an agent that learned on raw observations
    #[arg(long, value_name = "FILE|none")]
    normalize: Option<PathBuf>,
    /// The name of the graph's output that is the action, or several with commas between them [default: the deterministic action]
    #[arg(long, value_name = "NAME")]
    output: Option<String>,
    /// How the last layer becomes an action [default: as the file or the environment has it]
    #[arg(long)]
    head: Option<HeadName>,
    /// The width of each observation term, if the network reads one term's whole history before the next's
    /// [default: as a .zip has it, or whole observations]
    #[arg(long, value_name = "N,...", value_delimiter = ',', hide_short_help = true)]
    history_terms: Option<Vec<usize>>,
    /// An input of the graph that is a state, and the output that comes back as it, or none [default: as the graph shows]
    #[arg(long, value_name = "IN=OUT,...|none", value_parser = states, hide_short_help = true)]
    state: Option<States>,
    /// The shape of each input of a TorchScript module, as in 1x48,1x1x64 [default: the shapes that it takes]
    #[arg(long, value_name = "AxB,...", value_delimiter = ',', value_parser = shape, hide_short_help = true)]
    input_shape: Vec<Shape>,
    #[command(flatten)]
    history: Given<HistoryFlags>,
}

/// clap takes a field that is spelled as a `Vec` for several values.
type States = Vec<(String, String)>;
type Shape = Vec<usize>;

/// An input may have this many values.
const MAX_VALUES: usize = 1 << 20;

fn states(text: &str) -> Result<States, &'static str> {
    let pair = |pair: &str| pair.split_once('=').map(|(input, output)| (input.into(), output.into()));
    text.split(',')
        .filter(|_| text != "none")
        .map(pair)
        .collect::<Option<_>>()
        .ok_or("each state is INPUT=OUTPUT")
}

fn shape(text: &str) -> Result<Shape, String> {
    let sizes: Option<Shape> = text.split('x').map(|size| size.parse().ok()).collect();
    let is_within = |sizes: &Shape| {
        (1..=MAX_VALUES).contains(&sizes.iter().fold(1, |all: usize, &size| all.saturating_mul(size)))
    };
    sizes
        .filter(is_within)
        .ok_or(format!("a shape is sizes with an x between them, and has from 1 to {MAX_VALUES} values"))
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum HeadName {
    Argmax,
    Clip,
    Tanh,
}

impl SourceFlags {
    /// Returns the library's options for these flags.
    pub(super) fn options(&self) -> Result<ReadOptions<'_>> {
        let wanted = self.history.config()?;
        let is_padding_given = self.history.names().any(|name| name == "history-padding");
        let history = HistoryOptions {
            observations: wanted.observations,
            actions: wanted.actions,
            pads_with_zeros: is_padding_given.then_some(wanted.pads_with_zeros),
            terms: self.history_terms.as_deref(),
        };
        Ok(ReadOptions {
            output: self.output.as_deref(),
            normalize: self.normalize(),
            head: self.head(),
            history,
            states: self.state.as_deref(),
            input_shapes: &self.input_shape,
            python: None,
        })
    }

    /// Reads a file's network, and prints the notes on it.
    pub(super) fn read<'a>(&'a self, file: &Path, python: Option<&'a Path>) -> Result<Import<'a>> {
        let mut options = self.options()?;
        options.python = python;
        Import::read(file, &options, None, &PrintMessages)
    }

    /// Returns whether none of these flags was given.
    pub(super) fn is_unused(&self) -> bool {
        self.normalize.is_none()
            && self.output.is_none()
            && self.head.is_none()
            && self.state.is_none()
            && self.input_shape.is_empty()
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
    pub(super) fn statistics(&self) -> Option<&Path> {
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
