//! The flags of every registered setting, as one field of a command.

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

use crate::tasks::REGISTRY;

/// Holds the settings that were typed as flags, and not those that kept their defaults.
pub(super) struct SettingFlags(pub toml::Table);

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = REGISTRY.schema.flags_given(matches);
        given.map(Self).map_err(|error| Error::raw(ErrorKind::InvalidValue, format!("{error:#}\n")))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        REGISTRY.schema.add_flags(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
