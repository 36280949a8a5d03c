//! Sets one of the tasks' flags by its name, for callers that have no command line.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Sets the flag `key` from its text, and returns false if `flags` has no such flag.
pub(crate) fn set_flag<T: Serialize + DeserializeOwned>(
    flags: &mut T,
    key: &str,
    text: &str,
) -> Result<bool> {
    let fields = serde_json::to_value(&*flags)?;
    let key = key.replace('-', "_");
    if fields.get(&key).is_none() {
        return Ok(false);
    }
    let with = |value: Value| {
        let mut fields = fields.clone();
        fields[&key] = value;
        T::deserialize(fields)
    };
    let changed = with(serde_json::from_str(text).unwrap_or_else(|_| text.into()));
    // The choices of an enum may be written in any case.
    let changed = changed.or_else(|error| with(text.to_lowercase().into()).map_err(|_| error));
    *flags = changed.with_context(|| format!("`{key}` cannot be `{text}`"))?;
    Ok(true)
}
