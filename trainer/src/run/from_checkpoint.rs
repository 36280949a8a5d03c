//! Exports any one checkpoint as its run would, for `policy agents add`, which has no engine of its own.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use policy_toolchain::internal::{MODEL, PARTNER, TrustedCode};

use super::folder::{Folder, write_with_folders};
use super::{Exporter, Interrupt, Progress, Session, TrainingEnv, interface, open_task, teacher};
use crate::checkpoint::Checkpoint;
use crate::config::Layers;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    checkpoint: PathBuf,
    /// A new folder, for the policy, its config and any partner
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    named: TrustedCode,
}

pub(crate) fn run(Arguments { checkpoint: path, out, named }: &Arguments) -> Result<()> {
    let read = || Checkpoint::from_bytes(&std::fs::read(path)?);
    let checkpoint = read().with_context(|| format!("cannot read {}", path.display()))?;
    let stored = tempfile::Builder::new().suffix(".toml").tempfile()?;
    std::fs::write(&stored, checkpoint.get::<String>("config")?)?;
    let mut layers = Layers::new(None, Some(stored.path()))?;
    // The run may have had a GPU.
    layers.add_setting("device=cpu")?;
    if let Some(python) = &named.python {
        layers.add("python", toml::Value::try_from(python)?)?;
    }
    let mut untuned = layers.untuned()?;
    untuned.setup.trust(named.clone());
    let teacher = teacher::read(&untuned, path.ancestors().nth(2))?;
    let task = open_task(&untuned, teacher.as_deref(), || crate::overcooked::layout_in(&checkpoint))?;
    let (config, unpacked) = (layers.resolve(task.spec())?, tempfile::tempdir()?);
    if let Ok(partner) = checkpoint.blob(PARTNER) {
        write_with_folders(&unpacked.path().join(PARTNER).join(MODEL), partner)?;
    }
    let env = TrainingEnv::new(task, teacher, &config, Some(unpacked.path()))?;
    let interrupt = Interrupt { flag: &AtomicBool::new(false), resume_flags: String::new() };
    let (progress, interrupt) = (&Progress::new(false), &interrupt);
    interface::check(&env, &checkpoint, None, progress)
        .context("the environment has changed since the checkpoint")?;
    let mut session = Session::new(&config, env.engine(&config)?, &env)?;
    session.restore_use(&checkpoint)?;
    let policy = session.policy_in(Some(&checkpoint), progress, interrupt)?;

    let folder = Folder::create(Some(out), out, &config)?;
    folder.write_config(&config)?;
    folder.keep_company(&env)?;
    let exporter = Exporter { config: &config, env: &env, folder: &folder, progress, interrupt };
    env.used.in_order(|| exporter.export(policy)).map(drop)
}
