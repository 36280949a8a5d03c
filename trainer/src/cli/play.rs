//! `trainer test`: plays a trained policy, and shows or records it.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use policy_toolchain::internal::{
    EnvFlags, Gif, HostAgent, Matchup, OutputKind, Progress, Watched, decimals, frame_time, play,
};
use policy_toolchain::tasks::Lineup;
use policy_toolchain::{Environment, Observer, PolicyFile, PrintMessages, Score};
use serde::Serialize;
use simulator::internal::{MakeEnv, Scene};

use crate::files::output_with_folders;
use crate::watch::Screen;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A .policy file, or a run's folder
    #[arg(long, value_name = "PATH")]
    trained_model_path: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The environment [default: the one that the policy was made for]
    #[arg(long, short, value_name = "ID")]
    env: Option<String>,
    /// How many episodes to play, up to a million
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    num_test_run: u64,
    /// Episode i uses seed S+i
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Sample each action from the policy, instead of taking the likeliest
    #[arg(long)]
    sample: bool,
    /// Watch the episodes in the terminal
    #[arg(long)]
    render: bool,
    /// Save the last episode as a GIF [default: ENV.gif]
    #[arg(long, value_name = "FILE")]
    record_video: Option<Option<PathBuf>>,
    #[command(flatten)]
    setup: EnvFlags,
}

#[derive(Serialize)]
pub(crate) struct Played {
    /// A score leaves these out of its JSON.
    returns: Vec<f64>,
    #[serde(flatten)]
    pub score: Score,
    video: Option<PathBuf>,
}

pub(crate) fn run(Arguments { trained_model_path: path, flags }: Arguments) -> Result<Played> {
    ensure!(
        path.extension().is_none_or(|extension| extension != "safetensors"),
        "a checkpoint must be exported first: trainer export CHECKPOINT --out DIR"
    );
    play_file(&PolicyFile::read(path)?, None, flags, &PrintMessages)
}

/// Plays a policy in `env`, or else where the flags or its file say.
pub(crate) fn play_file(
    file: &PolicyFile,
    env: Option<Environment>,
    arguments: Flags,
    observer: &dyn Observer,
) -> Result<Played> {
    let env = env.or(arguments.env.as_deref().map(Into::into));
    let lineup = Lineup { partner_samples: arguments.sample, ..Lineup::default() };
    let Matchup { task, policy: file, .. } =
        arguments.setup.options().open_to_play(file, env, &lineup, observer)?;
    ensure!(
        !arguments.sample || file.model().can_sample(),
        "--sample has nothing to draw from: this policy stores no noise, and always gives its mean action"
    );
    let spec = task.spec();
    let video = arguments
        .record_video
        .map(|path| path.unwrap_or_else(|| format!("{}.gif", spec.id.replace([':', '/'], "-")).into()));
    if let Some(path) = &video {
        let is_gif = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif"));
        ensure!(is_gif, "a recording is a GIF, so {} must end in .gif", path.display());
    }
    let output = video.as_deref().map(|path| output_with_folders(path, OutputKind::Gif, [])).transpose()?;

    let bar = if arguments.render { ProgressBar::no_length() } else { ProgressBar::hidden() };
    let mut screen = Screen::above(&bar, "{msg}");
    let mut recording = Gif::default();
    if arguments.render && screen.is_none() {
        observer.warn(Screen::MISSING);
    }
    let mut agent = if arguments.sample {
        HostAgent::sampling(file.model())
    } else {
        HostAgent::set_up(file.model(), task.setup())
    };
    let progress = Progress::new(observer);
    progress.start(format!("playing {} episodes", arguments.num_test_run))?;
    let play_one = |number: u64| {
        if screen.is_none() {
            progress.tick()?;
        }
        let is_recorded = video.is_some() && number == arguments.num_test_run;
        bar.set_message(format!("episode {number} of {}", arguments.num_test_run));
        let show = |scene: &Scene| {
            if let Some(screen) = &mut screen {
                screen.show(scene, frame_time(scene, spec));
            }
            if is_recorded {
                recording.add(scene, frame_time(scene, spec));
            }
            Ok(())
        };
        let seed = arguments.seed.wrapping_add(number - 1);
        match arguments.render || is_recorded {
            true => play(&mut Watched { env: task.make_watched(1)?, show }, &mut agent, seed),
            false => play(task.make()?.as_mut(), &mut agent, seed),
        }
    };
    let episodes = (1..=arguments.num_test_run).map(play_one).collect::<Result<Vec<_>>>()?;
    bar.finish_and_clear();
    if let Some(output) = output {
        output.write(&recording.into_bytes().context("cannot encode the recording")?)?;
    }
    let score = Score::new(&episodes);
    Ok(Played { returns: score.returns.clone(), score, video })
}

impl fmt::Display for Played {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = decimals(self.score.mean_return);
        for (number, total) in (1..).zip(&self.returns) {
            writeln!(f, "episode {number:<5}{total:.digits$}")?;
        }
        writeln!(f, "mean return  {:.digits$} ± {:.digits$}", self.score.mean_return, self.score.std_return)?;
        if let Some(path) = &self.video {
            writeln!(f, "recording    {}", path.display())?;
        }
        Ok(())
    }
}
