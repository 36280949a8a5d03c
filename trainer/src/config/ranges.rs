//! Lays the ranges of later settings over earlier ones, key by key.

use simulator::internal::{Condition, Range};
use toml::{Table, Value};

/// These settings list a range for each of several keys.
pub(super) const RANGE_LISTS: [&str; 2] = ["randomize", "curriculum"];

/// These are the settings of a preset that apply before the environment is opened.
pub(super) const VARIATION_KEYS: [&str; 3] = ["randomize", "curriculum", "privileged"];

fn texts<'a>(settings: &'a Table, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    settings.get(list).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// Returns the ranges in `list` of both layers, less the earlier ones whose keys get a value or a range later.
///
/// What only repeats the earlier layer changes nothing, as the flags that allow a stored file's code do that.
pub(super) fn merged<'a>(list: &str, earlier: &'a Table, later: &'a Table) -> Vec<&'a str> {
    let new = |list| texts(later, list).filter(move |text| texts(earlier, list).all(|own| own != *text));
    let is_set = |condition: Condition| {
        let key = condition.to_string();
        later.get(&key).is_some_and(|value| earlier.get(&key) != Some(value))
    };
    let drops_all = new(list).any(|range| range == Range::NONE);
    let given = || RANGE_LISTS.into_iter().chain(["env_arg"]).flat_map(new);
    let kept = texts(earlier, list).filter(|range| !drops_all && !Range::is_replaced(range, given(), is_set));
    kept.chain(new(list)).collect()
}
