//! Shares one network's work among the threads of the current pool.
//!
//! No sum is split: the threads divide the samples where each is computed alone, and the weights where the samples are
//! added up. So the results have the same bits with any number of threads.

use std::ops::Range;

use rayon::prelude::*;

/// This many samples go through every layer together, so that their activations stay in the nearest cache.
pub(super) const BLOCK: usize = 48;
/// A thread must get this many multiply-adds of a forward pass, or handing them over costs more than it saves.
const MIN_WORK: usize = 3 << 20;
/// The product's kernel is quickest on whole tiles of this many rows.
const TILE_ROWS: usize = 6;

/// The number of threads that a batch is worth.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::nn) struct Threads(usize);

impl Threads {
    pub(super) const ONE: Self = Self(1);

    pub(in crate::nn) fn for_batch(samples: usize, parameters: usize) -> Self {
        match samples * parameters / MIN_WORK {
            0 | 1 => Self::ONE,
            most => Self(most.min(rayon::current_num_threads())),
        }
    }

    pub(in crate::nn) fn count(self) -> usize {
        self.0
    }

    /// Splits a count into a part for each thread, in multiples of `unit`.
    pub(super) fn parts(self, count: usize, unit: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let size = count.div_ceil(self.0).next_multiple_of(unit).max(1);
        (0..count).step_by(size).map(move |start| start..count.min(start + size))
    }

    /// Splits each thread's samples into as few blocks as possible, of about equal size. A short last block would run
    /// the kernels at half speed.
    pub(super) fn blocks(self, samples: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        self.parts(samples, 1).flat_map(|part| {
            let blocks = Self(part.len().div_ceil(BLOCK)).parts(part.len(), TILE_ROWS);
            blocks.map(move |block| part.start + block.start..part.start + block.end)
        })
    }

    #[inline]
    pub(super) fn for_each<T: Send>(self, tasks: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
        match self {
            Self::ONE => tasks.for_each(work),
            _ => tasks.collect::<Vec<_>>().into_par_iter().for_each(&work),
        }
    }
}

/// Pairs each range with its rows of a matrix that has this stride. The ranges must follow each other from zero.
pub(super) fn with_rows(
    ranges: impl Iterator<Item = Range<usize>>,
    mut matrix: &mut [f32],
    stride: usize,
) -> impl Iterator<Item = (Range<usize>, &mut [f32])> {
    ranges.map(move |rows| {
        let own = matrix.split_off_mut(..rows.len() * stride).expect("the matrix has every row");
        (rows, own)
    })
}
