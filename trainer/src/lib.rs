//! Trains a policy on an [`Env`](simulator::Env), quantizes it, and leaves it in a run folder.
//!
//! ```no_run
//! let mut options = trainer::TrainOptions::default();
//! options.settings.push("seed=3".into());
//! let outcome = trainer::train(|| simulator::make("CartPole-v1"), &options)?;
//! println!("{} scores {}", outcome.policy.display(), outcome.mean_return);
//! # Ok::<(), trainer::Error>(())
//! ```
//!
//! [`train_with`] also opens an environment by its id, and reports to an [`Observer`] that may stop the run.

#![deny(unsafe_code)]

#[cfg(all(test, not(feature = "torch")))]
compile_error!(
    "the tests check gradients against libtorch: run `cargo xtask test FILTER`, or add `--features torch`"
);

mod algorithms;
mod api;
mod checkpoint;
pub mod cli;
mod config;
#[cfg(test)]
mod damaged_files;
mod divergence;
mod files;
#[cfg(feature = "torch")]
mod gpu_check;
mod memory;
mod nn;
mod plot;
mod rollout;
mod run;
mod settings;
mod sweep;
mod tasks;
mod watch;

pub use api::{export_checkpoint, train, train_with};
pub use policy_toolchain::{Environment, Error, ErrorKind, Event, Observer, Result};
pub use run::{Outcome, TrainOptions};
