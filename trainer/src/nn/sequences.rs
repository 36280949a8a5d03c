//! The sequences in a batch: runs of consecutive rows, along which a recurrent network carries its hidden state.

use std::ops::Range;

/// Splits `samples` rows into shards without cutting a sequence. Each shard but the last has at least `size` rows.
pub(super) fn shards(samples: usize, size: usize, follows: &[bool]) -> Vec<Range<usize>> {
    let mut shards = Vec::new();
    let mut start = 0;
    while start < samples {
        let end = (start + size..samples).find(|&row| follows.get(row) != Some(&true)).unwrap_or(samples);
        shards.push(std::mem::replace(&mut start, end)..end);
    }
    shards
}

/// A batch's rows in time-major order, like PyTorch's `PackedSequence`.
///
/// The sequences are sorted with the longest first, so those that are still running at a time step come first in it.
#[derive(Default)]
pub(super) struct Packing {
    /// The batch's row at each place in the packed order.
    pub order: Vec<usize>,
    /// The range of places for each time step.
    pub times: Vec<Range<usize>>,
}

impl Packing {
    pub(super) fn new(rows: Range<usize>, follows: &[bool]) -> Self {
        let mut sequences: Vec<Range<usize>> = Vec::new();
        for row in rows {
            match sequences.last_mut() {
                Some(sequence) if follows.get(row) == Some(&true) => sequence.end += 1,
                _ => sequences.push(row..row + 1),
            }
        }
        sequences.sort_by_key(|sequence| std::cmp::Reverse(sequence.len()));
        let mut packing = Self::default();
        for time in 0..sequences.first().map_or(0, Range::len) {
            let start = packing.order.len();
            packing.order.extend(sequences.iter().map_while(|sequence| sequence.clone().nth(time)));
            packing.times.push(start..packing.order.len());
        }
        packing
    }
}

/// Returns whether each of these rows, once they are gathered, continues the sequence of the one before it.
/// There is nothing to return if the rows are not sequences.
pub(crate) fn follows_among(follows: &[bool], indices: &[u32]) -> impl Iterator<Item = bool> {
    let continues = |&[before, index]: &[u32; 2]| index == before + 1 && follows[index as usize];
    let count = if follows.is_empty() { 0 } else { indices.len() };
    [false].into_iter().chain(indices.array_windows().map(continues)).take(count)
}
