//! Plugs Chemistry in as a family of environments.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ChemistryEnv, ID, Laws, World};
use crate::family::{Family, Request, Source};
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error};

/// Chemistry's part of a setup.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The world gives the causal graph and its mechanisms. Opening the environment fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub world: Option<World>,
}

impl Family for Options {
    fn ids(&self) -> Vec<&'static str> {
        vec![ID]
    }

    fn open(&mut self, _: &Request) -> Result<Box<dyn Source>, Error> {
        let world = *self.world.get_or_insert_default();
        world.check()?;
        Ok(Box::new(OpenedWorld(Arc::new(Laws::new(world)))))
    }

    fn check_unused(&self, id: &str) -> Result<(), Error> {
        // A caller's own function may make this environment too.
        if self.world.is_none() || id == ID {
            return Ok(());
        }
        Err(Error::option(format!(
            "`graph`, `mode` and the other settings of objects are for chemistry, and not for {id}"
        )))
    }
}

/// The mechanisms are drawn once, and shared by all copies.
struct OpenedWorld(Arc<Laws>);

impl Source for OpenedWorld {
    fn adapter(&self) -> Result<Adapter, Error> {
        Ok(Adapter::new(self.0.world.size.spec()))
    }

    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(ChemistryEnv::boxed(self.0.clone()))
    }
}
