//! The order in which a network from elsewhere reads its history.
//!
//! The runtime keeps whole frames, from the oldest. A network may instead read the whole history of one term, which is a
//! run of a frame's values, before that of the next. Reordering its inputs turns it into one that reads whole frames.

use anyhow::{Result, ensure};
use simulator::Field;

use super::Network;

/// A history may hold this many observations, and as many actions.
const MAX_STEPS: usize = 1000;

/// The history of observations and actions that an imported network reads. The default is none.
///
/// ```
/// // Four stacked observations, with zeros for the steps before an episode.
/// let mut history = policy_toolchain::HistoryOptions::default();
/// history.observations = 4;
/// history.pads_with_zeros = Some(true);
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HistoryOptions<'a> {
    /// How many observations the network reads, including the current one.
    pub observations: usize,
    /// How many of its own previous actions the network reads, after the observations.
    pub actions: usize,
    /// Whether observations from before an episode are zeros, and not copies of its first. `None` leaves it
    /// to the file, and otherwise means copies.
    pub pads_with_zeros: Option<bool>,
    /// The width of each term, if the network reads the whole history of one term before that of the next.
    pub terms: Option<&'a [usize]>,
}

impl Default for HistoryOptions<'_> {
    fn default() -> Self {
        Self { observations: 1, actions: 0, pads_with_zeros: None, terms: None }
    }
}

/// One observation, and how the network reads a history of them.
pub(crate) struct Frame {
    pub fields: Vec<Field>,
    /// The index of each field of the latest frame in a Stable-Baselines3 agent's stacked observation. It is empty for
    /// ONNX.
    pub places: Vec<usize>,
    /// The width of each term. Whole frames are one term.
    pub terms: Vec<usize>,
    pub pads_with_zeros: bool,
}

impl HistoryOptions<'_> {
    /// Fails on a history that is empty or too long.
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            (1..=MAX_STEPS).contains(&self.observations),
            "`observation_history` must be from 1 to {MAX_STEPS}"
        );
        ensure!(self.actions <= MAX_STEPS, "`action_history` must be at most {MAX_STEPS}");
        Ok(())
    }

    /// Returns how many of the network's inputs hold observations, given that `remembered` of them hold actions.
    pub(crate) fn observed_inputs(&self, network: &Network, remembered: usize) -> Result<usize> {
        let frames = self.observations;
        let inputs = network.inputs();
        ensure!(
            frames > 1 || (self.terms.is_none() && self.pads_with_zeros.is_none()),
            "--history-terms and --history-padding describe a history of observations: pass --observation-history too"
        );
        let observed = inputs.saturating_sub(remembered);
        ensure!(
            observed > 0 && observed.is_multiple_of(frames),
            "the network's {inputs} inputs cannot hold --observation-history {frames} and --action-history {}",
            self.actions
        );
        if let Some(terms) = self.terms {
            ensure!(network.image().is_none(), "a picture has no terms: leave --history-terms out");
            let total = terms.iter().fold(0, |total: usize, &term| total.saturating_add(term));
            ensure!(
                total == observed / frames && !terms.contains(&0),
                "--history-terms must be widths that add up to {}, which is one of the network's {frames} observations",
                observed / frames
            );
        }
        Ok(observed)
    }

    /// Returns one frame of a graph whose inputs have these shapes, and whose first `observed` values hold
    /// observations.
    pub(crate) fn frame_of_graph(
        &self,
        network: &Network,
        shapes: &[Vec<usize>],
        observed: usize,
    ) -> Result<Frame> {
        let frames = self.observations;
        let width = observed / self.observations;
        let sizes = shapes.iter().map(|shape| shape.iter().product::<usize>());
        let is_split = shapes.len() > 1 && sizes.take(1).sum::<usize>() < observed;
        let axes: Vec<usize> = shapes[0].iter().copied().filter(|&size| size > 1).collect();
        let is_time_first = axes.len() < 2 || (axes[0] == frames && axes.last() != Some(&frames));
        ensure!(
            frames == 1 || network.image().is_some() || self.terms.is_some() || (!is_split && is_time_first),
            "the graph's inputs have the shapes {shapes:?}, which may hold a history in several orders: pass --history-terms \
             with the width of each term whose history the network reads in turn, or with {width} alone for whole observations"
        );
        Ok(Frame {
            fields: network.fields(width),
            places: Vec::new(),
            terms: self.terms.map_or(vec![width], Vec::from),
            pads_with_zeros: self.pads_with_zeros == Some(true),
        })
    }
}

impl Frame {
    /// Returns a note that tells the user how a history of this many frames was read.
    pub(crate) fn note(&self, frames: usize) -> String {
        let order = match self.terms[..] {
            [_] => "whole observations, one after the other (--history-terms groups them by term)".into(),
            _ => format!("each term's history in turn, for terms of {} values", listed(&self.terms)),
        };
        let padding = if self.pads_with_zeros { "zeros" } else { "copies of its first" };
        format!(
            "the network reads {frames} steps from the oldest, as {order}. Those before an episode are {padding}"
        )
    }
}

/// Returns, for each value of a history of whole frames, its index in a history that is grouped by these terms.
pub(crate) fn sources(terms: &[usize], frames: usize) -> Vec<usize> {
    let mut sources = Vec::new();
    for frame in 0..frames {
        let mut start = 0;
        for &term in terms {
            sources.extend(start + frame * term..start + (frame + 1) * term);
            start += frames * term;
        }
    }
    sources
}

/// Returns the terms as `--history-terms` takes them.
pub(crate) fn listed(terms: &[usize]) -> String {
    terms.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}
