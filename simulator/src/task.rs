//! An environment as a command names it, from which any number of copies can be made.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::adapter::Adapter;
use crate::babyai::{Dialogue, Origin, PartnerFactory, Protocol, Role};
use crate::batch::EnvFactory;
use crate::chemistry::{self, ChemistryEnv, Laws, World};
use crate::conditions::{Conditions, SINGLE_AGENT_ONLY};
use crate::envs::ids;
use crate::overcooked::{self, Annealing, Kitchen, Plan, Rules, View};
use crate::python::{self, Attributes, Interpreter, Workers};
use crate::suggest::suggestion;
use crate::{Env, Error, Spec};

/// The C header counts whole microseconds.
const MIN_PERIOD: f64 = 1e-6;
const MAX_PERIOD: f64 = 1e6;

/// What tells a task from others with its id. A policy file records it.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Setup {
    /// A Python environment's keyword arguments, as `KEY=VALUE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_arg: Vec<String>,
    /// The names of the wrappers that count as a part of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_wrapper: Vec<String>,
    /// Whether it gets each choice as its index, with no `start` of its space added, as Stable-Baselines3 gives it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignores_action_start: bool,
    /// What is added to it.
    #[serde(skip_serializing_if = "Conditions::are_ideal")]
    pub conditions: Conditions,
    /// The control period in seconds, if the user has stated it. It includes any repeats of an action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<f64>,
    /// Whether a policy is judged on actions that it draws, and not on its likeliest ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sample_actions: bool,
    /// Overcooked's, like the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// What a cook observes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<View>,
    /// It takes the place of the one that the id names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Plan>,
    /// BabyAI's, like the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// Whose environment it is. Without one, it is that in which both learn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Where the policy and its partner come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Chemistry's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub world: Option<World>,
}

impl Setup {
    /// The control period that the user has stated, to the nearest nanosecond.
    pub fn stated_period(&self) -> Result<Option<Duration>, Error> {
        match self.period {
            Some(seconds) if !(MIN_PERIOD..=MAX_PERIOD).contains(&seconds) => {
                Err(Error::other(format!("`period` must be from {MIN_PERIOD} to {MAX_PERIOD} seconds")))
            }
            seconds => Ok(seconds.map(Duration::from_secs_f64)),
        }
    }
}

/// See the module.
pub struct Task<'a> {
    source: Source<'a>,
    setup: Setup,
    adapter: Adapter,
    own_period: Duration,
    is_users_own: bool,
}

type TrackedCopy = (Box<dyn Env>, Option<Attributes>);

enum Source<'a> {
    Rust(Box<EnvFactory<'a>>),
    Python(Workers),
    Overcooked(Kitchen),
    BabyAi {
        dialogue: Dialogue,
        /// Whoever plays the other role.
        partner: Option<PartnerFactory>,
        shaping_horizon: f64,
    },
}

pub(crate) fn unknown(id: &str) -> Error {
    let known = ids().chain(python::benchmark_tasks().map(|(id, _)| id));
    if overcooked::PREFIX.starts_with(&id.to_lowercase()) && id.len() > 3 {
        let layouts: Vec<_> = Plan::classics().map(|plan| plan.name).collect();
        return Error::Unknown {
            id: id.into(),
            hint: format!("write overcooked:LAYOUT, with a file or one of {}", layouts.join(", ")),
        };
    }
    // People leave the prefix off a layout's name.
    let name = if Plan::classic(id).is_some() { format!("{}{id}", overcooked::PREFIX) } else { id.into() };
    Error::Unknown { id: id.into(), hint: suggestion(&name, known) }
}

