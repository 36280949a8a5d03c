//! What makes the copies that episodes are played in.

use crate::batch::Batch;
use crate::{Env, Error};

/// Makes copies of one environment. Any function that makes a copy is one.
pub trait MakeEnv: Sync {
    /// Makes one copy.
    fn make(&self) -> Result<Box<dyn Env>, Error>;

    /// Makes one copy whose [scenes](Env::scene) are to be shown once in `stride` steps.
    fn make_watched(&self, _stride: u64) -> Result<Box<dyn Env>, Error> {
        self.make()
    }

    /// Returns why a copy should not be watched unless the user asks for that, if there is a reason.
    fn why_not_watched(&self) -> Option<&str> {
        None
    }

    /// Returns how episodes can be played side by side.
    fn concurrency(&self) -> Concurrency {
        Concurrency::Threads
    }

    /// Is called before each step of a batch, whose episodes may take long. It fails to stop them.
    fn tick(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns the copies of a [batched simulator](Concurrency::Lockstep). It has only these, so all that was made of it
    /// before stops working once they restart.
    fn make_batch(&self) -> Result<Batch, Error> {
        Err(Error::other("the environment is not a batched simulator"))
    }
}

/// A [`MakeEnv`] of any type.
pub type EnvFactory<'a> = dyn MakeEnv + 'a;

/// A function that makes one more copy of an environment.
pub type EnvFunction<'a> = dyn Fn() -> Result<Box<dyn Env>, Error> + Sync + 'a;

impl<F: Fn() -> Result<Box<dyn Env>, Error> + Sync> MakeEnv for F {
    fn make(&self) -> Result<Box<dyn Env>, Error> {
        self()
    }
}

/// How the episodes of an environment can be played side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concurrency {
    /// Each thread can step a copy of its own.
    Threads,
    /// The copies share one interpreter and its random numbers, so threads would gain nothing, and would mix those up.
    Serial,
    /// A batched simulator has this many copies, and steps them all at once.
    Lockstep(usize),
}
