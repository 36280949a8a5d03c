//! Where a task changes a run. Every method has a default, and an ordinary environment uses only those.

use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::{FloatPolicy, Observer};
use simulator::internal::{EnvFactory, Setup, Task};

use super::advice::advise;
use super::quiet_fields::QuietField;
use super::{Exporter, Extras, Folder, Outcome, PolicyFiles, Session, TrainingEnv};
use crate::algorithms::Algorithm;
use crate::checkpoint::Checkpoint;
use crate::config::{Config, Schema, TaskConfig};
use crate::settings::Values;

/// The tasks that plug into the trainer, and the schema that they and the core make together.
pub(crate) struct Registry {
    pub schema: Schema,
    pub tasks: Vec<&'static dyn TaskPlugin>,
}

impl Registry {
    pub(crate) fn new(tasks: &[&'static dyn TaskPlugin]) -> Self {
        Self { schema: Schema::new(tasks.iter().map(|&task| task as _).collect()), tasks: tasks.to_vec() }
    }

    /// Returns the experiment for this environment. `stored` is where a run that has started keeps its inputs.
    pub(super) fn experiment(
        &self,
        config: &mut Config,
        task: &mut Task,
        stored: Stored,
    ) -> Result<Box<dyn Experiment>> {
        match self.tasks.iter().find(|plugin| plugin.owns(task.spec())) {
            Some(plugin) => plugin.experiment(config, task, stored),
            None => Ok(Box::new(Ordinary)),
        }
    }
}

/// What a run that has started has kept, so that it goes on the same whatever becomes of the files that it was given.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stored<'a> {
    pub folder: Option<&'a Path>,
    pub checkpoint: Option<&'a Checkpoint>,
}

/// A task's line in the registry.
pub(crate) trait TaskPlugin: TaskConfig {
    /// Opens the environment with this id, if it is the task's and the settings alone do not say how.
    fn open(
        &self,
        _id: &str,
        _settings: &Values,
        _stored: Stored,
        _observer: &dyn Observer,
    ) -> Option<Result<Task<'static>>> {
        None
    }

    /// Returns what `trainer envs` says of the task's environments, in the place of their sizes.
    fn description(&self) -> Option<&'static str> {
        None
    }

    /// Returns a pattern of further ids that the task opens, and what it stands for.
    fn id_pattern(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Fails if a policy that was made for this task cannot be a teacher.
    fn check_teacher(&self, _setup: &Setup, _path: &Path) -> Result<()> {
        Ok(())
    }

    /// Returns the name and the `KEY=VALUE` settings of small runs, by which `trainer gpu-check` covers the task's own networks.
    #[cfg(feature = "torch")]
    fn gpu_checks(&self) -> &'static [[&'static str; 2]] {
        &[]
    }

    /// Prepares one of the task's environments for training, and returns the run's experiment.
    fn experiment(&self, config: &mut Config, task: &mut Task, stored: Stored)
    -> Result<Box<dyn Experiment>>;
}

/// What a run has learned, as float policies for the environment itself.
pub(crate) struct Learned {
    /// There is one for each of the experiment's [`PolicyFiles`]. The first is the one that is evaluated and scored.
    pub policies: Vec<FloatPolicy>,
    /// The first policy's inputs that hardly varied in training.
    pub quiet_fields: Vec<QuietField>,
}

/// A run's folder that a setting names.
pub(crate) struct NamedFolder {
    pub path: PathBuf,
    /// The flag to change if the folder is taken.
    pub flag: &'static str,
}

/// The parts of one run that depend on its task.
pub(crate) trait Experiment: Sync {
    /// Fails on outputs that this run cannot give.
    fn check_outputs(&self, _config: &Config, _extras: &Extras) -> Result<()> {
        Ok(())
    }

    /// Fails if the run in this folder cannot go on with these settings.
    fn check_resumes(&self, _config: &Config, _folder: &Path) -> Result<()> {
        Ok(())
    }

    /// Returns the run's folder, if the task's settings name it.
    fn named_folder(&self, _config: &Config) -> Option<NamedFolder> {
        None
    }

    /// Returns the files of each policy that the run exports.
    fn policy_files(&self, folder: &Path) -> Vec<PolicyFiles> {
        vec![PolicyFiles::only(folder)]
    }

    /// Returns every further path that the run may write in its folder.
    fn own_paths(&self, _config: &Config, _folder: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Returns the user's files that the run reads, which no output may replace.
    fn input_paths(&self, _config: &Config) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Copies into the run's folder what resuming will need.
    fn keep_inputs(&self, _folder: &Path) -> Result<()> {
        Ok(())
    }

    /// Adds to a checkpoint what exporting it without its run will need.
    fn save(&self, _checkpoint: &mut Checkpoint) -> Result<()> {
        Ok(())
    }

    /// Returns what the algorithm has learned so far.
    fn learned(&self, _config: &Config, env: &TrainingEnv, algorithm: &dyn Algorithm) -> Result<Learned> {
        env.learned(algorithm)
    }

    /// Returns what makes the environments in which the first float policy is evaluated.
    fn evaluation_envs<'a>(&self, env: &'a TrainingEnv, _learned: &Learned) -> Box<EnvFactory<'a>> {
        env.evaluation_envs()
    }

    /// Does any further work once training has ended.
    fn after_training(&self, _session: &Session, _folder: &Folder) -> Result<()> {
        Ok(())
    }

    /// Quantizes, gates and scores the policies. Their ONNX files have already been written.
    fn export(&self, exporter: &Exporter, learned: Learned) -> Result<Outcome> {
        exporter.export_first(&learned)
    }
}

/// The experiment of an environment that belongs to no task.
struct Ordinary;

impl Experiment for Ordinary {
    fn export(&self, exporter: &Exporter, learned: Learned) -> Result<Outcome> {
        advise(exporter, &learned.policies[0])?;
        exporter.export_first(&learned)
    }
}