impl<'a> Task<'a> {
    /// The native environment or the benchmark task with this id, or the Python environment after `gym:`.
    pub fn open(id: &str, setup: Setup, interpreter: &Interpreter) -> Result<Self, Error> {
        if id.starts_with(overcooked::PREFIX) {
            let (rules, view) = (setup.rules.unwrap_or_default(), setup.encoding.unwrap_or_default());
            let kitchen = Kitchen { rules, view, ..Kitchen::new(id, setup.layout)? };
            kitchen.layout.check_can_score(rules)?;
            let (adapter, layout) = (Adapter::new(kitchen.spec()), Some(kitchen.layout.plan().clone()));
            let setup = Setup { rules: Some(rules), encoding: Some(view), layout, ..setup };
            return Self::new(Source::Overcooked(kitchen), setup, adapter);
        }
        if let Some(dialogue) = Dialogue::named(id, setup.protocol) {
            let adapter = Adapter::new(dialogue.checked_spec(setup.role)?);
            let setup = Setup { protocol: Some(dialogue.protocol), ..setup };
            return Self::new(
                Source::BabyAi { dialogue, partner: None, shaping_horizon: 0.0 },
                setup,
                adapter,
            );
        }
        if id == chemistry::ID {
            let world = setup.world.unwrap_or_default();
            let laws = world.check().map(|()| Arc::new(Laws::new(world)))?;
            return Self::in_rust(
                move || Ok(ChemistryEnv::boxed(laws.clone())),
                Setup { world: Some(world), ..setup },
            );
        }
        if !python::runs(id) {
            if ids().all(|native| native != id) {
                return Err(unknown(id));
            }
            let id = id.to_owned();
            return Self::in_rust(move || crate::make(&id), setup);
        }
        let (workers, adapter) = Workers::start(id, &setup, interpreter)?;
        let is_users_own = python::module(id).is_some();
        Ok(Self { is_users_own, ..Self::new(Source::Python(workers), setup, adapter)? })
    }

    /// The native environment with this id. No Python is ever run, so the id may come from anyone's file.
    pub fn native(id: &str, setup: Setup) -> Result<Self, Error> {
        if python::runs(id) {
            return Err(Error::other(format!("{} is not a native environment", id.escape_debug())));
        }
        Self::open(id, setup, &Interpreter::default())
    }

    /// The environments that `make` returns.
    pub fn of(
        make: impl Fn() -> Result<Box<dyn Env>, Error> + Sync + 'a,
        setup: Setup,
    ) -> Result<Self, Error> {
        Ok(Self { is_users_own: true, ..Self::in_rust(make, setup)? })
    }

    fn in_rust(
        make: impl Fn() -> Result<Box<dyn Env>, Error> + Sync + 'a,
        setup: Setup,
    ) -> Result<Self, Error> {
        let spec = make()?.spec();
        Self::new(Source::Rust(Box::new(make)), setup, Adapter::new(spec))
    }

    fn new(source: Source<'a>, setup: Setup, mut adapter: Adapter) -> Result<Self, Error> {
        let spec = &adapter.encoding.spec;
        let is_python = matches!(source, Source::Python(_));
        if !is_python && setup.env_arg.len() + setup.allow_wrapper.len() > 0 {
            return Err(Error::other(format!(
                "`env_arg` and `allow_wrapper` are for Python environments, and {} is not one: name it as gym:ID",
                spec.id
            )));
        }
        if !matches!(source, Source::Overcooked(_)) && (setup.rules.is_some() || setup.encoding.is_some()) {
            return Err(Error::other(format!(
                "`rules` and `encoding` are for Overcooked, and not for {}",
                spec.id
            )));
        }
        match source {
            Source::BabyAi { .. } if !setup.conditions.are_ideal() => {
                return Err(Error::other(SINGLE_AGENT_ONLY));
            }
            Source::BabyAi { .. } if setup.period.is_some() => {
                return Err(Error::other("a sender and a receiver take turns, and have no `period`"));
            }
            Source::BabyAi { .. } => {}
            _ if setup.protocol.is_some() => {
                let id = &spec.id;
                return Err(Error::other(format!(
                    "`n` and the other settings of messages are for BabyAI, and not for {id}"
                )));
            }
            _ => {}
        }
        if setup.world.is_some() && spec.id != chemistry::ID {
            let id = &spec.id;
            return Err(Error::other(format!(
                "`graph`, `mode` and the other settings of objects are for chemistry, and not for {id}"
            )));
        }
        if spec.agents == 0 || (spec.agents > 1 && spec.is_masked) {
            return Err(Error::other(format!(
                "{} must have an agent, and only one if it has a mask",
                spec.id
            )));
        }
        setup.conditions.check(spec)?;
        if spec.is_masked && spec.actions.iter().any(|field| field.domain.choices().is_none()) {
            return Err(Error::other(format!("{} has a mask, so all its actions must be discrete", spec.id)));
        }
        let own_period = spec.period * setup.conditions.repeats() as u32;
        adapter.encoding.spec.period = setup.stated_period()?.unwrap_or(own_period);
        Ok(Self { source, setup, adapter, own_period, is_users_own: false })
    }

