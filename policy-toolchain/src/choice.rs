//! Parses a flag whose value is one of an enum's variants.

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses a choice by its serde name. Deriving `ValueEnum` instead would make clap's version a part of the public API.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
