//! One run, from its settings to its exported policy.

mod budget;
mod curriculum;
mod events;
mod export;
mod extras;
mod fine_tuning;
mod folder;
pub(crate) mod from_checkpoint;
mod growing;
mod interface;
mod log;
mod named;
mod outcome;
mod progress;
mod quiet_fields;
mod selection;
mod session;
mod shared_log;
mod teacher;
mod training_env;
pub(crate) mod trials;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Output, TrustedCode};
use simulator::internal::{EnvFactory, Task};
use simulator::tasks::overcooked::{PREFIX, Plan};
use simulator::{Env, Error};

use crate::algorithms::AlgorithmChoice;
use crate::checkpoint::Checkpoint;
use crate::config::{Config, Layers, name_of};
use crate::engine::{Architecture, Engine, Memory};
use crate::{chemistry, overcooked};
use export::Exporter;
pub(crate) use extras::Extras;
use folder::Folder;
pub(crate) use folder::{holds_run, output_with_folders, write_with_folders};
pub(crate) use log::returns_in;
pub(crate) use named::named_by;
pub use outcome::Outcome;
use progress::Progress;
use session::Session;
pub(crate) use shared_log::inert;
use training_env::TrainingEnv;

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

    /// For the work that follows training, which needs no checkpoint.
    fn check(&self) -> Result<()> {
        ensure!(!self.has_come(), "interrupted; finish with {}", self.resume_flags);
        Ok(())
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
    let named = if extras.is_stored_job { TrustedCode::default() } else { named_by(options, &flags)? };
    let stored_arguments = stored.untuned()?.setup.setup().env_arg;
    let mut chosen = chosen_settings(options, flags)?.over(stored);

    let run_dir = resumed.as_ref().map(Folder::path);
    let teacher = teacher::read(&chosen.untuned()?, run_dir)?;
    // The teacher's arguments apply anyway, so naming them to allow them changes no setting.
    if let Some(teacher) = teacher.as_ref().filter(|_| resumed.is_some())
        && named.env_arg == [teacher.setup()?.env_arg, stored_arguments.clone()].concat()
    {
        chosen.add("env_arg", stored_arguments.into())?;
    }
    let mut untuned = chosen.untuned()?;
    untuned.setup.trust(named);

    // A run that has a checkpoint of its own no longer needs the one that it started from.
    let latest = resumed.as_ref().map(Folder::checkpoints).transpose()?.and_then(|mut all| all.pop());
    let inherit = |path: &Path| -> Result<Checkpoint> {
        let checkpoint = fine_tuning::read(path)?;
        chosen.inherit_shape(&checkpoint.get::<String>("config")?).map(|()| checkpoint)
    };
    let start = untuned.init_from.as_deref().filter(|_| latest.is_none());
    let start = start.map(inherit).transpose().with_context(|| fine_tuning::failure(&untuned))?;

    // One that is damaged is reported when it is restored.
    let layout = || overcooked::layout_in(&Checkpoint::from_bytes(&std::fs::read(latest?).ok()?).ok()?);
    let task = match make {
        Some(make) => Task::of(make, untuned.setup.setup())?,
        None => open_task(&untuned, teacher.as_deref(), layout)?,
    };
    teacher.iter().try_for_each(|teacher| teacher::match_memory(teacher, &task, &mut chosen))?;
    let mut config = chosen.resolve(task.spec())?;
    // A sweep's settings need only apply to some of its jobs, which the sweep has checked.
    if !extras.is_stored_job {
        chosen.check_none_is_idle(&config, task.spec())?;
    }
    config.setup.tasks.chemistry = task.setup().tasks.chemistry.world.map(Into::into).unwrap_or_default();
    let env = TrainingEnv::new(task, teacher, &config, run_dir)?;
    config.learning.normalize_observations |= env.wants_normalizer();
    let engine = env.engine(&config)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(config.threads).build()?;
    pool.install(|| {
        // Whatever can be wrong with the settings shows before a folder is made or changed.
        let mut session = Session::new(&config, engine, &env)?;
        start
            .map(|start| session.adopt(&start))
            .transpose()
            .with_context(|| fine_tuning::failure(&config))?;
        session.check_budget(engine)?;
        let copy = extras.check(&config, options.config.as_deref())?;
        run(session, engine, resumed, options, extras, copy)
    })
}

