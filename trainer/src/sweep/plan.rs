//! Turns the flags into a list of jobs, one for each task, algorithm, grid point and seed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use policy_toolchain::internal::EnvFlags;
use policy_toolchain::{PrintMessages, Silent};
use simulator::{Error, Field, Image, Spec};

use super::grid::{Grid, Point, plain};
use super::job::Job;
use super::matrix::{self, Actions};
use super::{Arguments, Study, say};
use crate::algorithms::AlgorithmEntry;
use crate::config::{Config, Layers, Schema};
use crate::nn::architectures::{Kind, MLP};
use crate::nn::{NetworkSettings, TorchMissing, can_use_torch};
use crate::run::{TrainOptions, named_by};
use crate::settings::{Values, count};

pub(super) const SUITE: &str = "suite";
const NO_PRESET: &str = "tuned";
const UNSUITABLE: &str = "it does not suit the actions";
const NO_CONVOLUTIONS: &str = "it has no convolutions; --set network=mlp runs it anyway";
const LEFT_OUT: &str = "the suite has no such pair; --preset tuned runs it anyway";

/// Returns the sweep's jobs. `earlier` are those that the project already has.
pub(super) fn jobs(
    schema: &'static Schema,
    arguments: &Arguments,
    study: Option<Study>,
    earlier: &[Job],
) -> Result<Vec<Job>> {
    let names = match (&arguments.algos, &study) {
        (Some(given), _) => list(given, "-a", |name| Ok(algorithm(schema, name)?.name))?,
        (None, Some(study)) => vec![study.algorithm],
        (None, None) => {
            own_algorithm(schema, &arguments.preset).map_or(matrix::ALGORITHMS.into(), |own| vec![own])
        }
    };
    let algorithms = names.iter().map(|name| algorithm(schema, name)).collect::<Result<Vec<_>>>()?;
    let chosen = match (arguments.flagged_group(), &arguments.envs) {
        (Some(group), _) => Some(group.tasks.iter().map(|&task| task.to_owned()).collect()),
        (None, given) => given.as_ref().map(|given| list(given, "-e", task)).transpose()?,
    };
    // The default matrix leaves some pairs out by design, so skips are reported only if the user chose the pairs.
    let notes_skips = chosen.is_some() || arguments.algos.is_some();
    let tasks = chosen.unwrap_or_else(|| matrix::default_tasks().map(str::to_owned).collect());
    let (tasks, default_seeds) = match &study {
        Some(study) => (study.tasks.clone(), study.seeds),
        None => (tasks.into_iter().map(|env| (env, Point::default())).collect(), "1 2 3"),
    };
    let seeds = list(arguments.seeds.as_ref().unwrap_or(&vec![default_seeds.into()]), "-s", |seed| {
        count(seed).or(Err(anyhow!("write out each seed, as in \"1 2 3\"")))
    })?;
    let grid = grid(schema, arguments)?;
    grid.check_used(&algorithms)?;
    if let Some(Study { flag, keys, .. }) = study
        && let Some(key) = keys.iter().find(|key| grid.has(key))
    {
        bail!("{flag} sets `{key}` itself: to vary it, name the levels with -e instead");
    }

    let mut planner = Planner { schema, arguments, opened: HashMap::new() };
    let mut jobs = Vec::new();
    for algo in algorithms {
        let has_varied = |key: &str| {
            let mut settings = earlier.iter().flat_map(|job| job.variant.split(' '));
            settings.any(|setting| setting.split_once('=').is_some_and(|(known, _)| known == key))
        };
        let points = grid.points(algo, has_varied)?;
        let mut skipped = BTreeMap::<_, Vec<_>>::new();
        for (env, point) in
            tasks.iter().flat_map(|(env, own)| points.iter().map(move |point| (env, own.then(point))))
        {
            let failure = || format!("cannot plan {} on {env}", algo.name);
            match planner.job(env, algo, &point).with_context(failure)? {
                Ok(job) => jobs.push(job),
                Err(reason) => skipped.entry(reason).or_default().push(env.as_str()),
            }
        }
        for (reason, mut envs) in skipped.into_iter().filter(|_| notes_skips) {
            envs.dedup();
            say(format!("skipping {} on {}: {reason}", algo.name, envs.join(", ")));
        }
    }
    ensure!(!jobs.is_empty(), "no algorithm suits any of these tasks: change -a");
    check_none_is_idle(&jobs, earlier)?;
    // The jobs go seed by seed, so that a sweep which is cut short has a result for every pair.
    Ok(seeds.iter().flat_map(|&seed| jobs.iter().map(move |job| Job { seed, ..job.clone() })).collect())
}

