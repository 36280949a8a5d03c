//! Batches of network inputs. Each sample is a row: a vector or a stack of frames, with any action mask and hidden state.

use std::ops::Range;

use rayon::prelude::*;
use simulator::internal::Frame;
use simulator::{Env, Spec};

/// Fewer parts than this are not worth handing to another core.
const MIN_PARTS_FOR_A_CORE: usize = 256;

/// A borrowed batch of inputs. A part that the task does not have is empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rows<'a> {
    pub values: &'a [f32],
    /// Each row's stack of frames, with the oldest first.
    pub frames: &'a [Frame],
    pub masks: &'a [bool],
    /// A recurrent network's hidden state before each row.
    pub hidden_state: &'a [f32],
    /// Whether each row continues the sequence of the row before it. If so, it starts from the hidden state that
    /// that row produced, and its own is ignored.
    pub follows: &'a [bool],
}

impl<'a> Rows<'a> {
    pub(crate) fn of(values: &'a [f32]) -> Self {
        Self { values, ..Self::default() }
    }

    /// Returns a range of the rows. `count` is the number of rows in the whole batch.
    #[cfg(test)]
    pub(crate) fn part(&self, rows: &Range<usize>, count: usize) -> Self {
        fn cut<'a, T>(all: &'a [T], rows: &Range<usize>, count: usize) -> &'a [T] {
            &all[all.len() / count * rows.start..all.len() / count * rows.end]
        }
        Self {
            values: cut(self.values, rows, count),
            frames: cut(self.frames, rows, count),
            masks: cut(self.masks, rows, count),
            hidden_state: cut(self.hidden_state, rows, count),
            follows: cut(self.follows, rows, count),
        }
    }
}

/// Returns the length of an observation's vector, which any privileged fields end. It is zero for an image, which is stored as frames.
pub(crate) fn values_in(spec: &Spec) -> usize {
    if spec.image.is_some() { 0 } else { spec.observations.len() + spec.privileged.len() }
}

#[derive(Default)]
pub(crate) struct Observations {
    pub values: Vec<f32>,
    frames: Vec<Frame>,
    masks: Vec<bool>,
    pub hidden_state: Vec<f32>,
    /// The length of one row in `values`, `frames`, `masks` and `hidden_state`.
    widths: [usize; 4],
    /// See [`Rows::follows`]. It is empty unless the rows are training sequences, and only [`Self::all`] passes it on.
    pub follows: Vec<bool>,
    /// The number of rows for each copy of the environment. It is zero if no environment writes these rows.
    agents: usize,
}

impl Observations {
    /// Makes a blank row for each agent in `copies` copies of `env`.
    pub(crate) fn blank(spec: &Spec, env: &dyn Env, copies: usize) -> Self {
        let frames = if spec.image.is_some() { env.frames().len() / spec.agents } else { 0 };
        let widths @ [values, _, masks, _] = [values_in(spec), frames, spec.mask_length(), 0];
        let rows = copies * spec.agents;
        Self {
            values: vec![0.0; rows * values],
            frames: vec![Frame::default(); rows * frames],
            masks: vec![true; rows * masks],
            widths,
            agents: spec.agents,
            ..Self::default()
        }
    }

    /// Gives each row a hidden state of this many zeros.
    pub(crate) fn add_hidden_state(&mut self, width: usize) {
        (self.hidden_state, self.widths[3]) = (vec![0.0; self.len() * width], width);
    }

    /// Zeroes the hidden state of each of this copy's agents.
    pub(crate) fn reset_hidden_state(&mut self, copy: usize) {
        let width = self.agents * self.widths[3];
        self.hidden_state[copy * width..][..width].fill(0.0);
    }

    /// Makes a batch of plain vectors, each `width` long.
    pub(crate) fn of(values: Vec<f32>, width: usize) -> Self {
        Self { values, widths: [width, 0, 0, 0], ..Self::default() }
    }

    /// Makes an empty batch with the layout of `other`, and capacity for this many rows.
    pub(crate) fn like(other: &Self, rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows * other.widths[0]), widths: other.widths, ..Self::default() }
    }

    /// Removes every row, and takes the layout of `other`.
    pub(crate) fn clear_for(&mut self, other: &Self) {
        self.widths = other.widths;
        self.values.clear();
        self.frames.clear();
        self.masks.clear();
        self.hidden_state.clear();
        self.follows.clear();
    }

    /// Replaces the rows by those of all these parts in turn. The cores share the copying of a large rollout's values.
    pub(crate) fn concatenate(&mut self, parts: &[&Self]) {
        let mut values = std::mem::take(&mut self.values);
        values.resize(parts.iter().map(|part| part.values.len()).sum(), 0.0);
        let mut rest = &mut values[..];
        let places: Vec<_> = parts.iter().map_while(|part| rest.split_off_mut(..part.values.len())).collect();
        let copies = places.into_par_iter().zip(parts).with_min_len(MIN_PARTS_FOR_A_CORE);
        copies.for_each(|(place, part)| place.copy_from_slice(&part.values));
        self.clear_for(parts[0]);
        parts.iter().for_each(|part| self.push(Rows { values: &[], ..part.all() }));
        self.values = values;
    }

    /// Lets go of the frames, so that the last rollout's are not kept beside the next one's.
    pub(crate) fn drop_frames(&mut self) {
        self.frames.clear();
    }

    pub(crate) fn len(&self) -> usize {
        (self.values.len() + self.frames.len()) / (self.widths[0] + self.widths[1])
    }

    pub(crate) fn all(&self) -> Rows<'_> {
        let Self { values, frames, masks, hidden_state, follows, .. } = self;
        Rows { values, frames, masks, hidden_state, follows }
    }

    #[inline]
    pub(crate) fn rows(&self, rows: Range<usize>) -> Rows<'_> {
        let [values, frames, masks, hidden_state] =
            self.widths.map(|width| rows.start * width..rows.end * width);
        Rows {
            values: &self.values[values],
            frames: &self.frames[frames],
            masks: &self.masks[masks],
            hidden_state: &self.hidden_state[hidden_state],
            follows: &[],
        }
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> Rows<'_> {
        self.rows(row..row + 1)
    }

    /// Appends rows. Their frames are shared, and not copied.
    #[inline]
    pub(crate) fn push(&mut self, rows: Rows) {
        self.values.extend_from_slice(rows.values);
        if !rows.frames.is_empty() || !rows.masks.is_empty() || !rows.hidden_state.is_empty() {
            self.frames.extend_from_slice(rows.frames);
            self.masks.extend_from_slice(rows.masks);
            self.hidden_state.extend_from_slice(rows.hidden_state);
        }
    }

    /// Returns the slice into which this copy of the environment writes its observation vectors.
    pub(crate) fn values_mut(&mut self, copy: usize) -> &mut [f32] {
        let width = self.agents * self.widths[0];
        &mut self.values[copy * width..][..width]
    }

    /// Fetches a copy's frames and action masks from its environment, after a reset or a step.
    #[inline]
    pub(crate) fn complete(&mut self, copy: usize, env: &dyn Env) {
        let [_, frames, masks, _] = self.widths.map(|width| self.agents * width);
        if frames > 0 {
            self.frames[copy * frames..][..frames].clone_from_slice(env.frames());
        }
        if masks > 0 {
            env.mask(&mut self.masks[copy * masks..][..masks]);
        }
    }
}
