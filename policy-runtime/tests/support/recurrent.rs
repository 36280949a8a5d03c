//! Seeded networks with recurrent layers, and with the branches that sequences need.

use policy_runtime::internal::{Cell, MAX_LEFT_SHIFT, Node, Operation, Recurrence, SEGMENTS, Scale, Width};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::random::{edgy, row};
use super::{AS_IS, chain, plain_inputs, push, slice, then};

pub fn dense(rng: &mut impl Rng, inputs: usize, outputs: usize) -> Operation {
    let rows = (0..outputs).map(|_| row(rng, Width::Int8, inputs)).collect();
    Operation::Dense { width: Width::Int8, rows, relu: false }
}

fn recurrence(rng: &mut impl Rng, units: usize, positions: Option<usize>) -> Recurrence {
    let cell = *[Cell::Gru, Cell::Lstm].choose(rng).unwrap();
    let width = *[Width::Int8, Width::Int16].choose(rng).unwrap();
    let left_shift = |rng: &mut _| edgy(rng, 0, MAX_LEFT_SHIFT as i32) as u32;
    Recurrence {
        cell,
        width,
        rows: (0..cell.gates() * units).map(|_| row(rng, width, units)).collect(),
        left_shifts: if rng.random_bool(0.3) { [left_shift(rng), left_shift(rng)] } else { [4, 3] },
        table: (0..=SEGMENTS).map(|_| edgy(rng, 0, 32768) as u16).collect(),
        positions,
    }
}

pub fn network(rng: &mut impl Rng, has_branches: bool) -> Vec<Node> {
    let mut width = rng.random_range(1..=9);
    let mut nodes = chain(vec![plain_inputs(width)]);
    if has_branches {
        let [units, positions, start] = [1..=6, 1..=4, 0..=5].map(|range| rng.random_range(range));
        let scan = recurrence(rng, units, Some(positions));
        let count = scan.rows.len() * if rng.random() { positions } else { 1 };
        let mut scale = || Scale::new(edgy(rng, 0, 32767) as i16, 0);
        let scales = (0..units).map(|_| [scale(), scale()]).collect();
        let sums = then(&mut nodes, dense(rng, width, start + count + 2 * units));
        then(&mut nodes, slice(start, count));
        let sequence = then(&mut nodes, Operation::Recurrent(scan));
        let controls = push(&mut nodes, slice(start + count, 2 * units), &[sums]);
        push(&mut nodes, Operation::Modulate(scales), &[sequence, controls]);
        width = positions * units;
    }
    for _ in 0..rng.random_range(1..=2) {
        let units = rng.random_range(1..=13);
        let recurrence = recurrence(rng, units, None);
        then(&mut nodes, dense(rng, width, recurrence.rows.len()));
        then(&mut nodes, Operation::Recurrent(recurrence));
        width = units;
    }
    then(&mut nodes, Operation::Output(vec![AS_IS; width]));
    nodes
}
