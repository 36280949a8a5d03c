//! A run's trials on Chemistry. The first is the run itself, and each further one a run in a folder of its own.

use std::any::Any;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use npyz::{WriteOptions, WriterBuilder};
use policy_toolchain::Score;
use policy_toolchain::internal::{FloatAgent, play_all, write_atomically};
use serde::{Deserialize, Serialize};
use serde_json::json;
use simulator::tasks::chemistry::{ID, World};
use xxhash_rust::xxh64::xxh64;

use super::drawing::draw_graphs;
use super::grader::{Grader, ModelKind};
use super::settings::{TrialSettings, trials_in};
use crate::config::{Config, RunSettings};
use crate::files::write_with_folders;
use crate::run::selection::evaluation_seeds;
use crate::run::{EvaluationRecord, Folder, Run, Session, holds_run};

const VERSION: u64 = 1;
const RECORD: &str = "trials.json";
const FURTHER: &str = "trials";
const GRAPH: &str = "graph.json";
pub(super) const DRAWING: &str = "graph.svg";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    pub world: World,
    pub trials: Vec<Trial>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Trial {
    pub tests: Vec<EvaluationRecord>,
    /// The mean return of random play, on the same episodes.
    pub random_return: f64,
    /// By how many edges the graph differs from the true one, if it was discovered.
    pub wrong_edges: Option<u32>,
}

impl Trial {
    /// Returns a copy in which every test has the return of random play.
    pub(super) fn of_random_play(&self) -> Self {
        let tests =
            self.tests.iter().map(|test| EvaluationRecord { mean_return: self.random_return, ..*test });
        Self { tests: tests.collect(), wrong_edges: None, ..*self }
    }
}

impl Record {
    /// Reads a run's record, if it has one.
    pub(super) fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(RECORD);
        let read = || {
            let record: Self = serde_json::from_slice(&std::fs::read(&path)?)?;
            ensure!(
                record.version == VERSION,
                "it has version {}, and this trainer reads version {VERSION}",
                record.version
            );
            Ok(record)
        };
        path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
    }
}

/// Returns the run's folder as `exp_name` gives it, if that is set.
pub(super) fn named_folder(config: &Config) -> Option<PathBuf> {
    config.find::<TrialSettings>()?.exp_name.as_ref().map(|name| Path::new("log").join(name))
}

/// Returns where the test rewards go: `log/NAME` within the run's folder, unless that is the run's folder.
fn rewards_folder(run: &Path, config: &Config) -> PathBuf {
    let named = named_folder(config).unwrap_or(Path::new("log").join(ID));
    let is_run =
        [std::path::absolute(run), run.canonicalize()].iter().flatten().any(|run| run.ends_with(&named));
    if is_run { run.into() } else { run.join(named) }
}

fn rewards_path(run: &Path, config: &Config, trial: u64) -> PathBuf {
    rewards_folder(run, config).join(format!("tower.test.reward.{trial}.npy"))
}

/// Returns the folder of one of a run's further trials.
pub(super) fn folder_of(run: &Path, trial: u64) -> PathBuf {
    run.join(FURTHER).join(trial.to_string())
}

/// Returns the paths that the trials of a run in this folder would write.
pub(super) fn paths_in(run: &Path, config: &Config) -> Vec<PathBuf> {
    let Some(trials) = trials_in(config) else { return Vec::new() };
    let rewards = (0..trials).map(|trial| rewards_path(run, config, trial));
    rewards.chain([RECORD, FURTHER, GRAPH, DRAWING].map(|name| run.join(name))).collect()
}

/// Records the trial that has just been trained, and then runs the others. A run may have none.
pub(super) fn complete(first: &Session, folder: &Folder) -> Result<()> {
    let run = first.run;
    let Some((count, budget)) = trials_in(run.config).zip(run.config.overrides.episode_budget) else {
        return Ok(());
    };
    let mut trials = Vec::new();
    for number in 0..count {
        let trial = if number == 0 { conclude(first, folder)? } else { train_further(run, folder, number)? };
        let rewards: Vec<f64> = trial.tests.iter().map(|test| test.mean_return).collect();
        write_with_folders(&rewards_path(folder.path(), run.config, number), &npy(&rewards)?)?;
        let success = 100.0 * rewards.last().unwrap_or(&0.0);
        run.observer().status(format!("trial {number}: {success:.0}% success in its last test"));
        if let Some(played) =
            trial.tests.last().map(|test| test.episodes).filter(|&played| played < budget.episodes)
        {
            run.observer()
                .warn(format!("`steps` ended it after {played} of its {} episodes", budget.episodes));
        }
        trials.push(trial);
    }
    let record = Record { version: VERSION, world: world_of(run), trials };
    write_atomically(&folder.path().join(RECORD), &serde_json::to_vec_pretty(&record)?)
}

/// Trains one more trial, as a run of its own within the first one's folder.
fn train_further(first: Run, parent: &Folder, number: u64) -> Result<Trial> {
    let mut config = first.config.clone();
    // The seed is hashed, as seed + 1 would repeat the first trial of another run.
    config.get_mut::<RunSettings>().seed = xxh64(&number.to_le_bytes(), config.run().seed) >> 1;
    config.get_mut::<TrialSettings>().trials = Some(1);
    let run = first.with_config(&config);
    let mut session = Session::new(run)?;
    let path = folder_of(parent.path(), number);
    let folder = match holds_run(&path) {
        true => Folder::open(&path).and_then(|own| session.restore(&own).map(|()| own))?,
        false => Folder::create(Some(&path), &path, run)?,
    };
    folder.write_config(&config)?;
    session.train(&folder, None).with_context(|| format!("trial {number}"))?;
    conclude(&session, &folder)
}

fn world_of(run: Run) -> World {
    run.env.task.setup().tasks.chemistry.world.unwrap_or_default()
}

/// Returns a finished trial's results. It also compares the trial's graph with the true one, and writes both.
fn conclude(session: &Session, folder: &Folder) -> Result<Trial> {
    let run = session.run;
    let mut wrong_edges = None;
    let grader: Option<&Grader> = (session.algorithm() as &dyn Any).downcast_ref();
    if let Some(grader) = grader.filter(|grader| grader.model_kind() != ModelKind::Mlp) {
        let (found, tests) = grader.graph();
        let truth = world_of(run).edges();
        let is_discovered = grader.model_kind() == ModelKind::Causal;
        wrong_edges = is_discovered.then(|| found.distance(&truth));
        let findings = json!({"edges": found.pairs(), "true_edges": truth.pairs(), "tests": tests});
        write_atomically(&folder.path().join(GRAPH), findings.to_string().as_bytes())?;
        let drawing =
            draw_graphs([(if is_discovered { "discovered" } else { "given" }, found), ("true", &truth)])?;
        write_atomically(&folder.path().join(DRAWING), drawing.as_bytes())?;
    }
    let learned = session.learned()?;
    let random = FloatAgent::new(&learned.policies[0]).disturbed(1.0);
    let episodes = play_all(&|| run.env.task.make(), &random, evaluation_seeds(run.config).into_iter())?;
    Ok(Trial {
        tests: session.evaluations().into(),
        random_return: Score::new(&episodes).mean_return,
        wrong_edges,
    })
}

fn npy(values: &[f64]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer =
        WriteOptions::new().default_dtype().shape(&[values.len() as u64]).writer(&mut bytes).begin_nd()?;
    writer.extend(values.iter().copied())?;
    writer.finish()?;
    Ok(bytes)
}
