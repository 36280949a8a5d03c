//! What a run on Chemistry adds: a world drawn from its seed, GRADER, and trials that are counted in episodes.

mod drawing;
mod experiment;
mod grader;
mod report;
mod settings;
#[cfg(test)]
mod tests;
mod trials;

use anyhow::{Result, ensure};
use policy_toolchain::Observer;
use policy_toolchain::internal::EnvFlags;
use simulator::Spec;
use simulator::internal::Task;
use simulator::tasks::chemistry::{ID, Size};

use crate::algorithms::AlgorithmEntry;
use crate::config::{Config, RunSettings, TaskConfig, TaskGroup};
use crate::run::{Experiment, Stored, TaskPlugin};
use crate::settings::{Group, IdleSettings, Values};
use experiment::TrialsExperiment;
use settings::TrialSettings;

pub(super) struct Chemistry;

impl TaskConfig for Chemistry {
    fn name(&self) -> &'static str {
        ID
    }

    fn owns(&self, spec: &Spec) -> bool {
        Size::of(spec).is_some()
    }

    fn presets(&self) -> &'static str {
        include_str!("presets.toml")
    }

    fn settings(&self) -> &'static [TaskGroup] {
        const {
            &[TaskGroup {
                group: Group::of::<TrialSettings>(),
                algorithms: Some(&[grader::ENTRY.name, "sac"]),
            }]
        }
    }

    fn algorithms(&self) -> &'static [&'static AlgorithmEntry] {
        &[&grader::ENTRY]
    }

    fn default_algorithm(&self) -> Option<&'static str> {
        Some(grader::ENTRY.name)
    }

    fn complete(&self, config: &mut Config, spec: &Spec) -> Result<()> {
        match Size::of(spec) {
            Some(size) if config.find::<TrialSettings>().is_some() => settings::complete(config, size),
            _ => Ok(()),
        }
    }

    fn check_unused(&self, config: &Config, spec: &Spec) -> Result<()> {
        ensure!(
            config.find::<TrialSettings>().is_none_or(|trials| *trials == TrialSettings::default()),
            "`trials`, `episodes`, `test_every` and `exp_name` are for chemistry, and not for {}",
            spec.id
        );
        Ok(())
    }

    fn find_idle(&self, config: &Config, idle: &mut IdleSettings) {
        if config.find::<TrialSettings>().is_some_and(|settings| settings.trials.is_some()) {
            idle.add(
                &["evaluate_every"],
                "in a trial, which is counted in episodes: set `test_every` instead",
            );
        }
    }
}

impl TaskPlugin for Chemistry {
    #[cfg(feature = "torch")]
    fn gpu_checks(&self) -> &'static [[&'static str; 2]] {
        &[
            [
                "GRADER, MLPs",
                "env=chemistry algo=grader exploration=1 fit_epochs=2 prediction=change validation_share=0.2",
            ],
            [
                "GRADER, GRUs",
                "env=chemistry algo=grader exploration=1 fit_epochs=2 grader_model=full node_network=gru",
            ],
            [
                "GRADER, graph convolutions",
                "env=chemistry algo=grader exploration=1 fit_epochs=2 grader_model=gnn",
            ],
        ]
    }

    /// A world that has no seed of its own is drawn from the run's.
    fn open(
        &self,
        id: &str,
        settings: &Values,
        _: Stored,
        observer: &dyn Observer,
    ) -> Option<Result<Task<'static>>> {
        (id == ID).then(|| {
            let mut options = settings.get::<EnvFlags>().options();
            options.tasks.chemistry.world_seed.get_or_insert(settings.get::<RunSettings>().seed);
            options.open(ID.into(), observer)
        })
    }

    fn experiment(&self, config: &mut Config, task: &mut Task, _: Stored) -> Result<Box<dyn Experiment>> {
        // The world is spelled out, so that the stored config has it.
        let world = task.setup().tasks.chemistry.world;
        config.get_mut::<EnvFlags>().tasks.chemistry = world.map(Into::into).unwrap_or_default();
        Ok(Box::new(TrialsExperiment))
    }
}
