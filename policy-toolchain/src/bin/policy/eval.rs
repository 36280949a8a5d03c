use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::{Cook, EnvFlags, FloatAgent, PolicyFile, Score, Target, play_all};
use serde::Serialize;

use crate::source::SourceFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .policy file, a run's or an agent's folder, or an .onnx or .zip file to play in floats
    file: PathBuf,
    /// The environment [default: the one that the policy was made for]
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// How many episodes to play, up to 10 million
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    episodes: u64,
    /// Episode i uses seed S+i
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[arg(long, value_name = "TARGET", default_value = "host", help = crate::TARGET_HELP)]
    on: Target,
    /// With --on qemu:CORE, run this image of your own, which holds the policy and answers the link
    #[arg(long, value_name = "ELF")]
    firmware: Option<PathBuf>,
    /// In Overcooked, who takes the other seat: stay, random, a .policy file, or a run's or an agent's folder
    #[arg(long, value_name = "WHO")]
    partner: Option<PathBuf>,
    /// The policy's seat beside that partner [default: each in turn]
    #[arg(long, value_name = "0|1", requires = "partner", value_parser = clap::value_parser!(u8).range(..2))]
    seat: Option<u8>,
    #[command(flatten)]
    setup: EnvFlags,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(Serialize)]
pub struct Evaluation(Score);

pub fn run(arguments: Arguments) -> Result<Evaluation> {
    let Arguments { file: path, env, on, firmware, setup, source, .. } = &arguments;
    let seeds = (0..arguments.episodes).map(|episode| arguments.seed.wrapping_add(episode));
    let with_partner = |mut task| {
        let seat = arguments.seat.map(usize::from);
        arguments
            .partner
            .as_deref()
            .map(|partner| Cook::seat(partner, &mut task, seat))
            .transpose()
            .map(|_| task)
    };
    let is_float = path
        .extension()
        .is_some_and(|extension| ["onnx", "zip"].iter().any(|known| extension.eq_ignore_ascii_case(known)));
    let episodes = if is_float {
        ensure!(
            matches!(on, Target::Host) && firmware.is_none(),
            "a float policy runs only on the host: import it first"
        );
        let failure = || format!("cannot play {}", path.display());
        let import = source.read(path).with_context(failure)?;
        let id = env.as_deref().context("a float policy names no environment: pass --env")?;
        let task = with_partner(setup.open_to_import(id, &import)?)?;
        let policy = import.for_task(&task, &source.history, source.head()).with_context(failure)?;
        play_all(&|| task.make(), &FloatAgent::new(&policy), seeds)?
    } else {
        ensure!(
            source.is_unused(),
            "a .policy file holds its normaliser, its history and its head: leave those flags out"
        );
        let file = PolicyFile::read(path)?;
        let task = setup
            .open_for(&file, env.as_deref())
            .with_context(|| format!("cannot play {}", path.display()))?;
        let task = with_partner(task)?;
        on.clone().with_firmware(firmware.clone())?.play(&file, &task, seeds)?
    };
    Ok(Evaluation(Score::new(&episodes)))
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Score { episodes, mean_return, std_return, mean_length, full_episodes, trajectory_hash } =
            &self.0;
        writeln!(f, "episodes         {episodes}")?;
        writeln!(f, "return           {mean_return:.1} ± {std_return:.1}")?;
        writeln!(f, "mean length      {mean_length:.1}")?;
        writeln!(f, "full episodes    {full_episodes}")?;
        writeln!(f, "trajectory hash  {trajectory_hash}")
    }
}
