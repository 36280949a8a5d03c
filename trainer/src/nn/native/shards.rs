//! Cuts a large batch into shards, which the threads of the current pool share out.
//!
//! The shards depend only on the sizes of the batch and of the network, and their sums are added in a fixed order. So the
//! results have the same bits with any number of threads.

use std::ops::Range;

use rayon::prelude::*;

/// A shard has at least this many multiply-adds in its forward pass, or handing it over would cost more than it saves.
const MIN_WORK: usize = 8 << 20;
/// Each shard has a gradient of its own to clear and to add, which even one thread pays for.
const MAX_SHARDS: usize = 8;

/// Splits a count into at most this many `parts` of about equal size, in multiples of `unit`.
pub(super) fn split(count: usize, parts: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let size = count.div_ceil(parts.max(1)).next_multiple_of(unit).max(1);
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

/// The number of shards that a batch is cut into.
#[derive(Clone, Copy)]
pub(super) struct Shards(pub usize);

impl Shards {
    pub(super) const ONE: Self = Self(1);

    /// The count is a power of two, so that it halves evenly among the threads.
    pub(super) fn for_batch(samples: usize, parameters: usize) -> Self {
        Self(1 << (samples * parameters / MIN_WORK).min(samples).clamp(1, MAX_SHARDS).ilog2())
    }

    /// Splits a count into at most one part for each shard, in multiples of `unit`.
    pub(super) fn parts(self, count: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
        split(count, self.0, unit)
    }

    /// Pairs each of those parts with its rows of a matrix that has this stride.
    pub(super) fn rows(
        self,
        count: usize,
        unit: usize,
        mut matrix: &mut [f32],
        stride: usize,
    ) -> impl Iterator<Item = (Range<usize>, &mut [f32])> {
        self.parts(count, unit).map(move |rows| {
            let own = matrix.split_off_mut(..rows.len() * stride).expect("the matrix has every row");
            (rows, own)
        })
    }

    #[inline]
    pub(super) fn for_each<T: Send>(self, tasks: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
        match self.0 {
            1 => tasks.for_each(work),
            _ => tasks.collect::<Vec<_>>().into_par_iter().for_each(&work),
        }
    }

    /// Adds up what `work` returns for each task, in their order.
    #[inline]
    pub(super) fn sum<T: Send>(self, tasks: impl Iterator<Item = T>, work: impl Fn(T) -> f32 + Sync) -> f32 {
        match self.0 {
            1 => tasks.map(work).sum(),
            _ => tasks.collect::<Vec<_>>().into_par_iter().map(&work).collect::<Vec<_>>().iter().sum(),
        }
    }
}

#[test]
fn only_a_large_batch_is_cut() {
    let counts = [(1024, 6000), (256, 71_000), (701, 71_000), (4096, 71_000), (1, 1 << 26)];
    assert_eq!(counts.map(|(samples, parameters)| Shards::for_batch(samples, parameters).0), [1, 2, 4, 8, 1]);
}
