//! Resolves a run's settings and opens its environment. All that can be wrong shows before a folder is made or changed.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::{EnvFlags, TrustedCode};
use policy_toolchain::{Environment, Observer, PolicyFile};
use simulator::internal::Task;

use super::teacher::Teacher;
use super::{
    Extras, Folder, Outcome, Registry, Reporter, Run, Session, Stored, TrainOptions, TrainingEnv,
    fine_tuning, interface, named_by, teacher,
};
use crate::algorithms::Learning;
use crate::checkpoint::Checkpoint;
use crate::config::{Layers, RunSettings, Transfer};
use crate::settings::{Values, ensure_setting};
use crate::watch::Terminal;

/// All that a caller can ask of a run.
pub(crate) struct Request<'a> {
    /// Without this, the `env` setting names the environment.
    pub env: Option<Environment<'a>>,
    pub options: &'a TrainOptions,
    /// Settings that win over those of `options`.
    pub flags: toml::Table,
    pub extras: &'a Extras,
    pub observer: &'a dyn Observer,
    /// `--render` draws here.
    pub terminal: Option<&'a Terminal>,
}

impl<'a> Request<'a> {
    /// Trains in this environment. An id becomes the `env` setting.
    pub(crate) fn in_env(mut self, env: Environment<'a>) -> Self {
        match env {
            Environment::Id(id) => drop(self.flags.insert("env".into(), id.into())),
            env => self.env = Some(env),
        }
        self
    }
}

/// Trains, quantizes and gates a policy.
pub(crate) fn train(registry: &'static Registry, request: &Request) -> Result<Outcome> {
    prepare(registry, request, |session, resumed| {
        let run = session.run;
        session.check_budget()?;
        let copy = request.extras.check(run, request.options.config.as_deref())?;
        run.execute(session, resumed, request, copy)
    })
}

/// Makes the run's session, and hands it to `work` on the run's threads, with the folder if the run is to be resumed.
pub(super) fn prepare<T: Send>(
    registry: &'static Registry,
    request: &Request,
    work: impl FnOnce(Session, Option<Folder>) -> Result<T> + Send,
) -> Result<T> {
    let Request { options, extras, flags, .. } = request;
    ensure!(
        options.resume.is_none() || options.out.is_none() || options.out == options.resume,
        "a resumed run stays in its folder: leave out --out"
    );
    let schema = &registry.schema;
    let resumed = options.resume.as_deref().map(Folder::open).transpose()?;
    let folder = resumed.as_ref().map(Folder::path);
    let earlier = Layers::new(schema, None, resumed.as_ref().map(Folder::config).as_deref())?;
    let named = if extras.is_stored_job { TrustedCode::default() } else { named_by(schema, options, flags)? };
    let earlier_arguments = earlier.untuned()?.get::<EnvFlags>().setup().env_arg;
    let mut chosen = options.layers(schema, flags)?.over(earlier);

    let teacher = teacher::read(registry, &chosen.untuned()?, folder)?;
    // The teacher's arguments apply anyway, so naming them to allow them changes no setting.
    if let Some(teacher) = teacher.as_ref().filter(|_| resumed.is_some())
        && named.env_arg == [teacher.setup()?.env_arg, earlier_arguments.clone()].concat()
    {
        chosen.add("env_arg", earlier_arguments.into())?;
    }

    // A run that has a checkpoint of its own no longer needs the one that it started from.
    let latest = resumed.as_ref().map(Folder::checkpoints).transpose()?.and_then(|mut all| all.pop());
    let init_from = chosen.untuned()?.get::<RunSettings>().init_from.clone().filter(|_| latest.is_none());
    let init_from = init_from.as_deref();
    let start = init_from
        .map(|path| inherit(path, &mut chosen).with_context(|| fine_tuning::failure(path)))
        .transpose()?;
    // The privileged fields that it inherits decide how the environment is opened.
    let mut untuned = chosen.untuned()?;
    untuned.get_mut::<EnvFlags>().trust(named);

    // A checkpoint that is damaged is reported when it is restored.
    let latest = latest.and_then(|path| Checkpoint::read(&path).ok());
    let stored = Stored { folder, checkpoint: latest.as_ref() };
    let task = match request.env.clone() {
        Some(env) => untuned.get::<EnvFlags>().options().open(env, request.observer)?,
        None => open_task(registry, &untuned, teacher.as_deref(), stored, request.observer)?,
    };
    let (mut task, teacher) = assign_fields(task, teacher, &untuned, stored.checkpoint.or(start.as_ref()))?;
    if let Some(teacher) = &teacher {
        teacher::match_angles(teacher, &task, &mut chosen)?;
        teacher::match_recurrence(teacher, &task, &mut chosen)?;
    }
    let mut config = chosen.resolve(task.spec())?;
    // A sweep's settings need only apply to some of its jobs, which the sweep has checked.
    if !extras.is_stored_job {
        chosen.check_none_is_idle(&config, task.spec())?;
    }
    let experiment = registry.experiment(&mut config, &mut task, stored)?;
    // It may hold a whole replay buffer.
    drop(latest);
    let env = TrainingEnv::new(task, teacher, &config)?;
    config.get_mut::<Learning>().normalize_observations |= env.wants_normalizer();

    let reporter = Reporter::new(request.observer, &options.interrupt);
    let engine = config.choose_engine(&env.adapted_spec(), &reporter)?;
    let run =
        Run { config: &config, env: &env, experiment: experiment.as_ref(), engine, reporter: &reporter };
    rayon::ThreadPoolBuilder::new().num_threads(config.run().threads).build()?.install(|| {
        let mut session = Session::new(run)?;
        if let Some((path, start)) = init_from.zip(start) {
            session.adopt(&start).with_context(|| fine_tuning::failure(path))?;
        }
        work(session, resumed)
    })
}

