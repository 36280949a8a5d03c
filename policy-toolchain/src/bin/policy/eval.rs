use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::internal::{
    Cook, EnvFlags, FloatAgent, Pair, PolicyFile, Score, Target, decimals, play_all,
};
use serde::Serialize;
use simulator::internal::Conditions;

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
    #[arg(long, value_name = "TARGET", default_value = "host", help = Target::help())]
    on: Target,
    /// With --on qemu:CORE, run this image of your own, which holds the policy and answers the link
    #[arg(long, value_name = "ELF")]
    firmware: Option<PathBuf>,
    /// In Overcooked, who takes the other seat: stay, random, a .policy file, or a run's or an agent's folder.
    /// In BabyAI, the other of the pair [default: the file beside this one]
    #[arg(long, value_name = "WHO")]
    partner: Option<PathBuf>,
    /// The policy's seat beside that partner [default: each in turn]
    #[arg(long, value_name = "0|1", requires = "partner", value_parser = clap::value_parser!(u8).range(..2))]
    seat: Option<u8>,
    /// Where a sender runs, while --on is for its receiver [default: the same, on a chip of its own]
    #[arg(long, value_name = "TARGET")]
    sender_on: Option<Target>,
    /// Give a receiver messages that are drawn at random from all that its sender sends in these episodes
    #[arg(long, conflicts_with = "sender_on")]
    shuffle_messages: bool,
    #[command(flatten)]
    setup: EnvFlags,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(Serialize)]
pub struct Evaluation {
    #[serde(flatten)]
    score: Score,
    /// Of a sender and a receiver.
    #[serde(skip_serializing_if = "Option::is_none")]
    success_rate: Option<f64>,
}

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
    let file = (!is_float).then(|| PolicyFile::read(path)).transpose()?;
    ensure!(
        is_float || source.is_unused(),
        "a .policy file holds its normaliser, its history and its head: leave those flags out"
    );
    if let Some(pair) = file
        .as_ref()
        .map(|file| Pair::around(path, file, arguments.partner.as_deref()))
        .transpose()?
        .flatten()
    {
        let score = play_pair(&pair, &arguments, seeds)?;
        return Ok(Evaluation { success_rate: Some(score.share_ended()), score });
    }
    ensure!(
        arguments.sender_on.is_none() && !arguments.shuffle_messages,
        "--sender-on and --shuffle-messages are for a sender and a receiver"
    );
    let episodes = if let Some(file) = file {
        let task = setup
            .open_for(&file, env.as_deref())
            .with_context(|| format!("cannot play {}", path.display()))?;
        on.clone().with_firmware(firmware.clone())?.play(&file, &with_partner(task)?, seeds)?
    } else {
        ensure!(
            matches!(on, Target::Host) && firmware.is_none(),
            "a float policy runs only on the host: import it first"
        );
        let failure = || format!("cannot play {}", path.display());
        let import = source.read(path).with_context(failure)?;
        let id = env.as_deref().context("a float policy names no environment: pass --env")?;
        let task = with_partner(setup.open_to_import(id, import.inputs(), import.ignores_action_start())?)?;
        let policy = import.for_task(&task).with_context(failure)?;
        // Other conditions or another partner than in training are what the user is here to measure.
        let is_experiment = task.setup().conditions != Conditions::default() || arguments.partner.is_some();
        let is_excused = is_experiment || source.statistics().is_some();
        import.check_return(&policy, &task, is_excused).with_context(failure)?;
        play_all(&|| task.make(), &FloatAgent::new(&policy), seeds)?
    };
    Ok(Evaluation { score: Score::new(&episodes), success_rate: None })
}

fn play_pair(pair: &Pair, arguments: &Arguments, seeds: impl Iterator<Item = u64> + Clone) -> Result<Score> {
    let Arguments { env, on, firmware, sender_on, shuffle_messages, setup, .. } = arguments;
    ensure!(arguments.seat.is_none(), "--seat is for Overcooked");
    let task = setup.open_for_pair(pair, env.as_deref())?;
    let sender = match (sender_on, on) {
        _ if *shuffle_messages => pair.shuffled_sender(seeds.clone())?,
        (None, Target::Serial(..)) => {
            bail!("a board runs one policy: say where the sender runs with --sender-on")
        }
        _ => sender_on.as_ref().unwrap_or(on).hire(pair.sender.clone(), false),
    };
    let target = on.clone().with_firmware(firmware.clone())?;
    Ok(Score::new(&target.play(&pair.receiver, &task.with_mate(sender), seeds)?))
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Score {
            episodes,
            mean_return,
            std_return,
            mean_length,
            full_episodes,
            trajectory_hash,
            saturated,
        } = &self.score;
        writeln!(f, "episodes         {episodes}")?;
        let digits = decimals(*mean_return);
        writeln!(f, "return           {mean_return:.digits$} ± {std_return:.digits$}")?;
        writeln!(f, "mean length      {mean_length:.1}")?;
        writeln!(f, "full episodes    {full_episodes}")?;
        self.success_rate.iter().try_for_each(|rate| writeln!(f, "success          {:.1}%", 100.0 * rate))?;
        writeln!(f, "saturated        {saturated}")?;
        writeln!(f, "trajectory hash  {trajectory_hash}")
    }
}
