//! Suggests the names that a user probably meant.

/// Below this, two names share too little for one to be a slip for the other.
const MIN_SIMILARITY: f64 = 0.75;
/// A longer list of names is more than a reader takes in.
const MAX_LISTED: usize = 12;
const NEAREST: usize = 3;

/// Returns the end of an error about an unknown name: the known one that it is a slip for, or else a few to choose from.
pub fn suggestion<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    let (Nearest::One(text) | Nearest::Several(text)) = nearest_names(unknown, known);
    text
}

/// Each kind holds the end of an error.
pub(crate) enum Nearest {
    /// One name is near enough to be the one that was meant.
    One(String),
    Several(String),
}

pub(crate) fn nearest_names<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> Nearest {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let unknown = unknown.to_lowercase();
    let nearness = |name: &String| {
        let name = name.to_lowercase();
        (name.contains(&unknown), strsim::jaro_winkler(&unknown, &name))
    };
    let mut ranked: Vec<_> = known.iter().map(|name| (nearness(name), name.as_str())).collect();
    ranked.sort_by(|(a, _), (b, _)| b.1.total_cmp(&a.1));
    // The similarity favours a shared start, and would miss a whole word from the middle of a name.
    let is_word_of_some =
        known.len() > MAX_LISTED && unknown.len() > 2 && ranked.iter().any(|((contains, _), _)| *contains);
    if is_word_of_some {
        ranked.sort_by_key(|((contains, _), _)| !contains);
    }
    match ranked.first() {
        Some(((_, similarity), nearest)) if *similarity >= MIN_SIMILARITY => {
            Nearest::One(format!("did you mean `{nearest}`?"))
        }
        _ if known.len() <= MAX_LISTED => Nearest::Several(format!("choose from {}", known.join(", "))),
        _ => {
            let nearest: Vec<_> = ranked.iter().take(NEAREST).map(|(_, name)| *name).collect();
            Nearest::Several(format!("the nearest of the {} names are {}", known.len(), nearest.join(", ")))
        }
    }
}
