//! A worker that lives in the interpreter which has called us, so that its environment need not be importable.

use super::protocol::{LAUNCHER, Link, greeting};
use crate::Error;

/// A Python function from `bytes` to `bytes`. It is given the argument, and a buffer to replace with the result.
pub type PythonAnswers = Box<dyn FnMut(&[u8], &mut Vec<u8>) -> Result<(), Error> + Send>;

/// An environment in a Python interpreter that runs in this process. The `policy_toolkit` package implements this.
///
/// It may be a Gymnasium environment or a batched simulator, and is checked and folded as one of a `gym:` id is.
pub trait PythonHost: Send + Sync {
    /// Returns the name that messages and policy files give the environment.
    fn name(&self) -> String;

    /// Runs `source` as a module, and returns what its `hosted(greeting, make, on_failure)` does.
    ///
    /// `make` takes the environment's keyword arguments, and returns a new copy or the one batched simulator. It may
    /// also be an id that the interpreter has registered with Gymnasium.
    /// `on_failure` is given any exception that ends the work. Both are called only within the returned function.
    fn start(&self, source: &str, greeting: &str) -> Result<PythonAnswers, Error>;
}

pub(super) struct Hosted {
    id: String,
    answers: PythonAnswers,
    /// The replies to the latest request, and how many of their bytes have been read.
    replies: Vec<u8>,
    read: usize,
    /// Once the worker has failed, every request fails with this message.
    failure: Option<String>,
}

impl Hosted {
    pub(super) fn start(id: &str, host: &dyn PythonHost, order: &serde_json::Value) -> Result<Self, Error> {
        let answers = host.start(LAUNCHER, &greeting(order))?;
        Ok(Self { id: id.into(), answers, replies: Vec::new(), read: 0, failure: None })
    }

    fn check(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), |failure| Err(Error::other(failure)))
    }
}

impl Link for Hosted {
    fn write(&mut self, message: &[u8]) -> Result<(), Error> {
        self.check()?;
        self.read = 0;
        (self.answers)(message, &mut self.replies)
    }

    fn receive(&mut self, reply: &mut [u8]) -> Result<(), Error> {
        match &self.replies[self.read..] {
            [0, rest @ ..] if rest.len() >= reply.len() => {
                reply.copy_from_slice(&rest[..reply.len()]);
                self.read += 1 + reply.len();
            }
            said => {
                let said = String::from_utf8_lossy(said);
                self.failure.get_or_insert(format!("{} failed:\n{}", self.id, said.trim_end()));
            }
        }
        self.check()
    }

    fn has_failed(&self) -> bool {
        self.failure.is_some()
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        // An empty request closes the copies.
        self.write(&[]).ok();
    }
}
