//! Opens the entries of the table of native environments.

use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arguments;
use crate::family::{Family, Request, Source};
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error};

static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(super::table);

type Made = Result<Box<dyn Env>, Error>;
type Open = dyn Fn(&[String]) -> Result<Constructor, Error> + Send + Sync;

/// One line of the table, which gives an id its constructor.
pub(super) struct Entry {
    id: &'static str,
    open: Box<Open>,
}

impl Entry {
    /// Registers an environment that has no options.
    pub(super) fn new(id: &'static str, make: fn() -> Box<dyn Env>) -> Self {
        let open = move |arguments: &[String]| match arguments.first() {
            None => Ok(Constructor(Box::new(move || Ok(make())))),
            Some(argument) => Err(Error::option(format!(
                "{id} takes no arguments, and was given `{}`. Gymnasium's keyword arguments are for Python \
                 environments: name it as gym:ID",
                argument.escape_debug()
            ))),
        };
        Self { id, open: Box::new(open) }
    }

    /// Registers an environment whose options are the fields of the struct `O`, which `--env-arg` sets by name.
    ///
    /// `make` may refuse values that are out of range.
    pub(super) fn with_options<O>(id: &'static str, make: fn(&O) -> Made) -> Self
    where
        O: Default + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let open = move |arguments: &[String]| {
            let options: O = arguments::parse(id, arguments)?;
            Ok(Constructor(Box::new(move || make(&options))))
        };
        Self { id, open: Box::new(open) }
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
        Ok(Box::new((entry.open)(request.env_arg)?))
    }

    fn takes_arguments(&self) -> bool {
        true
    }
}

/// An environment's constructor, with its options bound.
struct Constructor(Box<dyn Fn() -> Made + Send + Sync>);

impl Source for Constructor {
    fn adapter(&self) -> Result<Adapter, Error> {
        Ok(Adapter::new(self.make()?.spec()))
    }

    fn make(&self) -> Made {
        self.0()
    }
}
