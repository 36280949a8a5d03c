//! Suggests the name that a user probably meant.

/// Below this, two names share too little for one to be a slip for the other.
const MIN_SIMILARITY: f64 = 0.75;

/// Returns the end of an error about an unknown name: the nearest known one, or else all of them.
pub fn suggestion<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let similarity = |name: &str| strsim::jaro_winkler(&unknown.to_lowercase(), &name.to_lowercase());
    // Reversed so that the first of two equally near names wins.
    match known.iter().rev().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) >= MIN_SIMILARITY => format!("did you mean `{nearest}`?"),
        _ => format!("choose from {}", known.join(", ")),
    }
}
