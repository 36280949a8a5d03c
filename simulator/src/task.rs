//! An opened environment with its setup, from which any number of copies can be made.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::batch::Batch;
use crate::envs::set_numbers;
use crate::factory::{Concurrency, EnvFunction, MakeEnv};
use crate::family::Source;
use crate::notice::Notify;
use crate::python::{self, Attributes, Interpreter, PythonHost, Workers};
use crate::setup::Setup;
use crate::view::View;
use crate::wrappers::adapter::Adapter;
use crate::wrappers::variation::Draw;
use crate::{Env, Error, Spec, registry};

/// An opened environment. Every copy that it makes is wrapped in the setup's conditions.
pub struct Task<'a> {
    maker: Maker<'a>,
    setup: Setup,
    view: View,
    /// The environment's own adapter, and that of the fields which the policy reads.
    own_adapter: Adapter,
    adapter: Adapter,
}

type TrackedCopy = (Box<dyn Env>, Option<Attributes>);

enum Maker<'a> {
    /// The caller's own function makes the copies.
    Factory(Box<EnvFunction<'a>>),
    /// A family has opened an id.
    Family(Box<dyn Source>),
}

impl<'a> Task<'a> {
    /// Opens the environment with this id, of whichever family.
    pub fn open(
        id: &str,
        mut setup: Setup,
        interpreter: &Interpreter,
        notify: Notify,
    ) -> Result<Self, Error> {
        let source = registry::open(id, &mut setup, interpreter, notify)?;
        let adapter = source.adapter()?;
        Self::new(Maker::Family(source), setup, adapter)
    }

    /// Opens an environment that lives in the interpreter which has called us. A batched simulator is asked for `copies`.
    pub fn hosted(
        host: Arc<dyn PythonHost>,
        mut setup: Setup,
        copies: Option<usize>,
        notify: Notify,
    ) -> Result<Self, Error> {
        let source = registry::open_hosted(host, &mut setup, copies, notify)?;
        let adapter = source.adapter()?;
        Self::new(Maker::Family(source), setup, adapter)
    }

    /// Opens the native environment with this id. No Python is ever run, so the id may come from anyone's file.
    pub fn native(id: &str, setup: Setup) -> Result<Self, Error> {
        if python::runs(id) {
            return Err(Error::other(format!("{} is not a native environment", id.escape_debug())));
        }
        Self::open(id, setup, &Interpreter::default(), &drop)
    }

    /// Opens the environment whose copies `make` returns.
    pub fn of(
        make: impl Fn() -> Result<Box<dyn Env>, Error> + Sync + 'a,
        mut setup: Setup,
    ) -> Result<Self, Error> {
        let mut spec = make()?.spec();
        registry::check_no_family_options(&spec.id, &mut setup)?;
        let values = set_numbers(&mut spec, &setup.env_arg)?;
        let make = move || {
            let mut env = make()?;
            values.iter().try_for_each(|(name, value)| env.set_argument(name, *value)).map(|()| env)
        };
        Self::new(Maker::Factory(Box::new(make)), setup, Adapter::new(spec))
    }

    fn new(maker: Maker<'a>, mut setup: Setup, own_adapter: Adapter) -> Result<Self, Error> {
        let spec = &own_adapter.encoding.spec;
        if spec.agents == 0 || (spec.agents > 1 && spec.is_masked) {
            return Err(Error::other(format!(
                "{} must have an agent, and only one if it has a mask",
                spec.id
            )));
        }

        if spec.is_masked && spec.actions.iter().any(|field| field.domain.choices().is_none()) {
            return Err(Error::other(format!("{} has a mask, so all its actions must be discrete", spec.id)));
        }
        let view = View::new(spec.clone(), &mut setup)?;
        let adapter = view.adapter(own_adapter.clone());
        let mut task = Self { maker, setup, view, own_adapter, adapter };
        task.adapter.encoding.spec.period = task.setup.stated_period()?.unwrap_or(task.own_period());
        task.try_ends().map(|()| task)
    }

    /// Starts an episode at each end of each argument's range, so that one which the environment refuses shows now.
    fn try_ends(&mut self) -> Result<(), Error> {
        let draws = self.view.draws.clone();
        let mut observation = vec![0.0; self.spec().agents * self.spec().observations.len()];
        for draw in draws.iter().filter(|draw| draw.condition.is_none()) {
            for end in draw.ends {
                self.view.draws = draws.iter().cloned().chain([draw.held_at(end)]).collect();
                let failure = |error| Error::option(format!("with `{}` at {end}: {error}", draw.key));
                self.make()?.reset(0, &mut observation).map_err(failure)?;
            }
        }
        self.view.draws = draws;
        Ok(())
    }

    /// Returns the same environment for a student, from which these further fields are hidden as well as all privileged ones.
    pub fn hiding(self, fields: &[String]) -> Result<Self, Error> {
        let mut setup = Setup { reveal_privileged: false, hides_marked_fields: true, ..self.setup };
        setup.privileged.extend_from_slice(fields);
        Self::new(self.maker, setup, self.own_adapter)
    }

    /// Returns the same environment for a policy that has learned from all its fields alike.
    pub fn revealing(self) -> Result<Self, Error> {
        Self::new(self.maker, Setup { privileged: Vec::new(), ..self.setup }, self.own_adapter)
    }

    /// Returns the environment's own control period, whatever the user has stated. Zero means that it is unknown.
    pub fn own_period(&self) -> Duration {
        self.own_adapter.encoding.spec.period * self.setup.conditions.repeats() as u32
    }

