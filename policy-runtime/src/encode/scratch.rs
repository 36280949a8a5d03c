//! Finds each layer its place in the scratch.

use alloc::vec::Vec;

use super::{Operation, Recurrence, StoredSlice};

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
    /// Of a recurrent layer. If that starts afresh in each call, as many zeros follow.
    pub state: Span,
}

/// Each layer writes to the other end of the free part than it reads from. What lasts from one call to the
/// next, the stored tensors, and the input of each open residual block lie outside that part.
struct Planner {
    floor: usize,
    ceiling: usize,
    latest: Span,
    /// Each open block's input, and the free part as it was before.
    kept: Vec<(Span, [usize; 2])>,
    /// The least that has been left over.
    spare: usize,
    stored: Vec<usize>,
    /// Of the stored tensors and the states so far, which lie above everything else.
    end: usize,
}

/// The places of the operations after the first, which leaves `first`, and the length of the scratch.
pub(super) fn plan(operations: &[Operation], first: usize, lasting: usize) -> (Vec<Places>, usize) {
    let within = |ceiling| {
        let latest = Span { start: 0, count: first };
        let (kept, stored) = Default::default();
        let mut planner =
            Planner { floor: lasting, ceiling, latest, kept, spare: ceiling, stored, end: ceiling };
        planner.leave(0);
        let places: Vec<_> = operations.iter().map(|operation| planner.place(operation)).collect();
        (places, ceiling - planner.spare, planner.end)
    };
    let (_, needed, _) = within(padded(usize::MAX / 2));
    let (places, _, end) = within(needed);
    (places, end)
}

impl Planner {
    fn place(&mut self, operation: &Operation) -> Places {
        let needs_own = matches!(
            operation,
            Operation::Table(_) | Operation::Keep | Operation::Add(_) | Operation::Modulate(..)
        );
        let original = (needs_own && !self.is_free()).then(|| self.write(self.latest.count, 0).source);
        let in_place = Places { original, source: self.latest, target: self.latest, ..Places::default() };
        match operation {
            Operation::Dense { rows, .. } => self.write(rows.len(), 0),
            Operation::Convolution { geometry, is_transposed, passes, .. } => {
                let filters = passes.first().map_or(0, Vec::len);
                let workspace = geometry.workspace(*is_transposed, filters as u32).unwrap_or(0);
                self.write(geometry.positions() as usize * filters, workspace as usize)
            }
            Operation::MaxPool(geometry) | Operation::AveragePool(geometry) => {
                self.write(geometry.positions() as usize * geometry.channels as usize, 0)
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
            Operation::Store => {
                let target = Span { count: self.latest.count, ..self.set_aside(self.latest.count) };
                self.stored.push(target.start);
                Places { target, ..in_place }
            }
            Operation::Fetch(values) => {
                self.latest = self.stored_span(values);
                // Kernels read whole quads.
                if self.latest.start.is_multiple_of(4) {
                    Places::default()
                } else {
                    self.write(values.count, 0)
                }
            }
            Operation::Modulate(controls, _) => Places { source: self.stored_span(controls), ..in_place },
            Operation::Recurrent(recurrence) => self.recur(recurrence),
            _ => in_place,
        }
    }

    fn recur(&mut self, recurrence: &Recurrence) -> Places {
        let (units, sums) = (recurrence.units(), padded(recurrence.rows.len()));
        let state = self.set_aside(recurrence.cell.state_length(units));
        let places = self.write(recurrence.positions.unwrap_or(0) * units, sums);
        match recurrence.positions {
            Some(_) => _ = self.set_aside(state.count),
            None => self.latest = Span { count: units, ..state },
        }
        Places { state, ..places }
    }

    fn set_aside(&mut self, count: usize) -> Span {
        self.end += padded(count);
        Span { start: self.end - padded(count), count }
    }

    fn stored_span(&self, &StoredSlice { tensor_id, start, count }: &StoredSlice) -> Span {
        Span { start: self.stored[tensor_id] + start, count }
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
        Places { source, target: self.latest, workspace: self.floor + padded(lower), ..Places::default() }
    }

    /// Notes that this much is needed beside the latest values.
    fn leave(&mut self, needed: usize) {
        let latest = if self.is_free() { padded(self.latest.count) } else { 0 };
        self.spare = self.spare.min(self.ceiling - self.floor - latest - needed);
    }
}
