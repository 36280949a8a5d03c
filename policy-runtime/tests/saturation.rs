//! Hidden values that pass 16 bits are counted, unless that changes nothing.

mod support;

use policy_runtime::ActOptions;
use policy_runtime::internal::{
    ActionScaling, Cell, DenseRow, Model, Node, Operation, Quad, Recurrence, SEGMENTS, Scale, Width,
};
use rand::{RngExt, SeedableRng};
use support::{
    AS_IS, blueprint, bytes, chain, doubling, graph_blueprint, plain_inputs, push, random, reference, then,
};

/// The layers that each of these inputs saturates.
fn clamped_layers<const N: usize>(operations: Vec<Operation>, inputs: [i32; N]) -> [u32; N] {
    clamped_in(chain([vec![plain_inputs(1)], operations].concat()), inputs)
}

fn clamped_in<const N: usize>(nodes: Vec<Node>, inputs: [i32; N]) -> [u32; N] {
    let file = graph_blueprint(nodes).encode().unwrap();
    let model = Model::load(bytes(&file)).unwrap();
    inputs.map(|input| {
        let (mut action, mut scratch) =
            (vec![0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
        let counted = model.act_counting(&[input], &mut action, &mut scratch, ActOptions::new()).unwrap();
        assert_eq!(counted.inputs, 0);
        counted.layers
    })
}

#[test]
fn a_layer_counts_from_the_first_value_past_16_bits_but_not_for_its_relu() {
    for width in [Width::Int8, Width::Int16] {
        for (relu, expected) in [(false, [1, 0, 0, 1]), (true, [0, 0, 0, 1])] {
            for row in 0..12 {
                let operations = vec![doubling(width, relu, row), Operation::Output(vec![AS_IS; 12])];
                assert_eq!(clamped_layers(operations, [-16385, -16384, 16383, 16384]), expected, "row {row}");
            }
        }
    }
}

#[test]
fn random_layers_are_counted_exactly_when_the_reference_passes_16_bits() {
    let mut totals = [0; 2];
    for seed in 0..400 {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
        let (width, relu) = (if rng.random() { Width::Int8 } else { Width::Int16 }, rng.random::<bool>());
        let rows: Vec<_> = (0..rng.random_range(1..14)).map(|_| random::row(rng, width, 1)).collect();
        let input = rng.random_range(-32766..=32766);
        let is_beyond = |row| match reference::unclamped(row, width, &[input.into()]) {
            ..-32768 => !relu,
            result => result > 32767,
        };
        let expected = rows.iter().any(is_beyond);
        let output = Operation::Output(vec![AS_IS; rows.len()]);
        let counted = clamped_layers(vec![Operation::Dense { width, rows, relu }, output], [input]);
        assert_eq!(counted, [expected.into()], "seed {seed}");
        totals[usize::from(expected)] += 1;
    }
    assert!(totals.iter().all(|&total| total > 50), "{totals:?}");
}

#[test]
fn a_value_that_would_be_clipped_or_squashed_anyway_is_not_counted() {
    let table = |function: fn(f64) -> f64| {
        let ends = (0..=64).map(|end| (32767.0 * function(f64::from(end) / 32.0 - 1.0)).round() as i16);
        Operation::Table(ends.collect())
    };
    let output = |high| {
        Operation::Output(vec![
            ActionScaling { low: -30_000, high, multiplier: 1 << 16, shift: 16, ..AS_IS };
            12
        ])
    };
    let noise = Operation::Noise(vec![1.0; 12]);
    for (readers, expected) in [
        (vec![output(30_000)], 0),
        (vec![noise.clone(), output(30_000)], 0),
        (vec![noise, output(40_000)], 1),
        (vec![table(|x| (6.0 * x).tanh()), output(40_000)], 0),
        (vec![table(|x| (3.0 * x).tanh()), output(30_000)], 1),
        (vec![table(|x| x.max(0.0)), output(30_000)], 1),
    ] {
        let operations = [vec![doubling(Width::Int8, false, 0)], readers].concat();
        assert_eq!(clamped_layers(operations.clone(), [20_000]), [expected], "{operations:?}");
    }
}

#[test]
fn a_sum_that_decides_its_gate_whatever_the_state_adds_is_not_counted() {
    for (cell, positions) in [(Cell::Gru, None), (Cell::Lstm, None), (Cell::Gru, Some(2))] {
        for (left_shifts, expected) in [([5, 0], 1), ([6, 0], 0), ([6, 6], 1), ([7, 6], 0)] {
            let units = 12 / cell.gates();
            let row = DenseRow { weights: vec![0; units], bias: 0, scale: Scale::new(0, 0) };
            let (rows, table) = (vec![row; 12], vec![0; SEGMENTS + 1]);
            let operations = vec![
                doubling(Width::Int8, false, 0),
                Operation::Recurrent(Recurrence {
                    cell,
                    width: Width::Int8,
                    rows,
                    left_shifts,
                    table,
                    positions,
                }),
                Operation::Output(vec![AS_IS; units * positions.unwrap_or(1)]),
            ];
            assert_eq!(clamped_layers(operations, [100, 20_000]), [0, expected], "{cell:?} {left_shifts:?}");
        }
    }
}

#[test]
fn the_sum_of_a_residual_block_is_counted() {
    let mut nodes = chain(vec![plain_inputs(1), Operation::Relu]);
    push(&mut nodes, Operation::Add(vec![[1 << 14; 2]]), &[0, 1]);
    then(&mut nodes, Operation::Output(vec![AS_IS]));
    assert_eq!(clamped_in(nodes, [16383, 16384]), [0, 1]);
}

#[test]
fn firmware_sees_them_among_its_saturations() {
    let operations =
        vec![plain_inputs(1), doubling(Width::Int8, true, 0), Operation::Output(vec![AS_IS; 12])];
    let file = blueprint(operations).encode().unwrap();
    let mut policy = policy_runtime::Policy::<1, 12, 64>::load(bytes(&file)).unwrap();
    let totals = [100, 20_000, 40_000].map(|input| policy.act_fixed(&[input]).map(|_| policy.saturations()));
    assert_eq!(totals, [Ok(0), Ok(1), Ok(3)]);
}
