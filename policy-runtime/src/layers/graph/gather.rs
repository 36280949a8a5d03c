//! Copies evenly spaced runs of values. A few of these layers join, slice, transpose, repeat or pad any tensors.
//!
//! The layer's option is 1 to fill all of its target with zeros first.

#[cfg(feature = "encode")]
use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};

#[cfg(feature = "encode")]
use crate::encoded::{Encoded, words};
use crate::fixed::{Number, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, are_apart, name};
#[cfg(feature = "tract")]
use crate::tract_graph::{Graph, TractResult, format_err};
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    /// The index of the first value among those read, and its place among those written.
    starts: [u32; 2],
    /// The distance to the next value, on each side.
    steps: [i32; 2],
    count: u32,
}

impl Run {
    /// Returns where the value with this index is on one side.
    fn at(&self, side: usize, index: u32) -> i64 {
        i64::from(self.starts[side]) + i64::from(self.steps[side]) * i64::from(index)
    }
}

/// Returns the layer that writes `outputs` values, of which each pair gives one's source and its place.
#[cfg(feature = "encode")]
pub(crate) fn encode(mut pairs: Vec<[u32; 2]>, outputs: usize, clears: bool) -> Encoded {
    let by_place = runs(&pairs);
    // A transposition has few long runs in one order, and many short ones in the other.
    pairs.sort_unstable();
    let by_source = runs(&pairs);
    let shorter = if by_source.len() < by_place.len() { by_source } else { by_place };
    Encoded { kind: Gather::NAME, option: clears.into(), parameters: words(&shorter), outputs: Some(outputs) }
}

#[cfg(feature = "encode")]
fn runs(pairs: &[[u32; 2]]) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    for &pair in pairs {
        match runs.last_mut() {
            Some(run @ Run { count: 1, .. }) => {
                (run.steps, run.count) =
                    ([0, 1].map(|side| pair[side].wrapping_sub(run.starts[side]) as i32), 2);
            }
            Some(run) if [0, 1].map(|side| run.at(side, run.count)) == pair.map(i64::from) => run.count += 1,
            _ => runs.push(Run { starts: pair, steps: [0; 2], count: 1 }),
        }
    }
    runs
}

pub(crate) struct Gather;

impl Kind for Gather {
    const NAME: [u32; 2] = name("gather");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        let mut room = layer.outputs;
        let is_valid = |run: &Run| {
            let is_within = |side: usize, length: u32| {
                run.starts[side] < length && (0..length.into()).contains(&run.at(side, run.count - 1))
            };
            let fits = (1..=room).contains(&run.count);
            room = room.wrapping_sub(run.count);
            fits && is_within(0, layer.inputs) && is_within(1, layer.outputs)
        };
        are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
            && layer.option <= 1
            && records::<Run>(parameters).is_some_and(|runs| runs.iter().all(is_valid))
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        gather(layer, records(parameters)?, values_mut(frame.scratch))
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        let (kind, runs) = (layer.kind(), records::<Run>(parameters)?);
        work.add(Step::Part(kind, "cleared"), (layer.option * layer.outputs) as usize);
        work.add(Step::Part(kind, "run"), runs.len());
        work.add(Step::Value(kind), runs.iter().map(|run| run.count as usize).sum());
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        // What no run writes comes from the part after the source.
        let mut indices: Vec<i64> = (layer.inputs.into()..).take(layer.outputs as usize).collect();
        for run in records::<Run>(parameters).ok_or_else(|| format_err!("runs"))? {
            (0..run.count).for_each(|index| indices[run.at(1, index) as usize] = run.at(0, index));
        }
        let before =
            if layer.option == 0 { graph.read(layer.writes())? } else { graph.zeros(indices.len())? };
        let source = graph.read(layer.reads())?;
        let both = graph.join(&[source, before])?;
        let wire = graph.gather(both, &indices)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

#[inline(never)]
fn gather(layer: &Layer, runs: &[Run], scratch: &mut [i16]) -> Option<()> {
    let [input, output] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    if layer.option != 0 {
        // The barrier keeps this from becoming `memset`, whose time depends on the alignment and on the C library.
        output.iter_mut().for_each(|value| *core::hint::black_box(value) = 0);
    }
    for &Run { starts: [mut source, mut target], steps, count } in runs {
        for _ in 0..count {
            *output.get_mut(target as usize)? = *input.get(source as usize)?;
            source = source.wrapping_add_signed(steps[0]);
            target = target.wrapping_add_signed(steps[1]);
        }
    }
    Some(())
}