    /// The control period that the environment gives, whatever the user has stated. Zero means unknown.
    pub fn own_period(&self) -> Duration {
        self.own_period
    }

    /// In the machine's own units, beneath any wrappers that a policy takes over.
    pub fn spec(&self) -> &Spec {
        &self.adapter.encoding.spec
    }

    /// Those wrappers.
    pub fn adapter(&self) -> Adapter {
        self.adapter.clone()
    }

    /// What it was opened with.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Sets whether a policy is judged on actions that it draws, which changes no step.
    pub fn sampling(mut self, sample_actions: bool) -> Self {
        self.setup.sample_actions = sample_actions;
        self
    }

    /// The game, if this is Overcooked.
    pub fn kitchen(&self) -> Option<&Kitchen> {
        if let Source::Overcooked(kitchen) = &self.source { Some(kitchen) } else { None }
    }

    /// The same, to give it a partner.
    pub fn kitchen_mut(&mut self) -> Option<&mut Kitchen> {
        if let Source::Overcooked(kitchen) = &mut self.source { Some(kitchen) } else { None }
    }

    /// Says how the episodes of a training run change, if they can.
    pub fn anneal(&mut self, annealing: Annealing) {
        match &mut self.source {
            Source::Overcooked(kitchen) => kitchen.annealing = annealing,
            Source::BabyAi { shaping_horizon, .. } => *shaping_horizon = annealing.shaping_horizon,
            Source::Rust(_) | Source::Python(_) => {}
        }
    }

    /// Says who plays the other role, if this is the environment of a sender or a receiver.
    pub fn with_partner(mut self, make_partner: PartnerFactory) -> Self {
        if let Source::BabyAi { partner, .. } = &mut self.source {
            *partner = Some(make_partner);
        }
        self
    }

    /// Whether a step costs a message to another process.
    pub fn is_remote(&self) -> bool {
        matches!(self.source, Source::Python(_))
    }

    /// Whether the user supplied its code, which may then be edited, or may change a copy with use.
    pub fn is_users_own(&self) -> bool {
        self.is_users_own
    }

    /// [`Self::copies`], with a way to reach what use changes in each Python one.
    pub fn tracked_copies(&self, count: usize, processes: usize) -> Result<Vec<TrackedCopy>, Error> {
        let Source::Python(workers) = &self.source else {
            return Ok(self.copies(count, processes)?.into_iter().map(|env| (env, None)).collect());
        };
        let copies = workers.copies(count, processes, true)?.into_iter().map(|env| {
            let attributes = env.attributes();
            (self.setup.conditions.wrap(Box::new(env)), Some(attributes))
        });
        Ok(copies.collect())
    }

    /// One copy. A Python one starts each episode from one of these [attributes](Attributes::read), chosen by the seed.
    pub fn make_with(&self, attributes: Arc<[String]>) -> Result<Box<dyn Env>, Error> {
        let Source::Python(workers) = &self.source else { return self.make() };
        let env = workers.copies(1, 1, false)?.remove(0).starting_from(attributes);
        Ok(self.setup.conditions.wrap(Box::new(env)))
    }

    /// One copy.
    pub fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.copies(1, 1)?.remove(0))
    }

    /// Copies for one batch. Python ones are shared out among this many processes.
    pub fn copies(&self, count: usize, processes: usize) -> Result<Vec<Box<dyn Env>>, Error> {
        let copies: Result<Vec<Box<dyn Env>>, Error> = match &self.source {
            Source::Rust(make) => (0..count).map(|_| make()).collect(),
            Source::Python(workers) => Ok(workers
                .copies(count, processes, false)?
                .into_iter()
                .map(|env| Box::new(env) as _)
                .collect()),
            Source::Overcooked(kitchen) => Ok((0..count).map(|_| kitchen.make()).collect()),
            Source::BabyAi { dialogue, partner, shaping_horizon } => {
                let make = |_| match (self.setup.role, partner) {
                    (None, _) => Ok(dialogue.turns(*shaping_horizon)),
                    (Some(role), Some(make_partner)) => {
                        dialogue.seat(role, make_partner).map(|seat| Box::new(seat) as _)
                    }
                    (Some(role), None) => Err(Error::other(format!("a {role} needs its {}", role.other()))),
                };
                (0..count).map(make).collect()
            }
        };
        Ok(copies?.into_iter().map(|env| self.setup.conditions.wrap(env)).collect())
    }
}
