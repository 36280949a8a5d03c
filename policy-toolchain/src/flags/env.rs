use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::babyai::Level;
use simulator::internal::{Conditions, Interpreter, Setup, Task};
use simulator::overcooked::{self, Plan, Rules, View};

use super::{Named, ProtocolFlags, WorldFlags, one_of};
use crate::file::{PolicyFile, read_text};
use crate::key::FreeOnResume;
use crate::pair::Pair;

const LONGEST_TIMEOUT: f64 = 1e6;

/// The flags that set an environment up.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Python environments")]
pub struct EnvFlags {
    /// The interpreter for gym: environments [default: one of our own, with Gymnasium]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    python: Option<PathBuf>,
    /// A keyword argument for the environment; may be repeated
    #[arg(long, value_name = "KEY=VALUE", hide_short_help = true)]
    env_arg: Vec<String>,
    /// Count a wrapper as a part of the machine, though it changes observations or actions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', hide_short_help = true)]
    allow_wrapper: Vec<String>,
    /// How long a batch of steps may take before it counts as a hang
    #[arg(long, value_name = "SECONDS", default_value_t = 30.0, hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    env_timeout: f64,
    /// The time between two of the policy's actions [default: the environment's, or else unknown]
    #[arg(long, value_name = "SECONDS", help_heading = REAL_MACHINES, hide_short_help = true)]
    // A checkpoint records the period and guards it, and lets one that was unknown be stated.
    #[arg(add = FreeOnResume)]
    period: Option<f64>,
    /// The deviation of Gaussian noise, in each field's units: one for all, or one for each
    #[arg(long, value_name = "X,...", value_delimiter = ',', help_heading = REAL_MACHINES, hide_short_help = true)]
    observation_noise: Vec<f64>,
    /// The environment's steps before an action takes effect
    #[arg(long, value_name = "N", help_heading = REAL_MACHINES, hide_short_help = true)]
    action_delay: Option<usize>,
    /// Hold each action for this many steps, which lengthens the control period
    #[arg(long, value_name = "N", help_heading = REAL_MACHINES, hide_short_help = true)]
    action_repeat: Option<usize>,
    /// Judge the policy on actions that it draws, and not on its likeliest ones
    #[arg(long, value_name = "BOOL", help_heading = "Evaluation", hide_short_help = true)]
    pub sample_actions: Option<bool>,
    /// old starts a full pot by itself, and new waits for a cook to start it [default: old]
    #[arg(long, value_parser = one_of::<Rules>(&["old", "new"]), help_heading = "Overcooked", hide_short_help = true)]
    rules: Option<Rules>,
    /// What a cook observes: 96 numbers, or a picture of 26 channels [default: features]
    #[arg(long, value_parser = one_of::<View>(&["features", "grid"]), help_heading = "Overcooked", hide_short_help = true)]
    encoding: Option<View>,
    /// Those for BabyAI.
    #[command(flatten)]
    #[serde(flatten)]
    pub protocol: ProtocolFlags,
    /// Those for Chemistry.
    #[command(flatten)]
    #[serde(flatten)]
    pub world: WorldFlags,
    /// What the user has named, if these flags were read from settings. Otherwise they were all typed.
    #[arg(skip)]
    #[serde(skip, default = "nothing_named")]
    named: Option<Box<Named>>,
}

impl Default for EnvFlags {
    fn default() -> Self {
        let matches = <Self as clap::Args>::augment_args(clap::Command::new("")).get_matches_from([""]);
        clap::FromArgMatches::from_arg_matches(&matches).expect("every flag is optional")
    }
}

fn nothing_named() -> Option<Box<Named>> {
    Some(Box::default())
}

const REAL_MACHINES: &str = "Real machines";

impl EnvFlags {
    /// The flags that a policy file records.
    pub fn setup(&self) -> Setup {
        self.over(Setup::default())
    }

    /// The control period that `--period` states, if it is given.
    pub fn period(&self) -> Result<Option<Duration>> {
        Ok(self.setup().stated_period()?)
    }

    /// What these flags and this id would name on a command line.
    pub fn named(&self, id: Option<&str>) -> Named {
        Named { env: id.map(str::to_owned), env_arg: self.env_arg.clone(), python: self.python.clone() }
    }

    /// Says what the user has named of these flags, which were read from settings.
    pub fn trust(&mut self, named: Named) {
        self.named = Some(Box::new(named));
    }

    /// Fails if this environment runs Python code that the user has never named. Otherwise later commands may run it.
    pub fn admit(&self, id: &str) -> Result<()> {
        self.admit_with(id, Some(id), &self.env_arg)
    }

    /// `given_id` is the id that came with these flags, as against one from a policy file.
    fn admit_with(&self, id: &str, given_id: Option<&str>, arguments: &[String]) -> Result<()> {
        let named = self.named.as_deref().cloned().unwrap_or_else(|| self.named(given_id));
        named.admit(id, arguments, self.python.as_deref())
    }

