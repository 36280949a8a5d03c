//! Opens an environment from its options.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use simulator::Spec;
use simulator::internal::{
    Condition, Interpreter, Notice, Range, Setup, Task, hosted_id, is_mjcf, python_module,
};
use simulator::tasks::TaskOptions;

use super::interpreter::{remember_interpreter, remembered_interpreter};
use super::{EnvOptions, Environment};
use crate::file::PolicyFile;
use crate::observer::Observer;
use crate::score::Score;
use crate::tasks::{Lineup, PLUGINS, Team, find_team};

const MIN_TIMEOUT: f64 = 0.001;
const MAX_TIMEOUT: f64 = 1e6;

/// What an imported network asks of its environment.
#[derive(Clone, Copy, Debug)]
pub struct NetworkNeeds {
    /// The network has this many inputs.
    pub inputs: usize,
    /// One observation takes this many of them.
    pub observed: usize,
    /// If this is set, the environment must get each choice as its index, with no `start` added.
    pub ignores_action_start: bool,
}

/// A policy and its environment, with any partner in place.
pub struct Matchup<'a> {
    /// The policy plays in this environment.
    pub task: Task<'a>,
    /// This is the policy that was asked for, or the lead of its team.
    pub policy: PolicyFile,
    team: Option<Box<dyn Team>>,
}

impl Matchup<'_> {
    pub(crate) fn success_rate(&self, score: &Score) -> Option<f64> {
        self.team.as_ref()?.success_rate(score)
    }
}

