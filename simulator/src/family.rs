//! The seam through which every kind of environment plugs in.
//!
//! A [`Family`] recognises its ids and opens one of them as a [`Source`], which makes any number of copies.

use std::any::Any;
use std::path::Path;

use crate::batch::Batch;
use crate::factory::Concurrency;
use crate::notice::Notify;
use crate::wrappers::adapter::Adapter;
use crate::wrappers::conditions::Conditions;
use crate::{Env, Error};

/// A request to open an environment, with the settings that are common to all families.
pub(crate) struct Request<'a> {
    pub id: &'a str,
    /// The environment's arguments are given as `KEY=VALUE`.
    pub env_arg: &'a [String],
    /// The caller wraps each copy in these conditions, so a family need only refuse those that make no sense for it.
    pub conditions: &'a Conditions,
    /// The user may have stated a control period, in seconds.
    pub period: Option<f64>,
    pub notify: Notify<'a>,
}

/// A kind of environment. The type that implements this holds the family's own options.
pub(crate) trait Family {
    /// Returns the ids to list and to suggest.
    fn ids(&self) -> Vec<&'static str>;

    /// Returns whether this family opens `id`.
    fn owns(&self, id: &str) -> bool {
        self.ids().contains(&id)
    }

    /// Opens an id that it owns. It fills in the options that were left to their defaults, for a policy file to record.
    fn open(&mut self, request: &Request) -> Result<Box<dyn Source>, Error>;

    /// Returns whether [`Self::open`] reads [`Request::env_arg`]. If it does not, arguments are refused.
    fn takes_arguments(&self) -> bool {
        false
    }

    /// Fails if one of this family's options is set for `id`, an environment that it has not opened.
    fn check_unused(&self, _id: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Returns a hint for an id that no family owns, if it looks like an attempt at one of this family's.
    fn hint(&self, _unknown_id: &str) -> Option<String> {
        None
    }
}

/// An opened environment, from which copies are made.
pub trait Source: Any + Send + Sync {
    /// Returns the environment's spaces, and any wrappers that a policy is to take over.
    fn adapter(&self) -> Result<Adapter, Error>;

    /// Makes one copy.
    fn make(&self) -> Result<Box<dyn Env>, Error>;

    /// Makes the copies for one batch. Remote copies are shared among this many processes.
    fn copies(&self, count: usize, _processes: usize) -> Result<Vec<Box<dyn Env>>, Error> {
        (0..count).map(|_| self.make()).collect()
    }

    /// Makes one copy whose [scenes](Env::scene) are to be shown. Where drawing is slow, it draws once in `stride` steps.
    fn make_watched(&self, _stride: u64) -> Result<Box<dyn Env>, Error> {
        self.make()
    }

    /// Returns why a copy should not be watched unless the user asks for that, if there is a reason.
    fn why_not_watched(&self) -> Option<&str> {
        None
    }

    /// Returns how its episodes can be played side by side.
    fn concurrency(&self) -> Concurrency {
        Concurrency::Threads
    }

    /// Returns all the copies, if this is a batched simulator.
    fn batch(&self) -> Option<Batch> {
        None
    }

    /// Returns whether a step costs a message to an interpreter.
    fn is_remote(&self) -> bool {
        false
    }

    /// Returns the interpreter that runs it, unless that is one which we installed.
    fn interpreter(&self) -> Option<&Path> {
        None
    }

    /// Returns whether the user supplied the environment's code.
    fn is_users_own(&self) -> bool {
        false
    }

    /// Returns how many of the spec's agents the environment plays itself during evaluation.
    fn built_in_agents(&self) -> usize {
        0
    }

    /// Returns whether an observed image holds counts, which networks read unscaled, instead of brightnesses.
    fn image_holds_counts(&self) -> bool {
        false
    }
}
