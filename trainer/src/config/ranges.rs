//! Lays the ranges and the arguments of later settings over earlier ones, key by key.

use simulator::internal::{Condition, Range};
use toml::{Table, Value};

/// These settings list a range for each of several keys.
pub(super) const RANGE_LISTS: [&str; 2] = ["randomize", "curriculum"];

pub(super) const ARGUMENTS: &str = "env_arg";
/// These are the settings of a preset that apply before the environment is opened.
pub(super) const VARIATION_KEYS: [&str; 3] = ["randomize", "curriculum", "privileged"];

fn texts<'a>(settings: &'a Table, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    settings.get(list).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// Returns the ranges in `list` of both layers, less the earlier ones whose keys get a value or a range later.
pub(super) fn overlaid<'a>(list: &str, earlier: &'a Table, later: &'a Table) -> Vec<&'a str> {
    let is_set = |condition: Condition| later.contains_key(&condition.to_string());
    let drops_all = texts(later, list).any(|range| range == Range::NONE);
    let given = || RANGE_LISTS.into_iter().chain([ARGUMENTS]).flat_map(|list| texts(later, list));
    let kept = texts(earlier, list).filter(|range| !drops_all && !Range::is_replaced(range, given(), is_set));
    kept.chain(texts(later, list)).collect()
}

/// Returns the later layer without what only repeats the earlier one, as the flags that allow a stored file's code do.
pub(super) fn without_repeats(earlier: &Table, later: &Table) -> Table {
    let mut new = later.clone();
    new.retain(|key, value| earlier.get(key) != Some(value));
    for list in RANGE_LISTS.into_iter().chain([ARGUMENTS]) {
        let texts: Vec<&str> =
            texts(later, list).filter(|text| texts(earlier, list).all(|own| own != *text)).collect();
        new.insert(list.into(), texts.into());
    }
    new
}

/// Returns the environment's arguments of both layers, less the earlier ones that get another value later.
pub(super) fn overlaid_arguments<'a>(earlier: &'a Table, later: &'a Table) -> Vec<&'a str> {
    let is_kept = |own: &&str| texts(later, ARGUMENTS).all(|text| Range::key_of(text) != Range::key_of(own));
    texts(earlier, ARGUMENTS).filter(is_kept).chain(texts(later, ARGUMENTS)).collect()
}
