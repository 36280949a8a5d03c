//! The values of several groups of settings, each found by its type.

use std::any::{Any, type_name};

use anyhow::Result;
use toml::Table;

use super::group::AnySettings;
use super::{Group, Settings, UNSET};

/// Holds at most one value of each [`Settings`] type.
#[derive(Default)]
pub(crate) struct Values(Vec<Box<dyn AnySettings>>);

impl Values {
    /// Parses each group from a flat table. The defaults fill in the keys that it lacks.
    pub(crate) fn parse(groups: &[Group], table: &Table) -> Result<Self, toml::de::Error> {
        let parse = |group: &Group| {
            let mut filled = group.defaults();
            for (key, value) in table {
                if filled.contains_key(key) || value.as_str() != Some(UNSET) {
                    filled.insert(key.clone(), value.clone());
                }
            }
            (group.parse)(filled)
        };
        groups.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the group of this type, if it is one of these.
    pub(crate) fn find<T: Settings>(&self) -> Option<&T> {
        self.0.iter().find_map(|group| (group.as_ref() as &dyn Any).downcast_ref())
    }

    /// Returns the group of this type. Panics if it was not registered.
    pub(crate) fn get<T: Settings>(&self) -> &T {
        self.find().unwrap_or_else(|| panic!("{} is not among the registered settings", type_name::<T>()))
    }

    /// Returns the group of this type to be changed. Panics if it was not registered.
    pub(crate) fn get_mut<T: Settings>(&mut self) -> &mut T {
        let found = self.0.iter_mut().find_map(|group| (group.as_mut() as &mut dyn Any).downcast_mut());
        found.unwrap_or_else(|| panic!("{} is not among the registered settings", type_name::<T>()))
    }

    /// Returns a copy that holds only these groups.
    pub(crate) fn only(&self, groups: &[Group]) -> Self {
        let is_wanted = |value: &dyn Any| groups.iter().any(|group| (group.type_id)() == Any::type_id(value));
        Self(
            self.0
                .iter()
                .filter(|value| is_wanted(value.as_ref()))
                .map(|value| value.boxed_clone())
                .collect(),
        )
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.0.iter().try_for_each(|group| group.check())
    }

    /// Returns every key that is set, in one flat table.
    pub(crate) fn to_table(&self) -> Result<Table> {
        let tables: Result<Vec<Table>> = self.0.iter().map(|group| group.to_table()).collect();
        Ok(tables?.into_iter().flatten().collect())
    }

    /// Parses `KEY=VALUE` words as the flags of these groups.
    #[cfg(test)]
    pub(crate) fn from_words(groups: &[Group], words: &str) -> Self {
        let command = clap::Command::new("").no_binary_name(true).args_override_self(true);
        let command = groups.iter().fold(command, |command, group| (group.add_flags)(command));
        let flags = words.split_whitespace().map(|word| format!("--{}", word.replace('_', "-")));
        let matches = command.try_get_matches_from(flags).unwrap();
        Self::parse(groups, &groups.iter().flat_map(|group| (group.read_flags)(&matches).unwrap()).collect())
            .unwrap()
    }
}

impl Clone for Values {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|group| group.boxed_clone()).collect())
    }
}
