//! Plugs Overcooked in as a family of environments.

use serde::{Deserialize, Serialize};

use super::{IDS, Kitchen, PREFIX, Plan, Rules, View};
use crate::family::{Family, Request, Source};
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error};

/// Overcooked's part of a setup. Opening a kitchen fills in every field.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The rules say how a soup starts to cook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// The encoding says what a cook observes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<View>,
    /// This layout takes the place of the one that the id names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Plan>,
}

impl Family for Options {
    fn ids(&self) -> Vec<&'static str> {
        IDS.into()
    }

    fn owns(&self, id: &str) -> bool {
        id.starts_with(PREFIX)
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Source>, Error> {
        let rules = *self.rules.get_or_insert_default();
        let view = *self.encoding.get_or_insert_default();
        let kitchen = Kitchen { rules, view, ..Kitchen::new(request.id, self.layout.take())? };
        kitchen.layout.check_can_score(rules)?;
        self.layout = Some(kitchen.layout.plan().clone());
        Ok(Box::new(kitchen))
    }

    fn check_unused(&self, id: &str) -> Result<(), Error> {
        if self.rules.is_none() && self.encoding.is_none() {
            return Ok(());
        }
        Err(Error::option(format!("`rules` and `encoding` are for Overcooked, and not for {id}")))
    }

    fn hint(&self, unknown_id: &str) -> Option<String> {
        hint(unknown_id)
    }
}

/// Returns a hint for an id that is only the prefix, or only a layout's name.
pub(super) fn hint(unknown_id: &str) -> Option<String> {
    if PREFIX.starts_with(&unknown_id.to_lowercase()) && unknown_id.len() > 3 {
        let layouts: Vec<_> = Plan::classics().map(|plan| plan.name).collect();
        return Some(format!("write overcooked:LAYOUT, with a file or one of {}", layouts.join(", ")));
    }
    Plan::classic(unknown_id).map(|_| format!("did you mean `{PREFIX}{unknown_id}`?"))
}

impl Source for Kitchen {
    fn adapter(&self) -> Result<Adapter, Error> {
        Ok(Adapter::new(self.spec()))
    }

    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.env())
    }

    fn built_in_agents(&self) -> usize {
        self.partner.is_some().into()
    }

    fn image_holds_counts(&self) -> bool {
        true
    }
}