    fn over(&self, stored: Setup) -> Setup {
        let Conditions { observation_noise, action_delay, action_repeat } = stored.conditions;
        let given = !self.observation_noise.is_empty();
        let stored_repeats = action_repeat.unwrap_or(1);
        let stretch = self.action_repeat.unwrap_or(stored_repeats) as f64 / stored_repeats as f64;
        Setup {
            period: self.period.or(stored.period.map(|period| period * stretch)),
            // Of two arguments with one key, the later wins.
            env_arg: [&stored.env_arg[..], &self.env_arg].concat(),
            allow_wrapper: [&stored.allow_wrapper[..], &self.allow_wrapper].concat(),
            conditions: Conditions {
                observation_noise: if given { self.observation_noise.clone() } else { observation_noise },
                action_delay: self.action_delay.or(action_delay),
                action_repeat: self.action_repeat.or(action_repeat),
            },
            sample_actions: self.sample_actions.unwrap_or(stored.sample_actions),
            rules: self.rules.or(stored.rules),
            encoding: self.encoding.or(stored.encoding),
            protocol: self.protocol.over(stored.protocol),
            world: self.world.over(stored.world),
            ..stored
        }
    }

    /// The environment with this id.
    pub fn open(&self, id: &str) -> Result<Task<'static>> {
        self.open_in(id, None)
    }

    /// The same, with any `layout` in the place of the file that the id names.
    pub fn open_in(&self, id: &str, layout: Option<Plan>) -> Result<Task<'static>> {
        // With only their likeliest actions, two cooks block each other for good, and a receiver goes round in circles.
        let sample_actions = is_overcooked(id) || Level::named(id).is_some();
        self.open_with(id, Some(id), self.over(Setup { sample_actions, layout, ..Setup::default() }))
    }

    /// The same, for a network from elsewhere. If it has a choice, it is observed as that network needs.
    pub fn open_to_import(
        &self,
        id: &str,
        inputs: usize,
        ignores_action_start: bool,
    ) -> Result<Task<'static>> {
        ensure!(
            Level::named(id).is_none(),
            "a sender and a receiver cannot be imported: train the pair with `trainer`"
        );
        if ignores_action_start && !is_overcooked(id) {
            return self.open_with(
                id,
                Some(id),
                self.over(Setup { ignores_action_start: true, ..Setup::default() }),
            );
        }
        let task = self.open(id)?;
        match is_overcooked(id) && self.encoding.is_none() && inputs != task.spec().observations.len() {
            true => Self { encoding: Some(View::Grid), ..self.clone() }.open(id),
            false => Ok(task),
        }
    }

    fn open_with(&self, id: &str, given_id: Option<&str>, mut setup: Setup) -> Result<Task<'static>> {
        self.admit_with(id, given_id, &setup.env_arg)?;
        if let (Some(name), None) = (id.strip_prefix(overcooked::PREFIX), &setup.layout) {
            let is_file =
                Plan::classic(name).is_none() && (name.contains(['.', '/']) || Path::new(name).is_file());
            setup.layout = is_file.then(|| read_layout(name.as_ref())).transpose()?;
        }
        ensure!(
            (0.001..=LONGEST_TIMEOUT).contains(&self.env_timeout),
            "`env_timeout` must be from 0.001 to {LONGEST_TIMEOUT}"
        );
        let interpreter =
            Interpreter { python: self.python.clone(), timeout: Duration::from_secs_f64(self.env_timeout) };
        Ok(Task::open(id, setup, &interpreter)?)
    }

    /// The environment with this id, or else the policy's own, once it is known to fit. Where no flag
    /// says otherwise, it is set up as when the policy was made.
    pub fn open_for(&self, file: &PolicyFile, id: Option<&str>) -> Result<Task<'static>> {
        let (spec, mut stored) = (file.spec(), file.setup()?);
        let learned_in = if id.is_some() { stored.layout.take() } else { None };
        let (given_id, id) = (id, id.unwrap_or(&spec.id));
        ensure!(!id.is_empty(), "the policy names no environment: pass --env");
        if id != spec.id {
            stored = Setup { env_arg: Vec::new(), allow_wrapper: Vec::new(), world: None, ..stored };
        }
        if !is_overcooked(id) {
            stored = Setup { rules: None, encoding: None, ..stored };
        }
        let task = self.open_with(id, given_id, self.over(stored))?;
        let misfit = || format!("the policy does not fit {id}");
        let layouts = learned_in.as_ref().zip(task.setup().layout.as_ref());
        layouts.map(|(own, given)| own.check_is(given)).transpose().with_context(misfit)?;
        file.check_picture(task.spec()).with_context(misfit)?;
        with_bounds_as_in(spec.clone(), task.spec()).check_interface(task.spec()).with_context(misfit)?;
        Ok(task)
    }

    /// The receiver's environment, which has yet to be given its sender.
    pub fn open_for_pair(&self, pair: &Pair, id: Option<&str>) -> Result<Task<'static>> {
        pair.check_flags(id, &self.protocol, &pair.origin)?;
        self.open_for(&pair.receiver, None)
    }
}

/// An action's bound that a float cannot hold may have been rounded either way, and is still the same bound.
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

fn is_overcooked(id: &str) -> bool {
    id.starts_with(overcooked::PREFIX)
}

/// An Overcooked layout, which is named after its file.
pub(crate) fn read_layout(path: &Path) -> Result<Plan> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let read = || anyhow::Ok(Plan::parse(&name, &read_text(path)?)?);
    read().with_context(|| format!("cannot use the layout {}", path.display()))
}
