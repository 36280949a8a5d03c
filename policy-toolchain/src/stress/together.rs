//! Varies several keys at once, as a real machine is wrong in more than one way.

use std::collections::BTreeSet;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;
use simulator::internal::{Draw, Sampling};

use super::alone::{Sweep, rounded};
use super::plan::Plan;
use super::rig::{Rig, Trial};

/// Every corner of this many keys is played. Of more, as many corners are chosen at random.
const MAX_EXHAUSTIVE_KEYS: usize = 5;
/// The ranges are also tried when they have shrunk to these shares, about the nominal values.
const SHARES: [f64; 4] = [0.125, 0.25, 0.5, 0.75];

/// Gives the range over which a key is varied with the others, if it is.
type RangeOf = fn(&Plan, &Sweep) -> Option<[f64; 2]>;

/// What several keys do together.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Together {
    /// These keys were varied.
    pub keys: Vec<String>,
    /// This says where their ranges came from.
    pub origin: &'static str,
    /// Each episode drew its values from anywhere within the whole ranges.
    pub inside: Trial,
    /// The ranges grow from one of these to the next, and the last has the whole ones.
    pub margins: Vec<Margin>,
    /// The corners of these ranges, and of all smaller ones that were tried, keep 95% of the nominal return.
    pub kept: Option<Vec<[f64; 2]>>,
    /// The last margin's episodes are those of these corners.
    pub corners: Vec<Corner>,
}

/// The corners of one set of ranges, taken together.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Margin {
    /// The ranges reach this share of the way from the nominal values to the whole ones.
    pub share: f64,
    /// Each key has a range.
    pub ranges: Vec<[f64; 2]>,
    /// The policy did this well with each key at one of its ends.
    #[serde(flatten)]
    pub trial: Trial,
}

/// One corner of the whole ranges.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Corner {
    /// Each key has a value.
    pub values: Vec<f64>,
    /// The policy did this well there.
    #[serde(flatten)]
    pub trial: Trial,
}

/// Varies the ranges that were asked for, or else those of training, or else those that keep the return alone.
pub(super) fn vary(rig: &mut Rig, plans: &[Plan], sweeps: &[Sweep]) -> Result<Option<Together>> {
    let (origin, ends): (_, RangeOf) = match plans[0].is_asked {
        true => ("the ranges that were asked for", |plan, _| Some(plan.draw.ends)),
        false if rig.trained.len() > 1 => ("the ranges of training", |_, sweep| sweep.trained),
        false => ("the ranges that keep the return alone", |_, sweep| Some(sweep.kept)),
    };
    let ranges = plans.iter().zip(sweeps).filter_map(|(plan, sweep)| Some((plan, ends(plan, sweep)?)));
    let ranges: Vec<_> =
        ranges.filter(|(plan, [low, high])| plan.draw.fixed_because.is_none() && low < high).collect();
    if ranges.len() < 2 {
        return Ok(None);
    }
    let draws_at = |share: f64, sampling: Sampling| -> Vec<Draw> {
        let shrunk = |&(plan, ends): &(&Plan, [f64; 2])| {
            let inner = |end: f64| rounded(plan, plan.nominal + share * (end - plan.nominal));
            plan.draw.between(if share < 1.0 { ends.map(inner) } else { ends }, sampling)
        };
        ranges.iter().map(shrunk).collect()
    };
    let ends_of = |draws: &[Draw]| draws.iter().map(|draw| draw.ends).collect();

    let whole = draws_at(1.0, Sampling::Uniform);
    let episodes = rig.play("all keys varied within their ranges", &whole)?;
    let inside = rig.trial(&episodes);
    let mut margins = Vec::new();
    for share in SHARES {
        let draws = draws_at(share, Sampling::Ends);
        let episodes = rig.play(&format!("all keys {}% of the way to their ends", 100.0 * share), &draws)?;
        margins.push(Margin { share, ranges: ends_of(&draws), trial: rig.trial(&episodes) });
    }
    let mut corners = Vec::new();
    let mut all_episodes = Vec::new();
    let chosen = choose_corners(whole.len());
    for (number, are_high) in (1..).zip(&chosen) {
        let draws: Vec<_> = whole
            .iter()
            .zip(are_high)
            .map(|(draw, &is_high)| draw.held_at(draw.ends[usize::from(is_high)]))
            .collect();
        let episodes = rig.play(&format!("corner {number} of {}", chosen.len()), &draws)?;
        corners.push(Corner {
            values: draws.iter().map(|draw| draw.ends[0]).collect(),
            trial: rig.trial(&episodes),
        });
        all_episodes.extend(episodes);
    }
    margins.push(Margin { share: 1.0, ranges: ends_of(&whole), trial: rig.trial(&all_episodes) });
    let kept =
        margins.iter().take_while(|margin| margin.trial.is_kept).last().map(|margin| margin.ranges.clone());
    Ok(Some(Together {
        keys: whole.into_iter().map(|draw| draw.key).collect(),
        origin,
        inside,
        margins,
        kept,
        corners,
    }))
}

/// Returns for each corner whether each key is at its upper end.
fn choose_corners(keys: usize) -> BTreeSet<Vec<bool>> {
    let mut corners = BTreeSet::from([vec![false; keys], vec![true; keys]]);
    let mut rng = Pcg64::seed_from_u64(0);
    while corners.len() < 1 << keys.min(MAX_EXHAUSTIVE_KEYS) {
        corners.insert((0..keys).map(|_| rng.random()).collect());
    }
    corners
}
