//! The 18 configurations of BabyAI that the Emergent Language Corpus Collection has.

use simulator::tasks::babyai::Level;

use super::grid::Point;

/// Those that a configuration's name stands for.
pub(super) const KEYS: [&str; 4] = ["name", "n", "len_message", "num_symbols"];
const DEFAULT_INTERVAL: u32 = 8;
const INTERVALS: [u32; 4] = [1, 2, 4, 32];
/// Each is both a message's length and its vocabulary.
const MESSAGE_SIZES: [u32; 3] = [4, 16, 32];

/// Each one's level, and its settings under the collection's name for it.
pub(super) fn configurations() -> Vec<(String, Point)> {
    let mut all = Vec::new();
    for level in Level::ALL {
        let mut add = |ending: String, variant: String| {
            let usual = [format!("name={}{ending}", level.name()), format!("n={DEFAULT_INTERVAL}")];
            let settings =
                usual.into_iter().chain(variant.split_terminator(' ').map(str::to_owned)).collect();
            all.push((level.id().to_owned(), Point { settings, variant }));
        };
        add(String::new(), String::new());
        if [Level::Unlocked, Level::Ambiguous].contains(&level) {
            INTERVALS.iter().for_each(|n| add(format!("-freq_{n}"), format!("n={n}")));
            MESSAGE_SIZES.iter().for_each(|size| {
                add(format!("-msg_{size}"), format!("len_message={size} num_symbols={size}"))
            });
        }
    }
    all
}
