//! Seeded graphs with branches, joins and state, whose nodes read any earlier values.

use policy_runtime::internal::{
    Axis, ConvGeometry, Node, Operation, Scale, affine, grouped, multiply, norm, phase,
};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::random::edgy;
use super::recurrent::dense;
use super::{AS_IS, plain_inputs, push, slice};

/// A node, and the length of its value.
type Value = (usize, usize);

struct Builder<'a, R> {
    rng: &'a mut R,
    nodes: Vec<Node>,
    values: Vec<Value>,
    /// The share of the parameters that reach for the limits of the format. The others are like a trained policy's.
    extremes: f64,
}

/// Returns a graph of this many operations, each of whose values has a part in the action.
pub fn network(rng: &mut impl Rng, operations: usize, extremes: f64) -> Vec<Node> {
    let inputs = rng.random_range(1..=24);
    let mut builder = Builder { rng, nodes: Vec::new(), values: Vec::new(), extremes };
    builder.add(plain_inputs(inputs), &[], inputs);
    if builder.rng.random_bool(0.3) {
        builder.phase(None, inputs);
    }
    let lengths: Vec<usize> =
        (0..builder.rng.random_range(0..=2)).map(|_| builder.rng.random_range(1..=20)).collect();
    let states: Vec<Value> =
        lengths.into_iter().map(|count| builder.add(Operation::State(count), &[], count)).collect();
    (0..operations).for_each(|_| builder.any_operation());
    let next: Vec<Value> = states.iter().map(|&(_, count)| builder.joined(count)).collect();
    let next: Vec<usize> =
        next.into_iter().map(|(node, _)| push(&mut builder.nodes, Operation::Relu, &[node])).collect();
    let (inputs, lengths): (Vec<usize>, Vec<usize>) = builder.values.iter().copied().unzip();
    let ends = (0..)
        .zip(lengths)
        .flat_map(|(operand, length)| [0, length as u32 - 1].map(|index| Some([operand, index])));
    let ends = push(&mut builder.nodes, Operation::Gather(ends.collect()), &inputs);
    let ends = push(&mut builder.nodes, Operation::Table(vec![i16::MIN, 0, i16::MAX]), &[ends]);
    for ((state, _), next) in states.into_iter().zip(next) {
        push(&mut builder.nodes, Operation::Update, &[state, next]);
    }
    push(&mut builder.nodes, Operation::Output(vec![AS_IS; 2 * inputs.len()]), &[ends]);
    builder.nodes
}

