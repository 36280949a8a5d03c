//! Seeded networks on small pictures, with every kind of layer and window.

use policy_runtime::internal::{Axis, ConvGeometry, Node, Operation, PixelFormat, Width};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::random::{edgy, row};
use super::{AS_IS, push, reference, then};

/// Height, width and channels.
type Shape = [u16; 3];

/// Every value of the last picture is an action.
pub fn network(rng: &mut impl Rng) -> Vec<Node> {
    let [planes, height, width, channels, frames] = [2, 7, 7, 3, 3].map(|most| rng.random_range(1..=most));
    let left_shift = rng.random_range(8..24);
    let [low, high] = [-edgy(rng, 0, i32::MAX >> left_shift), i32::MAX >> left_shift];
    let format = PixelFormat { planes, height, width, channels, low, high, left_shift, fraction_bits: 16 };
    let mut all = Vec::new();
    let nodes = &mut all;
    then(nodes, Operation::Pixels { format, frames: frames as usize, repeats_first: rng.random() });
    let mut shape = [height, width, planes * channels * frames].map(|size| size as u16);
    for _ in 0..rng.random_range(1..=4) {
        match rng.random_range(0..8) {
            0..4 => _ = then(nodes, convolution(rng, &mut shape, false)),
            4..6 => _ = then(nodes, pool(rng, &mut shape)),
            _ => keep_shape(rng, shape, 2, nodes),
        }
    }
    let mut outputs = shape.iter().map(|&size| usize::from(size)).product();
    if outputs < 300 && rng.random_bool(0.3) {
        let rows = (0..5).map(|_| row(rng, Width::Int8, outputs)).collect();
        then(nodes, Operation::Dense { width: Width::Int8, rows, relu: false });
        outputs = 5;
    }
    then(nodes, Operation::Output(vec![AS_IS; outputs]));
    all
}

/// Residual blocks may be empty, or hold others.
fn keep_shape(rng: &mut impl Rng, mut shape: Shape, depth: usize, nodes: &mut Vec<Node>) {
    match rng.random_range(0..3 + 2 * depth) {
        0 => _ = then(nodes, Operation::Relu),
        1 => _ = then(nodes, Operation::Table((0..=4).map(|_| rng.random()).collect())),
        2 => _ = then(nodes, convolution(rng, &mut shape, true)),
        _ => {
            let kept = nodes.len() - 1;
            (0..rng.random_range(0..=3)).for_each(|_| keep_shape(rng, shape, depth - 1, nodes));
            let factors = (0..shape[2]).map(|_| [(); 2].map(|()| edgy(rng, 0, 32767) as i16));
            let last = nodes.len() - 1;
            push(nodes, Operation::Add(factors.collect()), &[kept, last]);
        }
    }
}

/// Its windows may miss the picture altogether.
fn convolution(rng: &mut impl Rng, shape: &mut Shape, keeps_shape: bool) -> Operation {
    let [rows, columns] = [shape[0], shape[1]].map(|input| {
        let output = if keeps_shape { input } else { rng.random_range(1..=7) };
        let [kernel, stride] = [4, 3].map(|most| rng.random_range(1..=most));
        Axis { input, output, kernel, stride, padding: rng.random_range(0..=3) }
    });
    let (geometry, is_transposed) =
        (ConvGeometry { rows, columns, channels: shape[2].into() }, rng.random_bool(0.4));
    let filters = if keeps_shape { shape[2] } else { *[1, 3, 4, 4, 6, 8, 8, 12].choose(rng).unwrap() };
    let width = if rng.random_bool(0.7) { Width::Int8 } else { Width::Int16 };
    let taps = |axis: Axis| {
        let phases = if is_transposed { axis.stride.min(axis.output) } else { 1 };
        (0..phases).map(move |phase| reference::taps(axis, is_transposed, phase.into()).len())
    };
    let patches = taps(rows)
        .flat_map(|rows| taps(columns).map(move |columns| rows * columns * geometry.channels as usize));
    let passes = patches.map(|patch| (0..filters).map(|_| row(rng, width, patch)).collect()).collect();
    *shape = [rows.output, columns.output, filters];
    Operation::Convolution { width, geometry, is_transposed, passes, relu: rng.random() }
}

fn pool(rng: &mut impl Rng, shape: &mut Shape) -> Operation {
    let [rows, columns] = [shape[0], shape[1]].map(|input| {
        let [kernel, stride] = [4, 3].map(|most| rng.random_range(1..=most));
        let padding = rng.random_range(0..kernel);
        Axis { input, output: (input + padding).div_ceil(stride), kernel, stride, padding }
    });
    let geometry = ConvGeometry { rows, columns, channels: shape[2].into() };
    *shape = [rows.output, columns.output, shape[2]];
    if rng.random_bool(0.7) { Operation::MaxPool(geometry) } else { Operation::AveragePool(geometry) }
}
