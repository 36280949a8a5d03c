//! Takes each of its values from any place in its operands, or makes it zero. That joins, splits, transposes, repeats and pads.

use anyhow::{Result, ensure};
use policy_runtime::internal::Operation;

use super::{Operator, Reader, Step};
use crate::integer::{Activations, Consumer, MAX_ACTIVATION, Quantizing, largest};
use crate::onnx_writer::{Builder, Wire, integer};
use crate::tensor::{Shape, cyclic, shortest_period};

#[derive(Clone, Debug)]
pub(crate) struct Gather {
    /// For each value, the operand that it comes from and its index there.
    pub sources: Vec<Option<[u32; 2]>>,
    pub shape: Shape,
}

impl Gather {
    /// Takes neighbouring values of one operand.
    pub(crate) fn slice(start: usize, shape: Shape) -> Self {
        Self { sources: (start as u32..).take(shape.size()).map(|index| Some([0, index])).collect(), shape }
    }

    /// Takes these values of one operand, as a vector.
    pub(crate) fn of(indices: impl IntoIterator<Item = usize>) -> Self {
        let sources: Vec<_> = indices.into_iter().map(|index| Some([0, index as u32])).collect();
        Self { shape: Shape::vector(sources.len()), sources }
    }

    /// Takes all of its operands in turn, as a vector. They have these sizes.
    pub(crate) fn join(sizes: &[usize]) -> Self {
        let each = (0..)
            .zip(sizes)
            .flat_map(|(operand, &size)| (0..size as u32).map(move |index| Some([operand, index])));
        Self { sources: each.collect(), shape: Shape::vector(sizes.iter().sum()) }
    }

    /// Returns the place of each value that comes from this operand, and its index there.
    pub(crate) fn taken_from(&self, operand: usize) -> impl Iterator<Item = [usize; 2]> {
        let own = move |(place, source): (usize, &Option<[u32; 2]>)| {
            source.filter(|[from, _]| *from as usize == operand).map(|[_, index]| [place, index as usize])
        };
        self.sources.iter().enumerate().filter_map(own)
    }
}

impl Operator for Gather {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        let is_there = |&[operand, index]: &[u32; 2]| {
            inputs.get(operand as usize).is_some_and(|input| (index as usize) < input.size())
        };
        ensure!(
            self.sources.len() == self.shape.size() && self.sources.iter().flatten().all(is_there),
            "reads values that are not there"
        );
        Ok(self.shape)
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        self.sources
            .iter()
            .map(|source| {
                source.map_or(0.0, |[operand, index]| step.operand(operand as usize)[index as usize])
            })
            .collect()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let each = |list: fn(&Activations) -> &[f64]| {
            self.sources.iter().map(move |source| {
                source.map(|[operand, index]| cyclic(list(&inputs[operand as usize]), index as usize))
            })
        };
        // A zero has any scale, so it takes one that its channel has.
        let mut usual = vec![largest(inputs[0].scales.iter().copied()); self.shape.channels];
        for (channel, scale) in (0..self.shape.channels).cycle().zip(each(|input| &input.scales)) {
            usual[channel] = scale.unwrap_or(usual[channel]);
        }
        let scales = each(|input| &input.scales)
            .zip(usual.into_iter().cycle())
            .map(|(scale, usual)| scale.unwrap_or(usual));
        let scales = shortest_period(scales.collect());
        let offsets = shortest_period(each(|input| &input.offsets).map(Option::unwrap_or_default).collect());
        let operands: Vec<&Activations> = inputs.iter().collect();
        Ok(Activations {
            offsets,
            ..q.emit(Operation::Gather(self.sources.clone()), &operands, self.sources.len(), scales)?
        })
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], output: Shape) -> Wire {
        let mut rows: Vec<String> = inputs.iter().map(|input| onnx.row(input)).collect();
        let mut starts = vec![0];
        inputs.iter().for_each(|input| starts.push(starts[starts.len() - 1] + input.shape.size()));
        if self.sources.contains(&None) {
            let first = onnx.slice(&rows[0], 0, 1, 1);
            rows.push(onnx.with("Mul", &first, &[0.0]));
        }
        let column = |source: &Option<[u32; 2]>| {
            source.map_or(starts[inputs.len()], |[operand, index]| starts[operand as usize] + index as usize)
        };
        let columns: Vec<usize> = self.sources.iter().map(column).collect();
        let all = if rows.len() == 1 {
            rows.remove(0)
        } else {
            onnx.node_with("Concat", &rows, vec![integer("axis", 1)], 1).remove(0)
        };
        let is_slice = columns.iter().copied().eq(columns[0]..columns[0] + columns.len());
        Wire::row(
            if is_slice {
                onnx.slice(&all, columns[0], columns.len(), 1)
            } else {
                onnx.gather(&all, &columns)
            },
            output,
        )
    }

    fn consumer(&self, operand: usize, reader: &Reader) -> Consumer {
        let input = reader.inputs[operand];
        match reader.next {
            // Each channel of an image has one scale, whichever values it is made of.
            _ if self.shape.pixels() > 1 && input.channels != self.shape.channels => Consumer::OneScale,
            Consumer::Weights { sizes, width, widest } => {
                let mut own = vec![0.0f64; input.size()];
                self.taken_from(operand)
                    .for_each(|[place, index]| own[index] = own[index].max(cyclic(sizes, place)));
                // Operands that are joined share each row's bits, so each must know how large the others are.
                let ranges = if self.measured(self.shape).is_some() {
                    reader.calibrated.output_ranges()
                } else {
                    Vec::new()
                };
                let joined = largest(
                    ranges
                        .iter()
                        .zip(sizes.iter().cycle())
                        .map(|(range, size)| range * size / MAX_ACTIVATION),
                );
                Consumer::Weights { sizes: own, width: *width, widest: widest.max(joined) }
            }
            Consumer::Actions(_) => Consumer::Any,
            Consumer::Gates { .. } => Consumer::WHOLE_GATES,
            Consumer::Any | Consumer::OneScale => reader.next.clone(),
        }
    }

    fn measured(&self, output: Shape) -> Option<Shape> {
        (output.pixels() == 1).then_some(output)
    }
}
