//! Finds each value its place in the scratch, from the nodes that make it and that last read it.

use alloc::vec::Vec;

use super::allocate::{Buffer, Side, allocate};
use super::program::observed;
use super::{Node, Operation};
use crate::encoded::Encoded;

pub(super) fn padded(count: usize) -> usize {
    count.next_multiple_of(4)
}

/// Some values in the scratch.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: usize,
    pub count: usize,
}

/// Where one node works.
pub(super) struct Places {
    /// The values to copy to `value` first, if the node works in place and a later one still needs them.
    pub original: Option<Span>,
    pub operands: Vec<Span>,
    /// Whether a sum's two operands have changed places, so that it works in the one that is no longer needed.
    pub is_swapped: bool,
    pub value: Span,
    pub workspace: usize,
    /// The state of a recurrent layer. If that starts afresh in each call, as many zeros follow.
    pub state: Span,
}

/// Some values in a buffer, which has no place yet.
#[derive(Clone, Copy)]
struct Slot {
    buffer: usize,
    span: Span,
}

/// [`Places`], before the buffers have theirs.
#[derive(Default)]
struct Slots {
    original: Option<Slot>,
    operands: Vec<Slot>,
    is_swapped: bool,
    workspace: Option<Slot>,
    state: Option<Slot>,
}

#[derive(Default)]
struct Planner {
    buffers: Vec<Buffer>,
    values: Vec<Slot>,
    /// How many values at the start of the scratch hold a history.
    history: usize,
}

/// Returns the places of the nodes, and the length of the scratch.
pub(super) fn plan(nodes: &[Node]) -> (Vec<Places>, usize) {
    let mut planner = Planner::default();
    let place = |(node, last_read): (&Node, usize)| planner.place(node, last_read);
    let all_slots: Vec<Slots> = nodes.iter().zip(last_reads(nodes)).map(place).collect();
    let (starts, length) = allocate(&planner.buffers, planner.history);
    let span = |Slot { buffer, span }| Span { start: starts[buffer] + span.start, ..span };
    let places = |(slots, &value): (Slots, &Slot)| Places {
        original: slots.original.map(span),
        operands: slots.operands.into_iter().map(span).collect(),
        is_swapped: slots.is_swapped,
        value: span(value),
        workspace: slots.workspace.map_or(0, |slot| span(slot).start),
        state: slots.state.map(span).unwrap_or_default(),
    };
    (all_slots.into_iter().zip(&planner.values).map(places).collect(), length)
}

/// Returns the operand and the start of the slice that these sources make, if they make one.
pub(super) fn contiguous(sources: &[Option<[u32; 2]>]) -> Option<(usize, usize)> {
    let [operand, start] = (*sources.first()?)?;
    let is_slice = sources.iter().zip(start..).all(|(source, index)| *source == Some([operand, index]));
    is_slice.then_some((operand as usize, start as usize))
}

/// Returns the operand that a node's value is a part of, and where that part starts, if the value needs no room of its own.
fn alias(operation: &Operation) -> Option<(usize, usize)> {
    match operation {
        // Kernels read whole quads.
        Operation::Gather(sources) => contiguous(sources).filter(|(_, start)| start.is_multiple_of(4)),
        Operation::Argmax { .. } | Operation::Output(_) | Operation::Update => Some((0, 0)),
        _ => None,
    }
}

/// Returns the last node that reads each value, or a part of it.
fn last_reads(nodes: &[Node]) -> Vec<usize> {
    let mut last: Vec<usize> = (0..nodes.len()).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        let aliased = alias(&node.operation).map(|(operand, _)| operand);
        for (operand, &input) in node.inputs.iter().enumerate() {
            last[input] = last[input].max(if aliased == Some(operand) { last[index] } else { index });
        }
    }
    last
}

