//! One run, from its settings to its exported policy.

mod events;
mod export;
mod extras;
mod fine_tuning;
mod folder;
pub(crate) mod from_checkpoint;
mod ground;
mod growing;
mod log;
mod progress;
mod selection;
mod session;
mod shared_log;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use simulator::internal::{EnvFactory, Task};
use simulator::overcooked::PREFIX;
use simulator::{Env, Error};

use crate::checkpoint::Checkpoint;
use crate::config::{Layers, name_of};
use crate::engine::{Architecture, Engine};
use crate::overcooked;
use export::Exporter;
pub(crate) use extras::Extras;
use folder::Folder;
pub(crate) use folder::{holds_run, write_with_folders};
use ground::Ground;
pub(crate) use log::returns_in;
use progress::Progress;
use session::Session;
pub(crate) use shared_log::inert;

/// What to train with, and where to put the result. The fields are the command's flags.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TrainOptions {
    /// The run's folder. By default it is a new one in `./runs`.
    pub out: Option<PathBuf>,
    /// The folder of a run to continue.
    pub resume: Option<PathBuf>,
    /// A built-in set of settings.
    pub preset: Option<String>,
    /// A TOML or YAML file of settings, which win over the preset's.
    pub config: Option<PathBuf>,
    /// Settings as `KEY=VALUE`, which win over the file's.
    pub settings: Vec<String>,
    /// Whether to keep progress off standard error.
    pub quiet: bool,
    /// Once this is set, the run stores a checkpoint and fails.
    pub interrupt: Arc<AtomicBool>,
}

/// A request to stop, and how to go on afterwards.
struct Interrupt<'a> {
    flag: &'a AtomicBool,
    resume_flags: String,
}

impl Interrupt<'_> {
    fn has_come(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }
}

/// What a finished run made.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's folder.
    pub run_dir: PathBuf,
    /// The `.policy` file. Of a sender and a receiver, it is the receiver's.
    pub policy: PathBuf,
    /// The sender's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<PathBuf>,
    /// What computed the networks.
    pub engine: String,
    /// Where it computed them.
    pub device: String,
    /// Environment steps, over all copies.
    pub steps: u64,
    /// Wall time from the first step to the last update, less evaluation.
    pub train_seconds: f64,
    /// Of the quantized policy, on `scored_episodes` episodes that played no part in making or choosing it.
    pub mean_return: f64,
    /// The steps in those episodes.
    pub mean_length: f64,
    /// The share of them in which a sender and a receiver succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// Of the float policy, on the same episodes.
    pub float_mean_return: f64,
    /// What the gate concluded.
    pub gate: policy_toolchain::Verdict,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "trained      {} steps in {:.1} s, with {} on {}",
            self.steps, self.train_seconds, self.engine, self.device
        )?;
        if let Some((sender, rate)) = self.sender.as_ref().zip(self.success_rate) {
            writeln!(
                f,
                "return       {:.3} quantized, {:.3} in floats, on fresh episodes",
                self.mean_return, self.float_mean_return
            )?;
            writeln!(f, "success      {:.1}%, in {:.1} steps an episode", 100.0 * rate, self.mean_length)?;
            return write!(f, "sender       {}\nreceiver     {}", sender.display(), self.policy.display());
        }
        writeln!(
            f,
            "return       {:.1} quantized, {:.1} in floats, on fresh episodes",
            self.mean_return, self.float_mean_return
        )?;
        write!(f, "policy       {}", self.policy.display())
    }
}

/// Trains on the environments that `make` returns, then quantizes the policy and gates it.
///
/// A failure loses nothing that was saved, and the run can be resumed.
pub fn train(
    make: impl Fn() -> Result<Box<dyn Env>, Error> + Sync,
    options: &TrainOptions,
) -> Result<Outcome> {
    train_with_flags(Some(&make), options, toml::Table::new(), &Extras::default())
}

