//! Exports any one checkpoint as its run would have.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use policy_toolchain::Observer;
use policy_toolchain::internal::{EnvFlags, TrustedCode};

use super::prepare::{assign_fields, open_task};
use super::{
    Exporter, Folder, Outcome, Registry, Reporter, Run, Session, Stored, TrainingEnv, interface, teacher,
};
use crate::checkpoint::Checkpoint;
use crate::config::Layers;

/// Writes the policy and its config into the new folder `out`. `named` is the Python code that the user allows.
pub(crate) fn export_checkpoint(
    registry: &'static Registry,
    path: &Path,
    out: &Path,
    named: &TrustedCode,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let checkpoint = Checkpoint::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let config_file = tempfile::Builder::new().suffix(".toml").tempfile()?;
    std::fs::write(&config_file, checkpoint.get::<String>("config")?)?;
    let mut layers = Layers::new(&registry.schema, None, Some(config_file.path()))?;
    // The run may have had a GPU and libtorch, which exporting a small network does not need.
    layers.add_setting("device=cpu")?;
    if !cfg!(feature = "torch") {
        layers.add_setting("engine=auto")?;
    }
    if let Some(python) = &named.python {
        layers.add("python", toml::Value::try_from(python)?)?;
    }
    let mut untuned = layers.untuned()?;
    untuned.get_mut::<EnvFlags>().trust(named.clone());
    let teacher = teacher::read(registry, &untuned, path.ancestors().nth(2))?;
    let stored = Stored { folder: None, checkpoint: Some(&checkpoint) };
    let task = open_task(registry, &untuned, teacher.as_deref(), stored, observer)?;
    let (mut task, teacher) = assign_fields(task, teacher, &untuned, Some(&checkpoint))?;
    let mut config = layers.resolve(task.spec())?;
    let experiment = registry.experiment(&mut config, &mut task, stored)?;
    let env = TrainingEnv::new(task, teacher, &config)?;
    interface::check(&env, &checkpoint, None, observer)
        .context("the environment has changed since the checkpoint")?;

    let never = AtomicBool::new(false);
    let reporter = Reporter::new(observer, &never);
    let engine = config.choose_engine(&env.adapted_spec(), &reporter)?;
    let run =
        Run { config: &config, env: &env, experiment: experiment.as_ref(), engine, reporter: &reporter };
    let mut session = Session::new(run)?;
    session.restore_use(&checkpoint)?;
    let (steps, train_seconds) = Session::length_of(&checkpoint)?;
    let learned = session.policy_in(Some(&checkpoint))?;

    let folder = Folder::create(Some(out), out, run)?;
    folder.write_inputs(run)?;
    Exporter { run, folder: &folder, steps, train_seconds, has_run_out: false }.export(learned)
}