impl Planner {
    fn place(&mut self, Node { operation, inputs }: &Node, last_read: usize) -> Slots {
        let mut slots =
            Slots { operands: inputs.iter().map(|&input| self.values[input]).collect(), ..Slots::default() };
        let first = slots.operands.first().copied();
        let given = first.map_or(0, |slot| slot.span.count);
        // A layer writes to the other end of the scratch than it reads from, so a chain needs only its widest pair.
        let side = if first.is_some_and(|slot| self.buffers[slot.buffer].side == Side::Low) {
            Side::High
        } else {
            Side::Low
        };
        let mut fresh = |count| self.buffer(count, side, last_read);
        let value = match operation {
            Operation::Input(_) | Operation::Streams(_) | Operation::Pixels { .. } => {
                let (count, history) = observed(operation).expect("it reads the observation");
                self.history += history;
                self.buffer(count, if history > 0 { Side::History } else { Side::Low }, last_read)
            }
            Operation::Dense { rows, .. } => fresh(rows.len()),
            Operation::Convolution { geometry, is_transposed, passes, .. } => {
                let filters = passes.first().map_or(0, Vec::len);
                let value = fresh(geometry.positions() as usize * filters);
                slots.workspace = Some(
                    self.workspace(geometry.workspace(*is_transposed, filters as u32).unwrap_or(0) as usize),
                );
                value
            }
            Operation::MaxPool(geometry) | Operation::AveragePool(geometry) => {
                fresh(geometry.positions() as usize * geometry.channels as usize)
            }
            Operation::Relu => fresh(given),
            &Operation::Layer(Encoded { outputs: Some(count), .. }) => fresh(count),
            Operation::Gather(sources) => match alias(operation) {
                Some((operand, start)) => {
                    let whole = slots.operands[operand];
                    Slot { span: Span { start: whole.span.start + start, count: sources.len() }, ..whole }
                }
                None => fresh(sources.len()),
            },
            Operation::LayerHistory { layer, frames, .. } => {
                // The newest frame and the `history` layer's flag follow the frames.
                let width = layer.outputs.unwrap_or(0);
                let whole = self.buffer((frames + 1) * width + 1, Side::State, last_read);
                Slot { span: Span { start: 0, count: frames * width }, ..whole }
            }
            &Operation::State(count) => self.buffer(count, Side::State, last_read),
            Operation::Recurrent(recurrence) => {
                let (units, length) = (recurrence.units(), recurrence.cell.state_length(recurrence.units()));
                let sequence = recurrence.positions.map(|positions| fresh(positions * units));
                let whole =
                    self.buffer(if sequence.is_some() { 2 * length } else { length }, Side::State, last_read);
                let part = |count| Slot { span: Span { start: 0, count }, ..whole };
                slots.state = Some(part(length));
                slots.workspace = Some(self.workspace(recurrence.rows.len()));
                sequence.unwrap_or(part(units))
            }
            Operation::Add(_) => {
                slots.is_swapped = !self.is_spare(&slots.operands, 0) && self.is_spare(&slots.operands, 1);
                slots.operands.rotate_left(slots.is_swapped.into());
                self.in_place(&mut slots, side, last_read)
            }
            Operation::Table(_) | Operation::Noise(_) | Operation::Modulate(_) | Operation::Layer(_) => {
                self.in_place(&mut slots, side, last_read)
            }
            Operation::Argmax { .. } | Operation::Output(_) | Operation::Update => slots.operands[0],
        };
        self.values.push(value);
        slots
    }

    /// Returns whether the next node may change one of its operands.
    fn is_spare(&self, operands: &[Slot], index: usize) -> bool {
        let buffer = operands[index].buffer;
        let Buffer { side, last, .. } = self.buffers[buffer];
        matches!(side, Side::Low | Side::High)
            && last <= self.values.len()
            && operands.iter().filter(|slot| slot.buffer == buffer).count() == 1
    }

    fn in_place(&mut self, slots: &mut Slots, side: Side, last_read: usize) -> Slot {
        let given = slots.operands[0];
        if self.is_spare(&slots.operands, 0) {
            self.buffers[given.buffer].last = last_read;
        } else {
            slots.original = Some(given);
            slots.operands[0] = self.buffer(given.span.count, side, last_read);
        }
        slots.operands[0]
    }

    fn workspace(&mut self, count: usize) -> Slot {
        self.buffer(count, Side::Low, self.values.len())
    }

    fn buffer(&mut self, count: usize, side: Side, last: usize) -> Slot {
        self.buffers.push(Buffer { length: padded(count), side, first: self.values.len(), last });
        Slot { buffer: self.buffers.len() - 1, span: Span { start: 0, count } }
    }
}
