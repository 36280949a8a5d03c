//! A run's trials on Chemistry. The first is the run itself, and each further one a run in a folder of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use npyz::{WriteOptions, WriterBuilder};
use policy_toolchain::internal::{FloatAgent, write_atomically};
use serde::{Deserialize, Serialize};
use serde_json::json;
use simulator::tasks::chemistry::{ID, World};
use xxhash_rust::xxh64::xxh64;

use super::folder::{Folder, holds_run, write_with_folders};
use super::progress::Progress;
use super::session::Session;
use super::{Interrupt, selection};
use crate::algorithms::grader::ModelKind;
use crate::config::Config;
use crate::engine::Engine;
use crate::plot::draw_graphs;

const VERSION: u64 = 1;
const RECORD: &str = "trials.json";
const FURTHER: &str = "trials";
const GRAPH: &str = "graph.json";
pub(super) const DRAWING: &str = "graph.svg";

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    version: u64,
    pub world: World,
    pub trials: Vec<Trial>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Trial {
    pub tests: Vec<Test>,
    /// That of random play, on the same episodes.
    pub random_return: f64,
    /// If the graph was discovered.
    pub wrong_edges: Option<u32>,
}

#[derive(Serialize, Deserialize, Clone)]
pub(crate) struct Test {
    /// Those of training that came before it.
    pub episodes: u64,
    pub mean_return: f64,
}

impl Trial {
    /// The same tests, had they been played at random.
    pub(crate) fn of_random_play(&self) -> Self {
        let tests = self.tests.iter().map(|test| Test { mean_return: self.random_return, ..*test });
        Self { tests: tests.collect(), wrong_edges: None, ..*self }
    }
}

impl Record {
    /// That of a run which has one.
    pub(crate) fn read(run: &Path) -> Result<Option<Self>> {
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

/// The run's folder, if `exp_name` is to give it.
pub(super) fn named_folder(config: &Config) -> Option<PathBuf> {
    config.trials.exp_name.as_ref().map(|name| Path::new("log").join(name))
}

/// Where the test rewards go: `log/NAME` within the run's folder, unless that is the run's folder.
fn rewards_folder(run: &Path, config: &Config) -> PathBuf {
    let named = named_folder(config).unwrap_or(Path::new("log").join(ID));
    let is_run =
        [std::path::absolute(run), run.canonicalize()].iter().flatten().any(|run| run.ends_with(&named));
    if is_run { run.into() } else { run.join(named) }
}

fn rewards_path(run: &Path, config: &Config, trial: u64) -> PathBuf {
    rewards_folder(run, config).join(format!("tower.test.reward.{trial}.npy"))
}

/// What the trials of a run in this folder would write.
pub(super) fn paths_in(run: &Path, config: &Config) -> impl Iterator<Item = PathBuf> {
    let own = |trials| {
        let rewards = (0..trials).map(|trial| rewards_path(run, config, trial));
        rewards.chain([RECORD, FURTHER, GRAPH, DRAWING].map(|name| run.join(name)))
    };
    config.trials.trials.into_iter().flat_map(own)
}

/// A resumed run may gain trials. With fewer, its record would disagree with its files.
pub(super) fn check_none_is_dropped(folder: &Folder, config: &Config) -> Result<()> {
    let Some(trials) = config.trials.trials else { return Ok(()) };
    ensure!(
        !holds_run(&folder.path().join(FURTHER).join(trials.to_string())),
        "the run has begun more than {trials} trials, so `trials` cannot be {trials}"
    );
    Ok(())
}

/// Records the trial that has just been trained, and then runs the others. A run may have none.
pub(super) fn complete(
    first: &mut Session,
    engine: Engine,
    folder: &Folder,
    progress: &mut Progress,
    interrupt: &Interrupt,
) -> Result<Vec<Trial>> {
    let (config, env, mut trials) = (first.config, first.env, Vec::new());
    let Some(protocol) = config.trials.protocol() else { return Ok(trials) };
    for number in 0..protocol.trials {
        let trial = if number == 0 {
            conclude(first, folder)?
        } else {
            let (mut config, path) = (config.clone(), folder.path().join(FURTHER).join(number.to_string()));
            // Not the next seed, which is the first trial of another run.
            (config.seed, config.trials.trials) = (xxh64(&number.to_le_bytes(), config.seed) >> 1, Some(1));
            let mut session = Session::new(&config, engine, env)?;
            let folder = match holds_run(&path) {
                true => Folder::open(&path).and_then(|own| session.restore(&own, progress).map(|()| own))?,
                false => Folder::create(Some(&path), &path, &config)?,
            };
            folder.write_config(&config)?;
            session.train(&folder, progress, false, interrupt).with_context(|| format!("trial {number}"))?;
            conclude(&mut session, &folder)?
        };
        let rewards: Vec<f64> = trial.tests.iter().map(|test| test.mean_return).collect();
        write_with_folders(&rewards_path(folder.path(), config, number), &npy(&rewards)?)?;
        progress.say(format!(
            "trial {number}: {:.0}% success in its last test",
            100.0 * rewards.last().unwrap_or(&0.0)
        ));
        if let Some(played) =
            trial.tests.last().map(|test| test.episodes).filter(|&played| played < protocol.episodes)
        {
            progress.say(format!(
                "warning: `steps` ended it after {played} of its {} episodes",
                protocol.episodes
            ));
        }
        trials.push(trial);
    }
    let record = Record { version: VERSION, world: config.world(), trials };
    write_atomically(&folder.path().join(RECORD), &serde_json::to_vec_pretty(&record)?)?;
    Ok(record.trials)
}

/// Judges a finished trial's graph, which is the one use that is made of the true one.
fn conclude(session: &mut Session, folder: &Folder) -> Result<Trial> {
    let (config, env, mut wrong_edges) = (session.config, session.env, None);
    if let Some(grader) = session.grader().filter(|_| config.grader.grader_model != ModelKind::Mlp) {
        let ((found, tests), truth) = (grader.graph(), config.world().edges());
        let is_discovered = config.grader.grader_model == ModelKind::Causal;
        wrong_edges = is_discovered.then(|| found.distance(&truth));
        let findings = json!({"edges": found.pairs(), "true_edges": truth.pairs(), "tests": tests});
        write_atomically(&folder.path().join(GRAPH), findings.to_string().as_bytes())?;
        let drawing =
            draw_graphs([(if is_discovered { "discovered" } else { "given" }, found), ("true", &truth)])?;
        write_atomically(&folder.path().join(DRAWING), drawing.as_bytes())?;
    }
    let (learned, episodes) = (session.learned()?, 0..config.monitoring.evaluation_episodes);
    let random = FloatAgent::new(&learned.policy).disturbed(1.0);
    let random_return = selection::play(&random, config, &|| env.task.make(), episodes)?.mean_return;
    Ok(Trial { tests: session.tests().into(), random_return, wrong_edges })
}

fn npy(values: &[f64]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer =
        WriteOptions::new().default_dtype().shape(&[values.len() as u64]).writer(&mut bytes).begin_nd()?;
    writer.extend(values.iter().copied())?;
    writer.finish()?;
    Ok(bytes)
}
