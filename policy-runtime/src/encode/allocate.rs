//! Packs buffers into the scratch, so that no two that are in use at once overlap.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

/// Where in the scratch a buffer would like to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    /// At the very start, for the whole episode.
    History,
    /// As near as it can be to one end of the part that is shared.
    Low,
    High,
    /// After all else, for the whole episode.
    State,
}

#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub length: usize,
    pub side: Side,
    /// The first and the last node that use it.
    pub first: usize,
    pub last: usize,
}

impl Buffer {
    fn meets(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// Returns where each buffer starts, and the length of the scratch. The first `history` values are taken.
///
/// Filling from both ends in the order of use is the best for a chain. Placing the longest buffers first is often better
/// for branches, so both are tried.
pub(super) fn allocate(buffers: &[Buffer], history: usize) -> (Vec<usize>, usize) {
    let mut shared: Vec<usize> =
        (0..buffers.len()).filter(|&index| matches!(buffers[index].side, Side::Low | Side::High)).collect();
    let in_turn = pack(buffers, &shared, |buffer| buffer.side == Side::High);
    shared.sort_by_key(|&index| Reverse(buffers[index].length));
    let by_length = pack(buffers, &shared, |_| false);
    let (mut starts, mut end) = if by_length.1 < in_turn.1 { by_length } else { in_turn };
    end += history;
    for (start, buffer) in starts.iter_mut().zip(buffers) {
        match buffer.side {
            Side::History => {}
            Side::Low | Side::High => *start += history,
            Side::State => (*start, end) = (end, end + buffer.length),
        }
    }
    (starts, end)
}

/// Puts each of the buffers in `order` in the first gap from its own end. Returns their starts, and the room that they take.
fn pack(buffers: &[Buffer], order: &[usize], is_high: impl Fn(&Buffer) -> bool) -> (Vec<usize>, usize) {
    let mut depths = vec![0; buffers.len()];
    let mut room = 0;
    for (count, &index) in order.iter().enumerate() {
        let buffer = &buffers[index];
        let in_use = order[..count].iter().filter(|&&other| buffers[other].meets(buffer));
        let (mut near, far): (Vec<usize>, Vec<usize>) =
            in_use.partition(|&&other| is_high(&buffers[other]) == is_high(buffer));
        near.sort_by_key(|&other| depths[other]);
        for other in near {
            if depths[other] < depths[index] + buffer.length {
                depths[index] = depths[index].max(depths[other] + buffers[other].length);
            }
        }
        let opposite = far.into_iter().map(|other| depths[other] + buffers[other].length).max();
        room = room.max(depths[index] + buffer.length + opposite.unwrap_or(0));
    }
    for &index in order.iter().filter(|&&index| is_high(&buffers[index])) {
        depths[index] = room - depths[index] - buffers[index].length;
    }
    (depths, room)
}