impl<R: Rng> Builder<'_, R> {
    fn add(&mut self, operation: Operation, inputs: &[usize], length: usize) -> Value {
        *self.values.push_mut((push(&mut self.nodes, operation, inputs), length))
    }

    fn pick(&mut self) -> Value {
        *self.values.choose(self.rng).unwrap()
    }

    fn divisor(&mut self, length: usize) -> usize {
        *(1..=length)
            .filter(|&part| length.is_multiple_of(part))
            .collect::<Vec<_>>()
            .choose(self.rng)
            .unwrap()
    }

    /// Draws from the whole range that the format allows, or else from the usual one.
    fn number(&mut self, [low, high]: [i32; 2], usual: [i32; 2]) -> i32 {
        if self.rng.random_bool(self.extremes) {
            edgy(self.rng, low, high)
        } else {
            self.rng.random_range(usual[0]..=usual[1])
        }
    }

    fn gain(&mut self) -> i16 {
        self.number([-32768, 32767], [-12_000, 12_000]) as i16
    }

    fn bias(&mut self, usual: i32) -> i32 {
        self.number([1 - (1 << 30), (1 << 30) - 1], [-usual, usual])
    }

    fn scale(&mut self, usual_shift: i32) -> Scale {
        Scale::new(
            self.number([0, 32767], [8192, 16384]) as i16,
            self.number([0, 31], [usual_shift; 2]) as u8,
        )
    }

    /// Returns a value of this length: one that there is, or else runs of several with some zeros.
    fn joined(&mut self, length: usize) -> Value {
        let same: Vec<Value> = self.values.iter().copied().filter(|value| value.1 == length).collect();
        if let Some(&value) = same.choose(self.rng).filter(|_| self.rng.random_bool(0.7)) {
            return value;
        }
        let operands: Vec<Value> = (0..self.rng.random_range(1..=3)).map(|_| self.pick()).collect();
        let mut sources = Vec::new();
        while sources.len() < length {
            let operand = self.rng.random_range(0..operands.len());
            let size = operands[operand].1 as i32;
            let (start, step) = (self.rng.random_range(0..size), self.rng.random_range(-2..=3));
            let is_zero = self.rng.random_bool(0.15);
            let source = |index: i32| {
                (!is_zero).then(|| [operand as u32, (start + step * index).rem_euclid(size) as u32])
            };
            sources.extend((0..self.rng.random_range(1..=length as i32)).map(source));
        }
        sources.truncate(length);
        self.add(
            Operation::Gather(sources),
            &operands.iter().map(|value| value.0).collect::<Vec<_>>(),
            length,
        )
    }

    fn phase(&mut self, source: Option<usize>, length: usize) {
        let angles: Vec<_> = (0..self.rng.random_range(1..=12))
            .map(|_| phase::Angle {
                index: self.rng.random_range(0..length as u32),
                fraction_bits: 16,
                offset: self.rng.random(),
                rate: self.rng.random(),
            })
            .collect();
        self.add(Operation::Layer(phase::encode(&angles, source.is_none())), source.as_slice(), angles.len());
    }

    fn grouped(&mut self) {
        let [groups, depth, per_group] = [4, 3, 2].map(|most| self.rng.random_range(1..=most));
        let [rows, columns] = [(); 2].map(|()| {
            let [input, output, kernel, stride] = [5, 4, 3, 2].map(|most| self.rng.random_range(1..=most));
            Axis { input, output, kernel, stride, padding: self.rng.random_range(0..=2) }
        });
        let geometry = ConvGeometry { rows, columns, channels: (groups * depth) as u32 };
        let (source, _) = self.joined(usize::from(rows.input * columns.input) * groups * depth);
        let count = usize::from(rows.kernel * columns.kernel) * depth;
        let limit = (60_000 / count as i32).min(32767);
        let filter = |_| {
            let weights: Vec<i16> =
                (0..count).map(|_| self.number([-limit, limit], [-limit, limit]) as i16).collect();
            (self.number([-1 << 27, 1 << 27], [-1 << 20, 1 << 20]), self.scale(14), weights)
        };
        let filters: Vec<_> = (0..groups * per_group).map(filter).collect();
        let filters: Vec<_> =
            filters.iter().map(|(bias, scale, weights)| (*bias, *scale, &weights[..])).collect();
        let layer = grouped::encode(geometry, groups, &filters, self.rng.random());
        let outputs = layer.outputs.unwrap();
        self.add(Operation::Layer(layer), &[source], outputs);
    }

    fn any_operation(&mut self) {
        let (source, length) = self.pick();
        let channels = self.divisor(length);
        let (operation, other) = match self.rng.random_range(0..10) {
            0 => {
                let outputs = self.rng.random_range(1..=40);
                let layer = dense(self.rng, length, outputs);
                self.add(layer, &[source], outputs);
                return;
            }
            1 => {
                let start = self.rng.random_range(0..length);
                let count = self.rng.random_range(1..=length - start);
                self.add(slice(start, count), &[source], count);
                return;
            }
            2 => return self.phase(Some(source), length),
            3 => return self.grouped(),
            4 => (Operation::Table((0..=4).map(|_| self.gain()).collect()), None),
            5 => {
                let factors = (0..channels)
                    .map(|_| [(); 2].map(|()| self.number([0, 32767], [0, 12_000]) as i16))
                    .collect();
                (Operation::Add(factors), Some(self.joined(length).0))
            }
            6 => {
                let scales: Vec<_> = (0..self.divisor(channels)).map(|_| self.scale(11)).collect();
                (Operation::Layer(multiply::encode(&scales)), Some(self.joined(channels).0))
            }
            7 => {
                let channel = |_| affine::Channel {
                    gains: [self.gain(), self.gain()],
                    bias: self.bias(1 << 25),
                    shift: self.number([0, 31], [14, 14]) as u32,
                    bounds: [
                        self.number([-32768, 0], [-32768; 2]) as i16,
                        self.number([0, 32767], [32767; 2]) as i16,
                    ],
                };
                (Operation::Layer(affine::encode(&(0..channels).map(channel).collect::<Vec<_>>())), None)
            }
            _ => {
                let column = |_| norm::Column {
                    bias: self.bias(1 << 17),
                    gain: self.gain(),
                    shift: self.number([0, 31], [6, 6]) as u16,
                };
                let columns: Vec<_> = (0..channels).map(column).collect();
                let epsilon = (norm::EPSILON_LIMIT - 1) >> self.number([0, 58], [40, 58]);
                (
                    Operation::Layer(norm::encode(&columns, epsilon, self.rng.random(), self.rng.random())),
                    None,
                )
            }
        };
        self.add(operation, &[source].into_iter().chain(other).collect::<Vec<_>>(), length);
    }
}
