//! Names an environment, and opens it for training, for a stored policy or for an imported network.

mod interpreter;
mod open;
mod options;
mod state;
mod trust;

use std::sync::Arc;

use simulator::{Env, PythonHost};

pub use interpreter::remember_interpreter;
pub use open::{Matchup, NetworkNeeds};
pub(crate) use options::DEFAULT_TIMEOUT;
pub use options::{EnvOptions, TrainingSetup};
pub use trust::TrustedCode;

/// Names an environment, by its id or by a function that makes copies of it.
///
/// ```
/// use policy_toolchain::Environment;
///
/// let native = Environment::from("CartPole-v1");
/// let in_python = Environment::from("gym:robot.py:Robot-v0");
/// let own = Environment::Factory(&|| simulator::make("CartPole-v1"));
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub enum Environment<'a> {
    /// The id is one that `--env` takes.
    Id(String),
    /// The function makes one more copy each time that it is called, from any thread.
    Factory(&'a (dyn Fn() -> Result<Box<dyn Env>, simulator::Error> + Sync)),
    /// The environment is an object of a Python interpreter in this process.
    Python(Arc<dyn PythonHost>),
}

impl From<&str> for Environment<'_> {
    fn from(id: &str) -> Self {
        Self::Id(id.into())
    }
}