/// Fails on a setting that applies to no job, unless the project was begun with it.
fn check_none_is_idle(jobs: &[Job], earlier: &[Job]) -> Result<()> {
    let mut checked = HashSet::new();
    for job in jobs {
        for idle in &job.idle {
            let key = &idle.key;
            let value = job.resolved.get(key);
            let uses = |other: &Job| other.resolved.get(key) == value && !other.ignores(key);
            ensure!(
                !checked.insert((key, value)) || jobs.iter().chain(earlier).any(uses),
                "a setting applies to none of the jobs: {idle}"
            );
        }
    }
    Ok(())
}

/// Parses the space-separated words of a flag's values, and drops duplicates.
fn list<T: PartialEq>(given: &[String], flag: &str, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for word in given.iter().flat_map(|text| text.split_whitespace()) {
        let item = read(word)
            .with_context(|| format!("{flag} is a list between spaces, and cannot hold `{word}`"))?;
        if !items.contains(&item) {
            items.push(item);
        }
    }
    ensure!(!items.is_empty(), "{flag} is empty");
    Ok(items)
}

fn algorithm(schema: &Schema, name: &str) -> Result<&'static AlgorithmEntry> {
    schema
        .algorithm(name)
        .with_context(|| format!("choose from {}", Vec::from_iter(schema.algorithm_names()).join(", ")))
}

/// Returns the algorithm that a preset is made for, if it names one.
fn own_algorithm(schema: &Schema, preset: &str) -> Option<&'static str> {
    Some(schema.algorithm(schema.presets.named(preset).ok()?.get("algo")?.as_str()?)?.name)
}

/// Returns a task's canonical id, as a native task may have an alias.
fn task(id: &str) -> Result<String> {
    Ok(simulator::make(id).map_or_else(|_| id.to_owned(), |env| env.spec().id))
}

fn grid(schema: &'static Schema, arguments: &Arguments) -> Result<Grid> {
    let Arguments { steps, engine, device, python, .. } = arguments;
    ensure!(
        steps.as_ref().is_none_or(|steps| !steps.contains(',')),
        "--steps takes one count with no commas: for a grid, use --set steps=A,B"
    );
    let flags = [("steps", steps), ("engine", engine), ("device", device), ("python", python)];
    let flags = flags.into_iter().filter_map(|(key, text)| Some(format!("{key}={}", text.as_ref()?)));
    let mut grid = Grid::new(schema);
    flags.chain(arguments.set.iter().cloned()).try_for_each(|setting| grid.add(&setting))?;
    Ok(grid)
}

struct Planner<'a> {
    schema: &'static Schema,
    arguments: &'a Arguments,
    /// A cache of each task's spec, by its id and flags. A task that failed to open has `None`.
    opened: HashMap<String, Option<Spec>>,
}

