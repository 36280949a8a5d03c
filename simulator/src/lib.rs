//! Deterministic reinforcement-learning environments.
//!
//! Implement [`Env`] for a task of your own, or get a native one from [`make`]. The native ones give
//! the same bits on every platform, and a seed means the same episode as in Gymnasium.
//!
//! ```
//! let mut env = simulator::make("CartPole-v1")?;
//! let mut observation = [0.0; 4];
//! env.reset(7, &mut observation)?;
//! let step = env.step(&[1.0], &mut observation)?;
//! assert_eq!(step.reward, 1.0);
//! # Ok::<(), simulator::Error>(())
//! ```

#![forbid(unsafe_code)]

mod batch;
mod draws;
mod env;
mod envs;
mod error;
mod factory;
mod family;
mod image;
mod info;
mod notice;
mod numpy_rng;
mod physics;
mod python;
mod real;
mod registry;
mod scene;
mod setup;
mod spec;
mod suggest;
mod task;
#[doc(hidden)]
pub mod tasks;
mod view;
mod wrappers;

pub use env::{Env, Step};
pub use error::Error;
pub use image::Image;
pub use info::Info;
pub use python::{PythonAnswers, PythonHost, set_own_interpreter};
pub use registry::make;
pub use spec::{Domain, Field, Spec};

/// These items are shared with the other crates of this workspace, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::batch::{Batch, Transitions, checked_reset, checked_step};
    pub use crate::draws::orthogonal;
    pub use crate::factory::{Concurrency, EnvFactory, EnvFunction, MakeEnv};
    pub use crate::image::Frame;
    pub use crate::info::Tally;
    pub use crate::notice::Notice;
    pub use crate::python::{
        Attributes, Interpreter, benchmark_tasks, cache, hosted_id, is_hosted, is_mjcf,
        module as python_module, runs as runs_python, virtual_environment,
    };
    pub use crate::registry::{ids, is_native};
    pub use crate::scene::{Legend, Raster, Scene};
    pub use crate::setup::Setup;
    pub use crate::spec::Argument;
    pub use crate::spec::fields_named;
    pub use crate::suggest::suggestion;
    pub use crate::task::Task;
    pub use crate::wrappers::adapter::{Adapter, Affine, Angle, Encoding, History, HistoryConfig};
    pub use crate::wrappers::conditions::{Condition, Conditions};
    pub use crate::wrappers::jerk_penalty::with_jerk_penalty;
    pub use crate::wrappers::select::select;
    pub use crate::wrappers::variation::{Draw, Range, Sampling};
}

#[test]
#[should_panic = "overflow"]
fn the_parsers_are_built_with_overflow_checks() {
    std::hint::black_box(std::hint::black_box(usize::MAX) + 1);
}