/// `layout` gives any that the run has stored.
fn open_task(
    config: &Config,
    teacher: Option<&PolicyFile>,
    layout: impl FnOnce() -> Option<Plan>,
) -> Result<Task<'static>> {
    match (teacher, &config.env) {
        (Some(teacher), _) => teacher::open(teacher, config),
        (None, Some(id)) => {
            let mut stored = simulator::tasks::TaskOptions::default();
            stored.overcooked.layout = id.starts_with(PREFIX).then(layout).flatten();
            chemistry::setup(config, id).options().open_from(
                id.as_str().into(),
                stored,
                &policy_toolchain::PrintMessages,
            )
        }
        (None, None) => bail!("no environment is named: pass --env ID (`trainer envs` lists them)"),
    }
}

fn chosen_settings(options: &TrainOptions, flags: toml::Table) -> Result<Layers> {
    let mut layers = Layers::new(options.preset.as_deref(), options.config.as_deref())?;
    options.settings.iter().try_for_each(|setting| layers.add_setting(setting))?;
    flags.into_iter().try_for_each(|(key, value)| layers.add(&key, value))?;
    Ok(layers)
}

/// `copy` is where the user wants the policy as well.
fn run(
    mut session: Session,
    engine: Engine,
    resumed: Option<Folder>,
    options: &TrainOptions,
    extras: &Extras,
    copy: Option<Output>,
) -> Result<Outcome> {
    let (config, env) = (session.config, session.env);
    ensure!(
        !(extras.render && env.task.is_remote()),
        "only native environments can be shown: leave out --render"
    );
    ensure!(
        config.dialogue().is_none() || !(extras.render || extras.model_save_path.is_some()),
        "--render and --model-save-path are for one policy: `trainer test` shows a pair, and --out and --name place its files"
    );
    ensure!(
        !(extras.render && config.algo == AlgorithmChoice::Grader),
        "grader has no policy to show until it has finished: leave out --render, and then use `trainer test`"
    );
    let mut progress = Progress::new(options.quiet);
    let out =
        options.out.clone().or_else(|| trials::named_folder(config).filter(|_| extras.log_dir.is_none()));
    let folder = match resumed {
        Some(folder) => {
            trials::check_none_is_dropped(&folder, config)?;
            session.restore(&folder, &progress).map(|()| folder)?
        }
        None => Folder::create(out.as_deref(), extras.log_dir.as_deref().unwrap_or("runs".as_ref()), config)?,
    };
    extras.check_beside(&folder, config)?;
    folder.write_config(config)?;
    folder.keep_company(env)?;
    let (engine_name, device) = (engine.name().to_owned(), engine.device_name());
    progress.say(format!("training in {}, with {engine}", folder.path().display()));
    if let Some(warning) = config.too_few_updates().filter(|_| session.steps() < config.steps) {
        progress.say(warning);
    }
    if env.teacher.is_some() && config.learning.memory != Memory::None {
        let (memory, size) = (name_of(&config.learning.memory), config.learning.memory_size);
        progress.say(format!("the student remembers with a {memory} of {size} units"));
    }
    if let Some(image) = env.task.spec().image {
        let reading = match config.learning.network.for_task(env.task.spec())? {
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
    let trials = trials::complete(&mut session, engine, &folder, &mut progress, &interrupt)?;
    if let Some(path) = &extras.log_csv_path {
        let returns = log::returns(&folder)?;
        if returns.is_empty() {
            progress.say(format!("warning: no episode ended, so {} gets no rows", path.display()));
        }
        let rows = shared_log::rows(config, extras.label.as_deref(), &returns)?;
        shared_log::append(path, &rows, options.resume.is_some())?;
    }
    let (steps, train_seconds) = (session.steps(), session.train_seconds());
    let learned = session.into_policy(&folder, &progress, &interrupt)?;
    let exporter = Exporter { config, env, folder: &folder, progress: &progress, interrupt: &interrupt };
    let exported = env.used.in_order(|| exporter.export(learned))?;
    let mut files = folder.exports(config).into_iter().map(|files| files.policy);
    let (policy, sender) = (files.next().expect("there is a policy"), files.next());
    if let Some(copy) = copy {
        copy.write(&std::fs::read(&policy)?)?;
    }
    let outcome = Outcome {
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
        cost: exported.cost,
        sender_cost: exported.sender_cost,
        chip: config.gate.chip.0,
        teacher_mean_return: exported.teacher_mean_return,
        trial_returns: trials
            .iter()
            .filter_map(|trial| trial.tests.last())
            .map(|test| test.mean_return)
            .collect(),
        wrong_edges: trials.iter().filter_map(|trial| trial.wrong_edges).collect(),
    };
    teacher::shortfall(&outcome, config).into_iter().for_each(|warning| progress.say(warning));
    Ok(outcome)
}