#[doc(hidden)]
impl EnvOptions {
    /// Opens an environment for a new policy.
    pub fn open<'a>(&self, env: Environment<'a>, observer: &dyn Observer) -> Result<Task<'a>> {
        self.open_from(env, TaskOptions::default(), observer)
    }

    /// Opens an environment for a new policy, from research tasks' options that a run has stored.
    pub fn open_from<'a>(
        &self,
        env: Environment<'a>,
        stored: TaskOptions,
        observer: &dyn Observer,
    ) -> Result<Task<'a>> {
        let setup = self.over(Setup { tasks: stored, ..default_setup(&env) });
        self.open_named(env, setup, observer)
    }

    /// Opens an environment for an imported network. Where it has a choice, it is observed as that network needs.
    pub fn open_for_network<'a>(
        &self,
        env: Environment<'a>,
        needs: NetworkNeeds,
        observer: &dyn Observer,
    ) -> Result<Task<'a>> {
        let mut setup = self.over(default_setup(&env));
        setup.ignores_action_start = needs.ignores_action_start && !matches!(env, Environment::Factory(_));
        if let Environment::Id(id) = &env {
            for plugin in PLUGINS {
                plugin.prepare_import(id, needs.inputs, &mut setup)?;
            }
        }
        // The interpreter may have been named only to load the network.
        let python = self.python.clone().filter(|_| matches!(env, Environment::Id(_)));
        let task = Self { python, ..self.clone() }.open_named(env, setup, observer)?;
        // A network that was trained elsewhere may have read the critic's fields too.
        let Spec { observations, privileged, .. } = task.spec();
        let all: usize = observations.iter().chain(privileged).map(|field| field.domain.width()).sum();
        let reads_all = !privileged.is_empty()
            && [all, all * task.adapter().encoding.observations].contains(&needs.observed);
        Ok(if reads_all { task.revealing()? } else { task })
    }

    /// Opens `env`, or else the policy's own environment, and checks that the policy fits it.
    ///
    /// Where no option says otherwise, it is set up as when the policy was made.
    pub fn open_for<'a>(
        &self,
        file: &PolicyFile,
        env: Option<Environment<'a>>,
        observer: &dyn Observer,
    ) -> Result<Task<'a>> {
        // Another benchmark task has packages of its own.
        let is_alike = !matches!(&env, Some(Environment::Id(id)) if *id != file.spec().id && python_module(id).is_none() && !is_mjcf(id));
        let options =
            Self { remembered_python: remembered_interpreter(file).filter(|_| is_alike), ..self.clone() };
        let task = options
            .open_fitting(file.spec(), &file.setup()?, env, observer, |spec| file.check_image(spec))?;
        if self.python.is_some() {
            remember_interpreter(file, &task, observer);
        }
        Ok(task)
    }

    /// Opens an environment as [`Self::open_for`] does, and gives the policy its team or the partner in `lineup`.
    pub fn open_to_play<'a>(
        &self,
        file: &PolicyFile,
        env: Option<Environment<'a>>,
        lineup: &Lineup,
        observer: &dyn Observer,
    ) -> Result<Matchup<'a>> {
        let Some(team) = find_team(file, lineup.partner)? else {
            let mut task = self.open_for(file, env, observer)?;
            lineup.prepare(&mut task)?;
            return Ok(Matchup { task, policy: file.clone(), team: None });
        };
        match &env {
            None => team.check_request(None, &self.tasks)?,
            Some(Environment::Id(id)) => team.check_request(Some(id), &self.tasks)?,
            Some(Environment::Factory(_) | Environment::Python(_)) => {
                bail!("a policy that was trained in a team plays only in its own environment: name none")
            }
        }
        let mut task = self.open_for(team.lead(), None, observer)?;
        Lineup { partner: None, ..lineup.clone() }.prepare(&mut task)?;
        team.join(&mut task, lineup)?;
        Ok(Matchup { task, policy: team.lead().clone(), team: Some(team) })
    }

    /// Fails if this id runs Python code that the user has never named. Otherwise later commands may run it too.
    pub fn admit(&self, id: &str, observer: &dyn Observer) -> Result<()> {
        self.admit_with(id, Some(id), &self.setup(), observer)
    }

    /// Opens `env`, or else the environment of a policy that has this spec and this setup, and checks that it fits.
    pub(crate) fn open_fitting<'a>(
        &self,
        spec: Spec,
        trained: &Setup,
        env: Option<Environment<'a>>,
        observer: &dyn Observer,
        check_more: impl FnOnce(&Spec) -> Result<()>,
    ) -> Result<Task<'a>> {
        let task = match env {
            Some(env) => {
                let setup = self.over(carried_over(trained.clone(), &spec.id, &env));
                self.open_named(env, setup, observer)?
            }
            None => {
                self.warn_of_idle_values(observer);
                self.open_id(&spec.id, None, self.over(trained.clone()), observer)?
            }
        };
        let check = || {
            for plugin in PLUGINS {
                plugin.check_fits(trained, &task)?;
            }
            check_more(task.spec())?;
            anyhow::Ok(with_bounds_as_in(spec, task.spec()).check_interface(task.spec())?)
        };
        check().with_context(|| format!("the policy does not fit {}", task.spec().id))?;
        Ok(task)
    }

    fn warn_of_idle_values(&self, observer: &dyn Observer) {
        for key in self.keys_set_and_drawn() {
            let key = key.escape_debug();
            observer.warn(format!("`{key}` has a value and a range: every episode takes it from the range"));
        }
    }

    /// Opens an environment that the caller has named, as against one that a policy file names.
    fn open_named<'a>(
        &self,
        env: Environment<'a>,
        setup: Setup,
        observer: &dyn Observer,
    ) -> Result<Task<'a>> {
        self.warn_of_idle_values(observer);
        match env {
            Environment::Id(id) => self.open_id(&id, Some(&id), setup, observer),
            Environment::Factory(make) => Ok(Task::of(make, setup)?),
            Environment::Python(host) => {
                ensure!(
                    self.python.is_none(),
                    "the environment is an object of this interpreter: leave `python` out"
                );
                self.admit_with(&hosted_id(host.as_ref()), None, &setup, observer)?;
                Ok(Task::hosted(host, setup, self.copies, &notifying(observer))?)
            }
        }
    }

    fn open_id<'a>(
        &self,
        id: &str,
        named_id: Option<&str>,
        mut setup: Setup,
        observer: &dyn Observer,
    ) -> Result<Task<'a>> {
        ensure!(
            !id.is_empty(),
            "the policy names no environment: pass --env, or give recorded observations to `policy run`"
        );
        self.admit_with(id, named_id, &setup, observer)?;
        for plugin in PLUGINS {
            plugin.read_files(id, &mut setup)?;
        }
        ensure!(
            (MIN_TIMEOUT..=MAX_TIMEOUT).contains(&self.env_timeout),
            "`env_timeout` must be from {MIN_TIMEOUT} to {MAX_TIMEOUT}"
        );
        let interpreter = Interpreter {
            python: self.python.clone().or(self.remembered_python.clone()),
            timeout: Duration::from_secs_f64(self.env_timeout),
            copies: self.copies,
        };
        Ok(Task::open(id, setup, &interpreter, &notifying(observer))?)
    }

    /// Checks and records the code that `id` runs. `named_id` is the id that came with these options, if one did.
    fn admit_with(
        &self,
        id: &str,
        named_id: Option<&str>,
        setup: &Setup,
        observer: &dyn Observer,
    ) -> Result<()> {
        let trusted = self.trusted.clone().unwrap_or_else(|| self.named_code(named_id));
        // Only the trainer's options have a curriculum.
        let is_training = !self.training.curriculum.is_empty();
        trusted.admit(id, setup, is_training, self.python.as_deref(), observer)
    }
}

