//! The library's public functions, which give the core its registry of tasks.

use std::path::Path;

use policy_toolchain::internal::TrustedCode;
use policy_toolchain::{Environment, Observer, Result, Silent};
use simulator::Env;

use crate::run::{self, Extras, Outcome, Request, TrainOptions};
use crate::tasks::REGISTRY;
use crate::watch::Terminal;

/// Trains on the environments that `make` returns, then quantizes the policy and gates it.
///
/// Progress goes to standard error, unless the options are `quiet`. A failure loses nothing that was saved, and the
/// run can be resumed.
///
/// ```no_run
/// let outcome = trainer::train(|| simulator::make("Pendulum-v1"), &Default::default())?;
/// assert_eq!(outcome.gate, policy_toolchain::Verdict::Passed);
/// # Ok::<(), trainer::Error>(())
/// ```
pub fn train(
    make: impl Fn() -> Result<Box<dyn Env>, simulator::Error> + Sync,
    options: &TrainOptions,
) -> Result<Outcome> {
    let observer: &dyn Observer = if options.quiet { &Silent } else { &Terminal::new() };
    train_with(Environment::Factory(&make), options, observer)
}

/// Does what [`train`] does for an environment of any kind, and reports only to `observer`.
///
/// If the observer asks to stop, the run stores a checkpoint and fails as [interrupted](crate::ErrorKind::Interrupted).
///
/// ```no_run
/// use trainer::{Event, Observer};
///
/// struct Curve;
///
/// impl Observer for Curve {
///     fn on_event(&self, event: &Event) {
///         if let Event::Evaluation { steps, mean_return } = event {
///             println!("{steps},{mean_return}");
///         }
///     }
/// }
///
/// let outcome = trainer::train_with("LunarLander-v2".into(), &Default::default(), &Curve)?;
/// # Ok::<(), trainer::Error>(())
/// ```
pub fn train_with(env: Environment, options: &TrainOptions, observer: &dyn Observer) -> Result<Outcome> {
    let extras = &Extras::default();
    let request = Request { env: None, options, flags: toml::Table::new(), extras, observer, terminal: None }
        .in_env(env);
    Ok(run::train(&REGISTRY, &request)?)
}

/// Quantizes and gates the policy in one checkpoint, and writes it with its config into the new folder `out`.
///
/// The environment is opened by its id, so for one that a function makes, resume the run with [`train`] instead.
/// A checkpoint of a Python environment is exported only if this user has run that environment before.
///
/// ```no_run
/// let checkpoint = "runs/robot/checkpoints/best.safetensors";
/// let outcome = trainer::export_checkpoint(checkpoint, "best", &policy_toolchain::PrintMessages)?;
/// # Ok::<(), trainer::Error>(())
/// ```
pub fn export_checkpoint(
    checkpoint: impl AsRef<Path>,
    out: impl AsRef<Path>,
    observer: &dyn Observer,
) -> Result<Outcome> {
    Ok(run::export_checkpoint(
        &REGISTRY,
        checkpoint.as_ref(),
        out.as_ref(),
        &TrustedCode::default(),
        observer,
    )?)
}
