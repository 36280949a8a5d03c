//! What an agent's file shows of its training. It was not computed here, so a reading can be checked against it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::numpy::{array, number};
use super::settings::{Pickled, Settings};
use super::spaces::Part;

/// With fewer gradient steps, an agent is no better than random play whatever it is given.
const MIN_UPDATES: f64 = 100.0;

pub(crate) struct Training {
    /// The returns of the latest episodes, if a `Monitor` recorded them.
    pub returns: Vec<f64>,
    /// Whether it learned off policy, which can leave no sign of `VecNormalize` in the file.
    pub may_hide_normalizer: bool,
    /// Whether it trained for long enough that it should beat random play.
    pub has_learned: bool,
    /// A sign of `VecNormalize` that needs no knowledge of the observations.
    plain_sign: Option<String>,
    /// For each copy of the environment, the last observation that the network saw, and the last raw one.
    last: Vec<[Vec<f64>; 2]>,
}

/// One observation for each copy of the environment.
struct Batch {
    /// The type of each part's values.
    kinds: Vec<String>,
    rows: Vec<Vec<f64>>,
}

impl Training {
    pub(super) fn new(settings: &Settings, parts: &[Part], path: &Path) -> Self {
        let is_off_policy = settings.buffer_size.is_some();
        let has_raw = settings.last_raw_observation.is_some();
        let [seen, raw] = [&settings.last_observation, &settings.last_raw_observation]
            .map(|pickled| Batch::read(pickled.as_ref()?, parts));
        let last = seen.zip(raw);
        // Off policy, a raw observation is kept with or without a normaliser. Without one, it is a step older.
        let plain_sign = if has_raw && !is_off_policy {
            Some("it stored a raw observation, which it does only behind VecNormalize".into())
        } else if last.as_ref().is_some_and(|(seen, raw)| seen.kinds != raw.kinds) {
            Some("its last observation has another type than the raw one".into())
        } else {
            statistics_beside(path).map(|statistics| format!("{} lies beside it", statistics.display()))
        };
        let rows = last.into_iter().flat_map(|(seen, raw)| seen.rows.into_iter().zip(raw.rows));
        Self {
            returns: returns(&settings.ep_info_buffer).unwrap_or_default(),
            may_hide_normalizer: has_raw && is_off_policy,
            has_learned: settings.updates.as_f64().is_some_and(|updates| updates >= MIN_UPDATES),
            plain_sign,
            last: rows.map(Into::into).collect(),
        }
    }

    /// Returns what shows that the agent learned behind `VecNormalize`, whatever its observations are.
    pub(crate) fn normalizer_sign(&self) -> Option<&str> {
        self.plain_sign.as_deref()
    }

    /// Returns whether the network last saw a value more than `margin` outside a range that holds the raw
    /// one. `place` is the value's index in the observation.
    pub(crate) fn saw_rescaled(&self, place: usize, [low, high]: [f64; 2], margin: f64) -> bool {
        self.last.iter().any(|[seen, raw]| {
            (low..=high).contains(&raw[place]) && !(low - margin..=high + margin).contains(&seen[place])
        })
    }
}

impl Batch {
    fn read(pickled: &Pickled, parts: &[Part]) -> Option<Self> {
        let arrays = pickled.read(|batch| {
            let own = |part: &Part| array(part.key.as_deref().map_or(Some(batch), |key| batch.get(key))?);
            Ok(parts.iter().map(own).collect::<Option<Vec<_>>>())
        });
        let arrays = arrays.ok()??;
        let each = || arrays.iter().zip(parts);
        let copies = each().map(|(array, part)| array.values.len() / part.fields.len()).min()?;
        let row = |copy| {
            let pieces =
                each().map(|(array, part)| &array.values[copy * part.fields.len()..][..part.fields.len()]);
            pieces.flatten().copied().collect()
        };
        Some(Self {
            rows: (0..copies).map(row).collect(),
            kinds: each().map(|(array, _)| array.kind.clone()).collect(),
        })
    }
}

fn returns(buffer: &Value) -> Option<Vec<f64>> {
    if let Some(episodes) = buffer.as_array() {
        return episodes.iter().map(|episode| episode["r"].as_f64()).collect();
    }
    let returns = Pickled::deserialize(buffer)
        .ok()?
        .read(|episodes| Ok(episodes.items().iter().map(|episode| number(episode.get("r")?)).collect()));
    returns.ok()?
}

/// Looks where people, the RL Zoo and `CheckpointCallback` keep them.
fn statistics_beside(path: &Path) -> Option<PathBuf> {
    let beside = |name: &str| path.with_file_name(name);
    let of_checkpoint = || {
        let (prefix, steps) = path.file_name()?.to_str()?.strip_suffix("_steps.zip")?.rsplit_once('_')?;
        Some(beside(&format!("{prefix}_vecnormalize_{steps}_steps.pkl")))
    };
    let places = [
        path.with_extension("vecnormalize.pkl"),
        path.with_extension("").join("vecnormalize.pkl"),
        beside("vecnormalize.pkl"),
        beside("vec_normalize.pkl"),
    ];
    places.into_iter().chain(of_checkpoint()).find(|place| place.is_file())
}