impl Planner<'_> {
    /// Returns the job, or the reason to skip this pair of a task and an algorithm.
    fn job(&mut self, env: &str, algo: &AlgorithmEntry, point: &Point) -> Result<Result<Job, &'static str>> {
        let schema = self.schema;
        let group = matrix::group_of(env);
        let name = algo.name.to_owned();
        let preset = self.preset(env, &name);
        let file = self.arguments.config.clone();
        let mut layers = Layers::new(schema, preset.as_deref(), file.as_deref())?;
        point.settings.iter().try_for_each(|setting| layers.add_setting(setting))?;
        layers.add("algo", name.clone().into())?;
        // This lets the job's own process run the Python code that the sweep's command line names.
        let settings = [&point.settings[..], &[format!("env={env}")]].concat();
        let given = TrainOptions {
            preset: preset.clone(),
            config: file.clone(),
            settings,
            ..TrainOptions::default()
        };
        let mut untuned = layers.untuned()?;
        untuned.get_mut::<EnvFlags>().trust(named_by(schema, &given, &toml::Table::new())?);
        untuned.get::<EnvFlags>().options().admit(env, &PrintMessages)?;
        let spec = match group {
            Some(group) => outline(env, group.actions, group.has_images),
            None => self.open(env, algo, &untuned)?,
        };
        if schema.check_suits(algo, &spec).is_err() {
            return Ok(Err(UNSUITABLE));
        }
        let is_convolved = group.is_some_and(|group| group.has_images)
            && untuned.get::<NetworkSettings>().network != MLP.name;
        if !(algo.can_convolve)(&spec) && is_convolved {
            return Ok(Err(NO_CONVOLUTIONS));
        }
        let is_left_out = group.is_some_and(|group| !group.algorithms.contains(&algo.name));
        if is_left_out && self.arguments.preset == SUITE && matrix::ALGORITHMS.contains(&algo.name) {
            return Ok(Err(LEFT_OUT));
        }
        let config = layers.resolve(&spec)?;
        if !self.arguments.dry_run {
            ask_for_torch_if_needed(&config, &spec)?;
        }
        // The outline of a task that does not open here is only a guess, and has no observations.
        let is_known = group.is_some() || !spec.observations.is_empty();

        // The name may pick a section of the config file, and not be a preset.
        let mut unchanged =
            Layers::new(schema, preset.as_deref(), None).unwrap_or_else(|_| Layers::empty(schema));
        unchanged.add("algo", name.clone().into())?;
        let unchanged = unchanged.resolve(&spec)?;
        // The stored config of a run that is counted in episodes may leave its steps out.
        let table = |config: &Config| -> Result<toml::Table> {
            let mut table: toml::Table = config.to_toml()?.parse()?;
            table.insert("steps".into(), toml::Value::try_from(config.run().steps)?);
            Ok(table)
        };
        let resolved = table(&config)?;
        let defaults = table(&unchanged)?;
        let changed = resolved.iter().filter(|&(key, value)| defaults.get(key) != Some(value));
        Ok(Ok(Job {
            env: env.to_owned(),
            algo: name,
            variant: point.variant.clone(),
            seed: config.run().seed,
            preset,
            config: file,
            settings: point.settings.clone(),
            changed: changed.map(|(key, _)| key.clone()).collect(),
            resolved: resolved.iter().map(|(key, value)| (key.clone(), plain(value))).collect(),
            full_steps: unchanged.run().steps,
            mebibytes: group.map_or(matrix::DEFAULT_MEBIBYTES, |group| group.mebibytes),
            idle: if is_known { layers.idle(&config, &spec)? } else { Vec::new() },
            warning: config.too_few_updates(),
        }))
    }

    /// Returns the preset for this pair. `--preset NAME` selects the first that exists of `NAME-ALGO-ENV`,
    /// `NAME-ALGO` and `NAME`.
    fn preset(&self, env: &str, algo: &str) -> Option<String> {
        let exists = |name: &String| self.schema.presets.named(name).is_ok();
        match self.arguments.preset.as_str() {
            SUITE => Some(format!("{SUITE}-{algo}-{env}")).filter(exists),
            NO_PRESET => None,
            name => [format!("{name}-{algo}-{env}"), format!("{name}-{algo}")]
                .into_iter()
                .find(exists)
                .or(Some(name.to_owned())),
        }
    }

    /// Returns the spec of a task that is not in the suite.
    fn open(&mut self, env: &str, algorithm: &AlgorithmEntry, settings: &Values) -> Result<Spec> {
        let flags = settings.get::<EnvFlags>();
        let key = serde_json::to_string(&(env, flags))?;
        if !self.opened.contains_key(&key) {
            let spec = match flags.options().open(env.into(), &PrintMessages) {
                Ok(task) => Some(task.spec().clone()),
                Err(error) if matches!(error.downcast_ref(), Some(Error::Unknown { .. })) => {
                    return Err(error);
                }
                // The task may still open where the jobs run. If not, its jobs fail and the others go on.
                Err(error) => {
                    say(format!("warning: {env} does not open here, so every algorithm is tried: {error:#}"));
                    None
                }
            };
            self.opened.insert(key.clone(), spec);
        }
        let suits_discrete = (algorithm.unmet_need)(&outline(env, Actions::Discrete, false)).is_none();
        let suitable = if suits_discrete { Actions::Discrete } else { Actions::Continuous };
        let architecture = self.schema.architecture(&settings.get::<NetworkSettings>().network);
        let needs_images = architecture.is_some_and(|named| matches!(named.kind, Kind::Convolutional(_)));
        Ok(self.opened[&key].clone().unwrap_or_else(|| outline(env, suitable, needs_images)))
    }
}

/// Fails with [`TorchMissing`] if a job needs libtorch and it can be installed, so that this happens before the
/// jobs start.
fn ask_for_torch_if_needed(config: &Config, spec: &Spec) -> Result<()> {
    if cfg!(feature = "torch") || !can_use_torch() {
        return Ok(());
    }
    match config.choose_engine(spec, &Silent) {
        Err(error) if error.is::<TorchMissing>() => Err(error),
        // Any other fault is the job's to report.
        _ => Ok(()),
    }
}

/// Returns a stand-in spec with just enough detail to resolve a task's settings.
fn outline(env: &str, actions: Actions, has_images: bool) -> Spec {
    let actions = match actions {
        Actions::Discrete => vec![Field::discrete("", 2)],
        Actions::MultiDiscrete => vec![Field::discrete("", 2); 2],
        Actions::Continuous => vec![Field::continuous("", "", -1.0, 1.0)],
    };
    let mut spec = Spec::new(env, Duration::ZERO, Vec::new(), actions);
    spec.image = has_images.then(|| Image::new(1, 1, 1));
    spec
}