fn notifying(observer: &dyn Observer) -> impl Fn(Notice) {
    move |notice| match notice {
        Notice::Status(text) => observer.status(text),
        Notice::Note(text) => observer.note(text),
    }
}

/// Returns the setup that a new policy starts from.
fn default_setup(env: &Environment) -> Setup {
    let sample_actions = match env {
        Environment::Id(id) => PLUGINS.iter().any(|plugin| plugin.samples_actions(id)),
        Environment::Factory(_) | Environment::Python(_) => false,
    };
    Setup { sample_actions, hides_marked_fields: true, ..Setup::default() }
}

/// Returns the part of a setup for `own_id` that still applies in `env`.
fn carried_over(mut stored: Setup, own_id: &str, env: &Environment) -> Setup {
    let is_same_code = match env {
        Environment::Id(id) => id == own_id,
        Environment::Python(host) => hosted_id(host.as_ref()) == own_id,
        Environment::Factory(make) => {
            make().is_ok_and(|env| env.spec().id == own_id && !env.spec().arguments.is_empty())
        }
    };
    if !is_same_code {
        drop_ranges_of_arguments(&mut stored);
    }
    stored.task.take_if(|_| !matches!(env, Environment::Id(id) if is_mjcf(id)));
    if !matches!(env, Environment::Id(id) if id == own_id) {
        stored.env_arg.clear();
        // Nothing tells whether an object is the policy's own environment, and a wrapper's name holds in any.
        stored.allow_wrapper.retain(|_| matches!(env, Environment::Python(_)));
    }
    match env {
        Environment::Id(id) => PLUGINS.iter().for_each(|plugin| plugin.carry_over(&mut stored, id)),
        Environment::Factory(_) | Environment::Python(_) => stored.tasks = TaskOptions::default(),
    }
    stored
}

fn drop_ranges_of_arguments(stored: &mut Setup) {
    for ranges in [&mut stored.randomize, &mut stored.curriculum] {
        for dropped in ranges.extract_if(.., |range| Condition::of_key(Range::key_of(range)).is_none()) {
            stored.privileged.retain(|name| stored.reveal_privileged || name != Range::key_of(&dropped));
        }
    }
}

/// Takes the environment's action bounds where they differ only in the last bit, as an `f64` bound may round either way.
fn with_bounds_as_in(mut spec: Spec, env: &Spec) -> Spec {
    let is_near = |ours: f32, theirs: f32| ours.to_bits().abs_diff(theirs.to_bits()) <= 1;
    for (ours, theirs) in spec.actions.iter_mut().zip(&env.actions) {
        let [(low, high), (their_low, their_high)] = [ours.domain.bounds(), theirs.domain.bounds()];
        if ours.domain.choices() == theirs.domain.choices()
            && is_near(low, their_low)
            && is_near(high, their_high)
        {
            ours.domain = theirs.domain;
        }
    }
    spec
}
