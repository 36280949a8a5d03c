//! `policy stress`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::internal::{EnvFlags, Keyword, Output, OutputKind, from_keywords};
use crate::{PolicyFile, PrintMessages, Stress, StressOptions, stress};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A .policy file, or a run's or an agent's folder
    file: PathBuf,
    /// Where to draw the figure [default: beside the policy, as NAME.stress.svg]
    #[arg(long, short, value_name = "FILE.svg")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: StressFlags,
}

/// The flags of `policy stress`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct StressFlags {
    /// An argument of the environment, or a condition such as action_delay; may be repeated [default: all of them]
    #[arg(long, value_name = "KEY=LOW..HIGH")]
    vary: Vec<String>,
    /// The environment [default: the one that the policy was made for]
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// How many episodes to play at each point, from 5 to 100,000
    #[arg(long, value_name = "N", default_value_t = StressOptions::default().episodes)]
    episodes: u64,
    /// The first episode's seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    setup: EnvFlags,
}

impl StressFlags {
    /// Reads the flags, with the checks and the messages of the command line.
    pub fn from_keywords(keywords: &[Keyword]) -> crate::Result<Self> {
        Ok(from_keywords(keywords)?)
    }

    /// Returns the options that the flags stand for.
    pub fn options(&self) -> StressOptions<'_> {
        StressOptions {
            env: self.env.as_deref().map(Into::into),
            env_options: self.setup.options(),
            vary: self.vary.clone(),
            episodes: self.episodes,
            seed: self.seed,
            ..StressOptions::default()
        }
    }
}

pub(super) fn run(Arguments { file, out, flags }: Arguments) -> Result<Stress> {
    let policy = PolicyFile::read(&file)?;
    let named = PolicyFile::named_by(&file);
    let path = out.unwrap_or_else(|| named.with_extension("stress.svg"));
    ensure!(
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")),
        "the figure is an SVG, so {} must end in .svg",
        path.display()
    );
    let output = Output::new(&path, OutputKind::Svg, [named.as_path()])?;
    let options = StressOptions { observer: &PrintMessages, ..flags.options() };
    let found = stress(&policy, &options).with_context(|| format!("cannot stress {}", file.display()))?;
    output.write(found.to_svg()?.as_bytes())?;
    let report_html = options.observer.warn_on(found.add_to_report_of(&policy)).flatten();
    Ok(Stress { figure: Some(path), report_html, ..found })
}
