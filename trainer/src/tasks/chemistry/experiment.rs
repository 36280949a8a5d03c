//! Fits a run's trials into its folder and its outcome.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::grader;
use super::settings::trials_in;
use super::trials::{self, DRAWING, Record};
use crate::config::Config;
use crate::run::{
    Experiment, Exporter, Extras, Folder, Learned, NamedFolder, Outcome, Session, holds_run,
    warn_of_shortfall,
};

pub(super) struct TrialsExperiment;

impl Experiment for TrialsExperiment {
    fn check_outputs(&self, config: &Config, extras: &Extras) -> Result<()> {
        ensure!(
            !(extras.render && config.algorithm.name == grader::ENTRY.name),
            "grader has no policy to show until it has finished: leave out --render, and then use `trainer test`"
        );
        Ok(())
    }

    /// A resumed run may add trials but not drop any, as its record would then disagree with its files.
    fn check_resumes(&self, config: &Config, folder: &Path) -> Result<()> {
        let Some(trials) = trials_in(config) else { return Ok(()) };
        ensure!(
            !holds_run(&trials::folder_of(folder, trials)),
            "the run has begun more than {trials} trials, so `trials` cannot be {trials}"
        );
        Ok(())
    }

    fn named_folder(&self, config: &Config) -> Option<NamedFolder> {
        trials::named_folder(config).map(|path| NamedFolder { path, flag: "--exp_name" })
    }

    fn own_paths(&self, config: &Config, folder: &Path) -> Vec<PathBuf> {
        trials::paths_in(folder, config)
    }

    fn after_training(&self, session: &Session, folder: &Folder) -> Result<()> {
        trials::complete(session, folder)
    }

    fn export(&self, exporter: &Exporter, learned: Learned) -> Result<Outcome> {
        let mut outcome = exporter.export_first(&learned)?;
        let config = exporter.run.config;
        let record = trials_in(config).map(|_| Record::read(&outcome.run_dir)).transpose()?;
        let Some(Record { trials, .. }) = record.flatten() else { return Ok(outcome) };
        let last_tests = trials.iter().filter_map(|trial| trial.tests.last());
        outcome.trial_returns = last_tests.map(|test| test.mean_return).collect();
        outcome.wrong_edges = trials.iter().filter_map(|trial| trial.wrong_edges).collect();
        outcome.training_lines = summary(&outcome)?;
        // The first trial's planner taught the network that is exported.
        if let Some(&planner) =
            outcome.trial_returns.first().filter(|_| config.algorithm.name == grader::ENTRY.name)
        {
            warn_of_shortfall(outcome.mean_return, planner, "--distill-steps", exporter.run.observer());
        }
        Ok(outcome)
    }
}

fn summary(Outcome { trial_returns, wrong_edges, run_dir, .. }: &Outcome) -> Result<String> {
    let trials = trial_returns.len();
    let success = 100.0 * trial_returns.iter().sum::<f64>() / trials as f64;
    let mut lines = format!("trials       {trials}, with {success:.1}% success in their last tests\n");
    if !wrong_edges.is_empty() {
        let wrong = f64::from(wrong_edges.iter().sum::<u32>()) / trials as f64;
        let drawing = run_dir.join(DRAWING);
        writeln!(
            lines,
            "graph        {wrong:.1} edges wrong on average; the first is drawn in {}",
            drawing.display()
        )?;
    }
    Ok(lines)
}
