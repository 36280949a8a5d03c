//! Trains a policy on an [`Env`](simulator::Env), quantizes it, and leaves it in a run folder.
//!
//! ```no_run
//! let mut options = trainer::TrainOptions::default();
//! options.settings.push("seed=3".into());
//! let outcome = trainer::train(|| simulator::make("CartPole-v1"), &options)?;
//! println!("{} scores {}", outcome.policy.display(), outcome.mean_return);
//! # Ok::<(), anyhow::Error>(())
//! ```

#![deny(unsafe_code)]

mod algorithms;
mod babyai;
mod checkpoint;
mod chemistry;
mod cli;
mod config;
mod corpus;
mod distribution;
mod engine;
mod episodes;
mod gpu_check;
mod memory;
mod moments;
mod observations;
#[cfg(test)]
mod oracle;
mod overcooked;
mod plot;
mod run;
mod statistics;
mod sweep;
mod trial;
mod watch;

#[doc(hidden)]
pub use cli::main;
pub use run::{Outcome, TrainOptions, train};
