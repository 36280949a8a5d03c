//! `policy eval`.

use std::path::{Path, PathBuf};

use crate::internal::{EnvFlags, Keyword, from_keywords};
use crate::tasks::TaskEvalFlags;
use crate::{EvaluateOptions, PolicyFile, PrintMessages, Score, Target, evaluate};
use anyhow::{Context, Result, ensure};
use simulator::internal::Conditions;

use super::source::SourceFlags;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A .policy file, a run's or an agent's folder, or an .onnx or .zip file to play in floats
    file: PathBuf,
    #[command(flatten)]
    flags: EvalFlags,
    #[command(flatten)]
    source: SourceFlags,
}

/// The flags of `policy eval` for a `.policy` file.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct EvalFlags {
    /// The environment [default: the one that the policy was made for]
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// How many episodes to play, up to 10 million
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    episodes: u64,
    /// Episode i uses seed S+i
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[arg(long, value_name = "TARGET", default_value = "host", help = Target::help())]
    on: Target,
    /// With --on qemu:CORE, run this image of your own, which holds the policy and answers the link
    #[arg(long, value_name = "ELF")]
    firmware: Option<PathBuf>,
    /// In a task of two agents, who takes the other role: a .policy file, a run's or an agent's folder, or a name that
    /// the task knows [default: the policy itself, or the file that was trained with it]
    #[arg(long, value_name = "WHO", help_heading = "Tasks of two agents")]
    partner: Option<PathBuf>,
    #[command(flatten)]
    setup: EnvFlags,
    #[command(flatten)]
    tasks: TaskEvalFlags,
}

impl EvalFlags {
    /// Reads the flags, with the checks and the messages of the command line.
    pub fn from_keywords(keywords: &[Keyword]) -> crate::Result<Self> {
        Ok(from_keywords(keywords)?)
    }

    /// Returns the options that the flags stand for.
    pub fn options(&self) -> EvaluateOptions<'_> {
        EvaluateOptions {
            env: self.env.as_deref().map(Into::into),
            env_options: self.setup.options(),
            episodes: self.episodes,
            seed: self.seed,
            target: self.on.clone(),
            firmware_image: self.firmware.clone(),
            partner: self.partner.clone(),
            tasks: self.tasks.clone(),
            ..EvaluateOptions::default()
        }
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Score> {
    let options = EvaluateOptions { observer: &PrintMessages, ..arguments.flags.options() };
    let path = &arguments.file;
    let failure = || format!("cannot play {}", path.display());
    let is_float = path.extension().is_some_and(|extension| {
        ["onnx", "zip", "tflite", "pt", "pth", "jit"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    });
    if is_float {
        return import_and_play(path, &arguments.source, &options).with_context(failure);
    }
    let policy = PolicyFile::read(path)?;
    ensure!(
        arguments.source.is_unused(),
        "a .policy file holds its normaliser, its history and its head: leave those flags out"
    );
    evaluate(&policy, &options).with_context(failure)
}

fn import_and_play(path: &Path, source: &SourceFlags, options: &EvaluateOptions) -> Result<Score> {
    let import = source.read(path, options.env_options.python.as_deref())?;
    let needs = import.needs();
    let task = options.open_for_network(needs)?;
    let policy = import.for_task(&task)?;
    // Other conditions or another partner than in training are what the user is here to measure.
    let is_experiment = task.setup().conditions != Conditions::default()
        || !task.draws().is_empty()
        || options.partner.is_some();
    import.check_return(&policy, &task, is_experiment || source.statistics().is_some())?;
    Ok(options.play_float(&policy, &task)?)
}
