//! The runs of a batch's rows that follow each other, along which a recurrent network carries its memory.

use std::ops::Range;

/// Parts of `samples` rows that each have at least `size`, but for the last, and cut no sequence.
pub(super) fn shards(samples: usize, size: usize, follows: &[bool]) -> Vec<Range<usize>> {
    let mut shards = Vec::new();
    let mut start = 0;
    while start < samples {
        let end = (start + size..samples).find(|&row| follows.get(row) != Some(&true)).unwrap_or(samples);
        shards.push(std::mem::replace(&mut start, end)..end);
    }
    shards
}

/// The rows by their time within their sequences. The longest sequence is first at every time, so those
/// that are still going are always the leading ones.
#[derive(Default)]
pub(super) struct Packing {
    /// The row at each place.
    pub order: Vec<usize>,
    /// The places of each time.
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
