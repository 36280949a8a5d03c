//! The numbers that an environment reports beside its reward.

use serde::{Deserialize, Serialize};

/// Further names are dropped, so that an environment which invents one at each step cannot fill the memory.
const MAX_NAMES: usize = 256;

/// Collects what [`Env::info`](crate::Env::info) reports over an episode.
///
/// ```
/// let mut info = simulator::Info::default();
/// info.add("reward_upright", 0.9);
/// info.add("is_success", true);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Info(Vec<(String, Tally)>);

/// The values that one name has had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Tally {
    pub sum: f64,
    pub count: f64,
    pub last: f64,
}

impl Info {
    /// Reports one number of the latest step. One that is not finite is left out.
    pub fn add(&mut self, name: &str, value: impl Into<f64>) {
        let value = value.into();
        self.add_tally(name, Tally { sum: value, count: 1.0, last: value });
    }

    /// Adds what was reported in later steps.
    #[doc(hidden)]
    pub fn extend(&mut self, later: &Self) {
        later.iter().for_each(|(name, tally)| self.add_tally(name, tally));
    }

    /// Returns each name with its values, in the order in which they were first reported.
    #[doc(hidden)]
    pub fn iter(&self) -> impl Iterator<Item = (&str, Tally)> {
        self.0.iter().map(|(name, tally)| (name.as_str(), *tally))
    }

    fn add_tally(&mut self, name: &str, later: Tally) {
        if !later.sum.is_finite() {
            return;
        }
        if let Some((_, own)) = self.0.iter_mut().find(|(known, _)| known == name) {
            *own = Tally { sum: own.sum + later.sum, count: own.count + later.count, last: later.last };
        } else if self.0.len() < MAX_NAMES {
            self.0.push((name.into(), later));
        }
    }
}
