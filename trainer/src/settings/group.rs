//! A struct of settings, and a handle by which code that does not know its type can parse it.

use std::any::{Any, TypeId};

use anyhow::Result;
use clap::{ArgMatches, Args, Command};
use policy_toolchain::internal::{EnvFlags, GateFlags, HistoryFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Table;

use super::ensure_setting;

/// A struct whose fields are settings.
pub(crate) trait Settings:
    Args + Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
    /// Checks each value's range, with [`ensure_setting`].
    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

impl Settings for EnvFlags {}
impl Settings for HistoryFlags {}

impl Settings for GateFlags {
    fn validate(&self) -> Result<()> {
        ensure_setting!(self.max_loss.is_none_or(|loss| loss >= 0.0), "max_loss", "must not be negative");
        Ok(())
    }
}

/// The part of [`Settings`] that works through a trait object.
pub(super) trait AnySettings: Any + Send + Sync {
    fn check(&self) -> Result<()>;
    fn to_table(&self) -> Result<Table>;
    fn boxed_clone(&self) -> Box<dyn AnySettings>;
}

impl<T: Settings> AnySettings for T {
    fn check(&self) -> Result<()> {
        self.validate()
    }

    fn to_table(&self) -> Result<Table> {
        Ok(Table::try_from(self)?)
    }

    fn boxed_clone(&self) -> Box<dyn AnySettings> {
        Box::new(self.clone())
    }
}

type Parsed = Result<Box<dyn AnySettings>, toml::de::Error>;

/// Stands for one [`Settings`] type, as in `Group::of::<Learning>()`.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub(super) type_id: fn() -> TypeId,
    /// Reads the group's keys from a table, and passes over all others.
    pub(super) parse: fn(Table) -> Parsed,
    /// Adds the group's flags to a command.
    pub add_flags: fn(Command) -> Command,
    /// Returns the values of those flags, defaults included.
    pub read_flags: fn(&ArgMatches) -> Result<Table>,
}

impl Group {
    pub(crate) const fn of<T: Settings>() -> Self {
        Self {
            type_id: TypeId::of::<T>,
            parse: |table| Ok(Box::new(table.try_into::<T>()?)),
            add_flags: T::augment_args,
            read_flags: |matches| T::from_arg_matches(matches)?.to_table(),
        }
    }

    /// Returns the default of each key that has one.
    pub(crate) fn defaults(&self) -> Table {
        let matches = (self.add_flags)(Command::new("")).get_matches_from([""]);
        (self.read_flags)(&matches).expect("no setting is required, and every default is a plain value")
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        (self.type_id)() == (other.type_id)()
    }
}