    /// Returns what differs from one episode to the next.
    pub fn draws(&self) -> &[Draw] {
        &self.view.draws
    }

    /// Finds a key among the arguments and the conditions, and holds it at its nominal value.
    pub fn nominal(&self, key: &str) -> Result<Draw, Error> {
        self.view.nominal(key)
    }

    /// Replaces the [draws](Self::draws), for the copies that are made after this. The setup does not change.
    pub fn vary(&mut self, draws: Vec<Draw>) {
        self.view.draws = draws.into();
    }

    /// Returns the spaces in the environment's own units, beneath any wrappers that a policy takes over.
    pub fn spec(&self) -> &Spec {
        &self.adapter.encoding.spec
    }

    /// Returns the wrappers that a policy takes over.
    pub fn adapter(&self) -> Adapter {
        self.adapter.clone()
    }

    /// Returns the setup that it was opened with, with its family's defaults filled in.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Sets whether a policy is evaluated on sampled actions. The environment itself does not change.
    pub fn sampling(mut self, sample_actions: bool) -> Self {
        self.setup.sample_actions = sample_actions;
        self
    }

    /// Records the fields that a policy reads as angles. The environment itself does not change.
    pub fn with_angles(mut self, fields: Vec<String>) -> Self {
        self.setup.angle = fields;
        self
    }

    /// Returns what the family opened, if it has the type `T`.
    pub fn source<T: Source>(&self) -> Option<&T> {
        (self.any_source()? as &dyn Any).downcast_ref()
    }

    /// Returns what the family opened, if it has the type `T`. A change applies to the copies that are made after it.
    pub fn source_mut<T: Source>(&mut self) -> Option<&mut T> {
        let Maker::Family(source) = &mut self.maker else { return None };
        (source.as_mut() as &mut dyn Any).downcast_mut()
    }

    fn any_source(&self) -> Option<&dyn Source> {
        if let Maker::Family(source) = &self.maker { Some(source.as_ref()) } else { None }
    }

    /// Returns whether a step costs a message to an interpreter.
    pub fn is_remote(&self) -> bool {
        self.any_source().is_some_and(Source::is_remote)
    }

    /// Returns the interpreter that runs the environment, unless that is one which we installed.
    pub fn interpreter(&self) -> Option<&Path> {
        self.any_source()?.interpreter()
    }

    /// Returns whether the user supplied the code, which may then be edited, or may change a copy as it is used.
    pub fn is_users_own(&self) -> bool {
        self.any_source().is_none_or(Source::is_users_own)
    }

    /// Returns how many agents a policy plays during evaluation. The environment plays any others itself.
    pub fn controlled_agents(&self) -> usize {
        self.spec().agents - self.any_source().map_or(0, Source::built_in_agents)
    }

    /// Returns whether an observed image holds counts, which networks read unscaled, instead of brightnesses.
    pub fn image_holds_counts(&self) -> bool {
        self.any_source().is_some_and(Source::image_holds_counts)
    }

    /// Makes one copy.
    pub fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.copies(1, 1)?.remove(0))
    }

    /// Makes the copies for one batch. Python ones are shared among this many processes.
    pub fn copies(&self, count: usize, processes: usize) -> Result<Vec<Box<dyn Env>>, Error> {
        let copies = match &self.maker {
            Maker::Factory(make) => (0..count).map(|_| make()).collect(),
            Maker::Family(source) => source.copies(count, processes),
        };
        Ok(copies?.into_iter().map(|env| self.view.wrap(env)).collect())
    }

    /// Makes copies as [`Self::copies`] does, and gives each Python one a handle on the attributes that use changes.
    pub fn tracked_copies(&self, count: usize, processes: usize) -> Result<Vec<TrackedCopy>, Error> {
        let Some(workers) = self.source::<Workers>() else {
            return Ok(self.copies(count, processes)?.into_iter().map(|env| (env, None)).collect());
        };
        let copies = workers.python_copies(count, processes, true)?.into_iter().map(|env| {
            let attributes = env.attributes();
            (self.view.wrap(Box::new(env)), Some(attributes))
        });
        Ok(copies.collect())
    }

    /// Makes one copy. A Python one starts each episode from one of these [attributes](Attributes::read), which the
    /// seed chooses.
    pub fn make_with(&self, attributes: Arc<[String]>) -> Result<Box<dyn Env>, Error> {
        let Some(workers) = self.source::<Workers>() else { return self.make() };
        let env = workers.python_copies(1, 1, false)?.remove(0).starting_from(attributes);
        Ok(self.view.wrap(Box::new(env)))
    }
}

impl MakeEnv for Task<'_> {
    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Task::make(self)
    }

    fn make_watched(&self, stride: u64) -> Result<Box<dyn Env>, Error> {
        let Some(source) = self.any_source() else { return self.make() };
        Ok(self.view.wrap(source.make_watched(stride * self.setup.conditions.repeats() as u64)?))
    }

    fn why_not_watched(&self) -> Option<&str> {
        self.any_source()?.why_not_watched()
    }

    fn concurrency(&self) -> Concurrency {
        self.any_source().map_or(Concurrency::Threads, Source::concurrency)
    }

    fn make_batch(&self) -> Result<Batch, Error> {
        let batch = self.any_source().and_then(Source::batch);
        let batch =
            batch.ok_or_else(|| Error::other(format!("{} is not a batched simulator", self.spec().id)))?;
        Ok(batch.wrapped(|env| self.view.wrap(env)))
    }
}