/// Reads the checkpoint to fine-tune, and takes the settings that define its networks.
fn inherit(path: &Path, chosen: &mut Layers) -> Result<Checkpoint> {
    let checkpoint = fine_tuning::read(path)?;
    chosen.inherit_networks(&checkpoint.get::<String>("config")?)?;
    Ok(checkpoint)
}

/// Settles which fields the policy reads, and which its teacher does. `earlier` is a checkpoint that the run goes on from.
pub(super) fn assign_fields<'a>(
    task: Task<'a>,
    teacher: Option<Arc<PolicyFile>>,
    settings: &Values,
    earlier: Option<&Checkpoint>,
) -> Result<(Task<'a>, Option<Teacher>)> {
    let transfer = settings.get::<Transfer>();
    ensure_setting!(
        !transfer.reveal_privileged || (teacher.is_none() && task.setup().reveal_privileged),
        "reveal_privileged",
        "is for a teacher in an environment that has privileged fields: leave it out"
    );
    let (mut task, teacher) = match teacher {
        Some(file) => Teacher::for_student(file, task, &transfer.setup().privileged)
            .map(|(teacher, task)| (task, Some(teacher)))?,
        None => (task, None),
    };
    if !task.spec().privileged.is_empty() && earlier.is_some_and(interface::knows_no_privilege) {
        task = task.revealing()?;
        return Ok((task, teacher.map(|teacher| Teacher { columns: None, ..teacher })));
    }
    Ok((task, teacher))
}

/// Opens the environment that the settings name, or else the teacher's.
pub(super) fn open_task(
    registry: &Registry,
    settings: &Values,
    teacher: Option<&PolicyFile>,
    stored: Stored,
    observer: &dyn Observer,
) -> Result<Task<'static>> {
    let mut flags = settings.get::<EnvFlags>().clone();
    // The fields that a student is to lack are hidden once its teacher is known to fit.
    flags.training.privileged.retain(|_| teacher.is_none());
    let options = flags.options();
    let id = settings.get::<RunSettings>().env.as_deref();
    if let Some(teacher) = teacher {
        return options.open_for(teacher, id.filter(|id| *id != teacher.spec().id).map(Into::into), observer);
    }
    let id = id.context("no environment is named: pass --env ID (`trainer envs` lists them)")?;
    let of_task = registry.tasks.iter().find_map(|task| task.open(id, settings, stored, observer));
    of_task.unwrap_or_else(|| options.open(id.into(), observer))
}
