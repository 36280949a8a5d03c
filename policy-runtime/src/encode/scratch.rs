//! Finds each layer its place in the scratch.

use alloc::vec::Vec;

use super::Operation;

pub(super) fn padded(count: usize) -> usize {
    count.next_multiple_of(4)
}

/// Some values in the scratch.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: usize,
    pub count: usize,
}

/// Where one operation works.
#[derive(Clone, Copy, Default)]
pub(super) struct Places {
    /// The values to copy to `source` first, if the operation must not change them where they are.
    pub original: Option<Span>,
    pub source: Span,
    pub target: Span,
    pub workspace: usize,
}

/// Each layer writes to the other end of the free part than it reads from. What lasts from one call to the
/// next, and the input of each open residual block, lie outside that part.
struct Planner {
    floor: usize,
    ceiling: usize,
    latest: Span,
    /// Each open block's input, and the free part as it was before.
    kept: Vec<(Span, [usize; 2])>,
    /// The least that has been left over.
    spare: usize,
}

/// The places of the operations after the first, which leaves `first`, and the length of the scratch.
pub(super) fn plan(operations: &[Operation], first: usize, lasting: usize) -> (Vec<Places>, usize) {
    let within = |ceiling| {
        let latest = Span { start: 0, count: first };
        let mut planner = Planner { floor: lasting, ceiling, latest, kept: Vec::new(), spare: ceiling };
        planner.leave(0);
        let places: Vec<_> = operations.iter().map(|operation| planner.place(operation)).collect();
        (places, ceiling - planner.spare)
    };
    let (_, needed) = within(padded(usize::MAX / 2));
    within(needed)
}

impl Planner {
    fn place(&mut self, operation: &Operation) -> Places {
        let needs_own = matches!(operation, Operation::Table(_) | Operation::Keep | Operation::Add(_));
        let original = (needs_own && !self.is_free()).then(|| self.write(self.latest.count, 0).source);
        let in_place = Places { original, source: self.latest, target: self.latest, workspace: 0 };
        match operation {
            Operation::Dense { rows, .. } => self.write(rows.len(), 0),
            Operation::Convolution { sweep, is_transposed, passes, .. } => {
                let filters = passes.first().map_or(0, Vec::len);
                let workspace = sweep.workspace(*is_transposed, filters as u32).unwrap_or(0);
                self.write(sweep.positions() as usize * filters, workspace as usize)
            }
            Operation::MaxPool(sweep) | Operation::AveragePool(sweep) => {
                self.write(sweep.positions() as usize * sweep.channels as usize, 0)
            }
            Operation::Relu => self.write(self.latest.count, 0),
            Operation::Keep => {
                self.kept.push((self.latest, [self.floor, self.ceiling]));
                match self.latest.start == self.floor {
                    true => self.floor += padded(self.latest.count),
                    false => self.ceiling = self.latest.start,
                }
                in_place
            }
            Operation::Add(_) => {
                (self.latest, [self.floor, self.ceiling]) = self.kept.pop().expect("a block is open");
                Places { target: self.latest, ..in_place }
            }
            _ => in_place,
        }
    }

    /// Whether the latest values may be changed.
    fn is_free(&self) -> bool {
        (self.floor..self.ceiling).contains(&self.latest.start)
    }

    fn write(&mut self, count: usize, workspace: usize) -> Places {
        self.leave(padded(count) + workspace);
        let source = self.latest;
        let (start, lower) = match source.start == self.floor {
            true => (self.ceiling - padded(count), source.count),
            false => (self.floor, count),
        };
        self.latest = Span { start, count };
        Places { original: None, source, target: self.latest, workspace: self.floor + padded(lower) }
    }

    /// Notes that this much is needed beside the latest values.
    fn leave(&mut self, needed: usize) {
        let latest = if self.is_free() { padded(self.latest.count) } else { 0 };
        self.spare = self.spare.min(self.ceiling - self.floor - latest - needed);
    }
}
