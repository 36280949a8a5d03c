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

mod adapter;
#[doc(hidden)]
pub mod babyai;
mod batch;
#[doc(hidden)]
pub mod chemistry;
mod conditions;
mod draws;
mod env;
mod envs;
mod error;
mod image;
mod numpy_rng;
#[doc(hidden)]
pub mod overcooked;
mod physics;
mod python;
mod scene;
mod spec;
mod suggest;
mod task;
mod time_limit;
mod wrapper;

pub use env::{Env, Step};
pub use envs::make;
pub use error::Error;
pub use image::Image;
pub use spec::{Domain, Field, Spec};

/// Shared with the other crates of this workspace, and free to change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::adapter::{Adapter, Affine, Encoding, History, HistoryConfig};
    pub use crate::batch::{Batch, EnvFactory, Transitions, checked_reset, checked_step};
    pub use crate::conditions::{Conditions, with_jerk_penalty};
    pub use crate::draws::orthogonal;
    pub use crate::envs::ids;
    pub use crate::image::Frame;
    pub use crate::python::{
        Attributes, Interpreter, benchmark_tasks, cache, module as python_module, runs as runs_python,
        virtual_environment,
    };
    pub use crate::scene::Scene;
    pub use crate::suggest::suggestion;
    pub use crate::task::{Setup, Task};
}