/// Without `make`, the `env` setting names the environment. `flags` win over all other settings.
pub(crate) fn train_with_flags(
    make: Option<&EnvFactory>,
    options: &TrainOptions,
    flags: toml::Table,
    extras: &Extras,
) -> Result<Outcome> {
    ensure!(
        options.resume.is_none() || options.out.is_none() || options.out == options.resume,
        "a resumed run stays in its folder: leave out --out"
    );
    let resumed = options.resume.as_deref().map(Folder::open).transpose()?;
    let stored = Layers::new(None, resumed.as_ref().map(Folder::config).as_deref())?;
    let mut chosen = chosen_settings(options, flags)?.over(stored);
    let untuned = chosen.untuned()?;

    // A run that has a checkpoint of its own no longer needs the one that it started from.
    let latest = resumed.as_ref().map(Folder::checkpoints).transpose()?.and_then(|mut all| all.pop());
    let inherit = |path: &Path| -> Result<Checkpoint> {
        let checkpoint = fine_tuning::read(path)?;
        chosen.inherit_shape(&checkpoint.get::<String>("config")?).map(|()| checkpoint)
    };
    let start = untuned.init_from.as_deref().filter(|_| latest.is_none());
    let start = start.map(inherit).transpose().with_context(|| fine_tuning::failure(&untuned))?;

    let task = match (make, &untuned.env) {
        (Some(make), _) => Task::of(make, untuned.setup.setup())?,
        (None, Some(id)) => {
            // One that is damaged is reported when it is restored.
            let layout =
                |path| overcooked::layout_in(&Checkpoint::from_bytes(&std::fs::read(path).ok()?).ok()?);
            untuned.setup.open_in(id, latest.filter(|_| id.starts_with(PREFIX)).and_then(layout))?
        }
        (None, None) => bail!("no environment is named: pass --env ID (`trainer envs` lists them)"),
    };
    let mut config = chosen.resolve(task.spec())?;
    let ground = Ground::new(task, &config, resumed.as_ref().map(Folder::path))?;
    config.learning.normalize_observations |= ground.wants_normalizer();
    let engine = ground.engine(&config)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(config.threads).build()?;
    pool.install(|| {
        // Whatever can be wrong with the settings shows before a folder is made or changed.
        let mut session = Session::new(&config, engine, &ground)?;
        start
            .map(|start| session.adopt(&start))
            .transpose()
            .with_context(|| fine_tuning::failure(&config))?;
        session.check_budget()?;
        extras.check()?;
        run(session, engine, resumed, options, extras)
    })
}

fn chosen_settings(options: &TrainOptions, flags: toml::Table) -> Result<Layers> {
    let mut layers = Layers::new(options.preset.as_deref(), options.config.as_deref())?;
    options.settings.iter().try_for_each(|setting| layers.add_setting(setting))?;
    flags.into_iter().try_for_each(|(key, value)| layers.add(&key, value))?;
    Ok(layers)
}

fn run(
    mut session: Session,
    engine: Engine,
    resumed: Option<Folder>,
    options: &TrainOptions,
    extras: &Extras,
) -> Result<Outcome> {
    let (config, ground) = (session.config, session.ground);
    ensure!(
        !(extras.render && ground.task.is_remote()),
        "only native environments can be shown: leave out --render"
    );
    ensure!(
        config.dialogue().is_none() || !(extras.render || extras.model_save_path.is_some()),
        "--render and --model-save-path are for one policy: `trainer test` shows a pair, and --out and --name place its files"
    );
    let mut progress = Progress::new(options.quiet);
    let folder = match resumed {
        Some(folder) => session.restore(&folder, &progress).map(|()| folder)?,
        None => Folder::create(
            options.out.as_deref(),
            extras.log_dir.as_deref().unwrap_or("runs".as_ref()),
            config,
        )?,
    };
    folder.write_config(config)?;
    folder.keep_partner(ground.partner.as_ref())?;
    let (engine_name, device) = (engine.name().to_owned(), engine.device_name());
    progress.say(format!("training in {}, with {engine}", folder.path().display()));
    if let Some(image) = ground.task.spec().image {
        let reading = match config.learning.network.for_task(ground.task.spec())? {
            Architecture::Mlp => "as plain numbers, with no convolutions".into(),
            network => format!("by the {} network", name_of(&network)),
        };
        let (height, width, depth) = (image.height, image.width, image.depth());
        progress.say(format!(
            "the picture has {height} rows, {width} columns and {depth} channels, and is read {reading}"
        ));
    }

    let resume_flags = extras.resume_flags(folder.path());
    let interrupt = Interrupt { flag: &options.interrupt, resume_flags };
    session.train(&folder, &mut progress, extras.render, &interrupt)?;
    if let Some(path) = &extras.log_csv_path {
        let returns = log::returns(&folder)?;
        if returns.is_empty() {
            progress.say(format!("warning: no episode ended, so {} gets no rows", path.display()));
        }
        let rows = shared_log::rows(config, extras.label.as_deref(), &returns)?;
        shared_log::append(path, &rows, options.resume.is_some())?;
    }
    let (steps, train_seconds) = (session.steps(), session.train_seconds());
    let learned = session.into_policy(&folder, &progress)?;
    let exported = Exporter { config, ground, folder: &folder, progress: &progress, interrupt: &interrupt }
        .export(learned)?;
    let mut files = folder.exports(config).into_iter().map(|files| files.policy);
    let (policy, sender) = (files.next().expect("there is a policy"), files.next());
    if let Some(path) = &extras.model_save_path {
        write_with_folders(path, &std::fs::read(&policy)?)?;
    }
    Ok(Outcome {
        run_dir: folder.path().to_owned(),
        policy,
        success_rate: sender.is_some().then(|| exported.score.share_ended()),
        sender,
        engine: engine_name,
        device,
        steps,
        train_seconds,
        mean_return: exported.score.mean_return,
        mean_length: exported.score.mean_length,
        float_mean_return: exported.float_mean_return,
        gate: exported.verdict,
    })
}
