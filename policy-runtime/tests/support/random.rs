//! Seeded networks that reach for the edges of what the loader accepts.

use policy_runtime::internal::{ActionScaling, DenseRow, InputScaling, Node, Operation, Scale, Width};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

pub fn network(rng: &mut impl Rng) -> Vec<Node> {
    let mut width = rng.random_range(1..=24);
    let mut operations = vec![Operation::Input((0..width).map(|_| input(rng)).collect())];
    for _ in 0..rng.random_range(1..=3) {
        let outputs = rng.random_range(1..=70);
        let weights = if rng.random_bool(0.7) { Width::Int8 } else { Width::Int16 };
        let rows = (0..outputs).map(|_| row(rng, weights, width)).collect();
        operations.push(Operation::Dense { width: weights, rows, relu: rng.random() });
        if rng.random_bool(0.3) {
            let segments = 1 << rng.random_range(1..=8);
            operations
                .push(Operation::Table((0..=segments).map(|_| edgy(rng, -32768, 32767) as i16).collect()));
        }
        width = outputs;
    }
    let choices = rng.random_range(0..=width.min(5));
    operations.extend((choices > 0).then_some(Operation::Argmax { choices, logit_scale: 1e-3 }));
    operations.extend(
        (choices < width).then(|| Operation::Output((choices..width).map(|_| output(rng)).collect())),
    );
    super::chain(operations)
}

pub fn observation(rng: &mut impl Rng, nodes: &[Node]) -> Vec<i32> {
    if let Operation::Pixels { format, .. } = &nodes[0].operation {
        let value = |_| match rng.random_bool(0.05) {
            true => edgy(rng, i32::MIN, i32::MAX),
            false => edgy(rng, format.low, format.high),
        };
        return (0..format.size().unwrap()).map(value).collect();
    }
    let Operation::Input(scalings) = &nodes[0].operation else { panic!("a network starts with its inputs") };
    let value = |scaling: &InputScaling| match rng.random_bool(0.1) {
        true => edgy(rng, i32::MIN, i32::MAX),
        false => edgy(rng, scaling.low, scaling.high),
    };
    scalings.iter().map(value).collect()
}

/// Often one of the two ends.
pub fn edgy(rng: &mut impl Rng, low: i32, high: i32) -> i32 {
    let between = rng.random_range(low..=high);
    *[low, high, between, between, between, between].choose(rng).unwrap()
}

pub fn input(rng: &mut impl Rng) -> InputScaling {
    let left_shift = rng.random_range(0..24);
    let half = (i32::MAX >> left_shift) - 2;
    let centre = edgy(rng, half - i32::MAX, i32::MAX - half);
    let scale = Scale::new(edgy(rng, 8192, 32767) as i16, rng.random_range(13..=15));
    InputScaling { low: centre - half, high: centre + half, scale, left_shift, fraction_bits: 16 }
}

pub fn row(rng: &mut impl Rng, width: Width, inputs: usize) -> DenseRow {
    let limit = if width == Width::Int8 { 127 } else { 32767 };
    let (low, high) = *[(-limit - 1, limit), (-limit - 1, limit), (-limit - 1, -limit - 1), (limit, limit)]
        .choose(rng)
        .unwrap();
    let weights: Vec<i16> = (0..inputs).map(|_| edgy(rng, low, high) as i16).collect();
    let room =
        i32::MAX - weights.iter().map(|&weight| i32::from(weight).abs() * width.reach() as i32).sum::<i32>();
    if rng.random_bool(0.2) {
        let scale = Scale::new(edgy(rng, 0, 32767) as i16, edgy(rng, 0, 31) as u8);
        DenseRow { weights, bias: edgy(rng, -room, room), scale }
    } else {
        // Outputs that mostly do not saturate, so that a wrong bit reaches the action.
        let scale = Scale::new(edgy(rng, 8192, 32767) as i16, rng.random_range(7..=10));
        DenseRow { weights, bias: rng.random_range(-1 << 20..1 << 20), scale }
    }
}

pub fn output(rng: &mut impl Rng) -> ActionScaling {
    let (multiplier, shift, offset) = match rng.random_bool(0.2) {
        true => (edgy(rng, i32::MIN, i32::MAX), edgy(rng, 0, 31) as u16, edgy(rng, i32::MIN, i32::MAX)),
        false => (rng.random_range(1 << 20..1 << 24), 18, rng.random_range(-1000..1000)),
    };
    let (low, high) = (edgy(rng, i32::MIN, -1 << 21), edgy(rng, 1 << 21, i32::MAX));
    ActionScaling { low, high, offset, multiplier, shift, fraction_bits: 16 }
}
