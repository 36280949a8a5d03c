//! Environments that wrap another one. A wrapper forwards every method of [`Env`](crate::Env) that it does not override.

pub(crate) mod adapter;
pub(crate) mod conditions;
mod forward;
pub(crate) mod jerk_penalty;
pub(crate) mod select;
#[cfg(test)]
mod tests;
pub(crate) mod time_limit;
pub(crate) mod variation;
pub(crate) mod varied;
