//! Lays the ranges of a command over those of a config file, key by key.

use simulator::internal::{Condition, Range};
use toml::{Table, Value};

/// These settings list a range for each of several keys.
pub(super) const RANGE_LISTS: [&str; 2] = ["randomize", "curriculum"];

fn texts<'a>(settings: &'a Table, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    settings.get(list).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// Returns the ranges in `list` of both layers, less the earlier ones whose keys get a value or a range later.
pub(super) fn merged<'a>(list: &str, earlier: &'a Table, later: &'a Table) -> Vec<&'a str> {
    let given = || RANGE_LISTS.into_iter().chain(["env_arg"]).flat_map(|list| texts(later, list));
    let is_replaced = |range: &str| {
        let key = Range::key_of(range);
        let is_set =
            Condition::of_key(key).is_some_and(|(condition, _)| later.contains_key(&condition.to_string()));
        is_set || given().any(|own| Range::key_of(own) == key) || texts(later, list).any(|own| own == "none")
    };
    texts(earlier, list).filter(|range| !is_replaced(range)).chain(texts(later, list)).collect()
}
