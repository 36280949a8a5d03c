//! Opens the entries of the table of native environments.

use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arguments;
use crate::family::{Family, Request, Source};
use crate::spec::Argument;
use crate::wrappers::adapter::Adapter;
use crate::wrappers::variation::Range;
use crate::{Env, Error, Spec, Step};

static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(super::table);

type Made = Result<Box<dyn Env>, Error>;
/// Makes an environment from its arguments, and lists them with the values that they then have.
type Make = dyn Fn(&[String]) -> Result<(Box<dyn Env>, Vec<Argument>), Error> + Send + Sync;

/// One line of the table, which gives an id its constructor.
pub(super) struct Entry {
    id: &'static str,
    make: Box<Make>,
}

impl Entry {
    /// Registers an environment whose options are the fields of the struct `O`, which `--env-arg` sets by name.
    ///
    /// `make` may refuse values that are out of range.
    pub(super) fn new<O>(id: &'static str, make: fn(&O) -> Made) -> Self
    where
        O: Default + Serialize + DeserializeOwned + 'static,
    {
        let make = move |written: &[String]| {
            let options: O = arguments::parse(id, written)?;
            Ok((make(&options)?, arguments::listed(&options)))
        };
        Self { id, make: Box::new(make) }
    }
}

/// The family of the environments in the table.
pub(crate) struct NativeFamily;

impl Family for NativeFamily {
    fn ids(&self) -> Vec<&'static str> {
        TABLE.iter().map(|entry| entry.id).collect()
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Source>, Error> {
        let entry = TABLE.iter().find(|entry| entry.id == request.id).expect("the family owns the id");
        Ok(Box::new(Constructor { entry, written: request.env_arg.into() }))
    }

    fn takes_arguments(&self) -> bool {
        true
    }
}

/// An environment's constructor, with its arguments as `KEY=VALUE`.
#[derive(Clone)]
struct Constructor {
    entry: &'static Entry,
    written: Vec<String>,
}

impl Source for Constructor {
    fn adapter(&self) -> Result<Adapter, Error> {
        let (env, arguments) = (self.entry.make)(&self.written)?;
        Ok(Adapter::new(Spec { arguments, ..env.spec() }))
    }

    fn make(&self) -> Made {
        let (env, _) = (self.entry.make)(&self.written)?;
        Ok(Box::new(Rebuilt { env, constructor: self.clone(), is_stale: false }))
    }
}

/// A native environment, which is made again when an argument has changed.
struct Rebuilt {
    env: Box<dyn Env>,
    constructor: Constructor,
    is_stale: bool,
}

#[warn(clippy::missing_trait_methods)]
impl Env for Rebuilt {
    crate::forward_to_env!(spec, mask, step_async, set_progress, shaped_reward, is_controlled);
    crate::forward_to_env!(teacher_action, frames, scene, info, privileged);

    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        self.constructor.written.retain(|written| Range::key_of(written) != name);
        self.constructor.written.push(format!("{name}={value}"));
        self.is_stale = true;
        Ok(())
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        if std::mem::take(&mut self.is_stale) {
            (self.env, _) = (self.constructor.entry.make)(&self.constructor.written)?;
        }
        self.env.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.env.step(action, observation)
    }
}
