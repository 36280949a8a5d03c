//! Opens the entries of the table of native environments.

use std::sync::LazyLock;

use pulp::Arch;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arguments;

use crate::family::{Family, Request, Source};
use crate::spec::Argument;
use crate::wrappers::adapter::Adapter;
use crate::wrappers::variation::Range;
use crate::{Env, Error, Spec, Step};

static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(super::table);

pub(super) type Made = Result<Box<dyn Env>, Error>;
/// Makes one copy from its arguments, and lists them with the values that they then have.
type Make = Box<dyn Fn(&[String]) -> Result<(Box<dyn Env>, Vec<Argument>), Error> + Send>;

/// One line of the table, which gives an id its constructor.
pub(super) struct Entry {
    id: &'static str,
    /// Returns what makes each of this many copies, which are to step as one batch.
    makers: Box<dyn Fn(usize) -> Vec<Make> + Send + Sync>,
}

impl Entry {
    /// Registers an environment whose options are the fields of the struct `O`, which `--env-arg` sets by name.
    ///
    /// `make` may refuse values that are out of range.
    pub(super) fn new<O: Options>(id: &'static str, make: fn(&O) -> Made) -> Self {
        Self { id, makers: Box::new(move |count| (0..count).map(|_| maker(id, make)).collect()) }
    }

    /// Registers an environment whose copies step together in SIMD lanes. `places` gives each its place among them.
    pub(super) fn batched<P: Clone + Send + 'static, O: Options>(
        id: &'static str,
        places: fn(usize, Arch) -> Vec<P>,
        make: fn(&O, P) -> Made,
    ) -> Self {
        let in_place = move |place: P| maker(id, move |options| make(options, place.clone()));
        Self {
            id,
            makers: Box::new(move |count| places(count, Arch::new()).into_iter().map(in_place).collect()),
        }
    }
}

/// A struct whose fields are an environment's arguments.
pub(super) trait Options: Default + Serialize + DeserializeOwned + 'static {}

impl<O: Default + Serialize + DeserializeOwned + 'static> Options for O {}

fn maker<O: Options>(id: &'static str, make: impl Fn(&O) -> Made + Send + 'static) -> Make {
    Box::new(move |written| {
        let options: O = arguments::parse(id, written)?;
        Ok((make(&options)?, arguments::listed(&options)))
    })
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
struct Constructor {
    entry: &'static Entry,
    written: Vec<String>,
}

impl Source for Constructor {
    fn adapter(&self) -> Result<Adapter, Error> {
        let (env, arguments) = (self.entry.makers)(1)[0](&self.written)?;
        Ok(Adapter::new(Spec { arguments, ..env.spec() }))
    }

    fn make(&self) -> Made {
        Ok(self.copies(1, 1)?.remove(0))
    }

    fn copies(&self, count: usize, _: usize) -> Result<Vec<Box<dyn Env>>, Error> {
        let copy = |make: Make| -> Made {
            let (env, _) = make(&self.written)?;
            Ok(Box::new(Rebuilt { env, make, written: self.written.clone(), is_stale: false }))
        };
        (self.entry.makers)(count).into_iter().map(copy).collect()
    }
}

/// A native environment, which is made again when an argument has changed.
struct Rebuilt {
    env: Box<dyn Env>,
    make: Make,
    written: Vec<String>,
    is_stale: bool,
}

#[warn(clippy::missing_trait_methods)]
impl Env for Rebuilt {
    crate::forward_to_env!(spec, mask, step_async, set_progress, shaped_reward, is_controlled);
    crate::forward_to_env!(teacher_action, frames, scene, info, privileged);

    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        self.written.retain(|written| Range::key_of(written) != name);
        self.written.push(format!("{name}={value}"));
        self.is_stale = true;
        Ok(())
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        if std::mem::take(&mut self.is_stale) {
            (self.env, _) = (self.make)(&self.written)?;
        }
        self.env.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.env.step(action, observation)
    }
}
