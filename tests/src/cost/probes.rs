//! Makes seeded networks with every kind of layer, on which the cost model's prices are fitted and tested.

use policy_runtime::internal::{
    ActionScaling, Axis, ConvGeometry, DenseRow, Operation, Part, PixelFormat, Scale, Stream, Width,
};
use policy_toolchain::PolicyFile;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::support::{self, AS_IS, plain_inputs, random};

/// Two self-test vectors cover an episode's first call and a later one.
const VECTORS: usize = 2;
/// A typical observed value has this magnitude, a quarter of the 16-bit range.
const TYPICAL_VALUE: i32 = 8000;

/// Returns a seeded network. Most seeds give values like a trained policy's, and the others reach for
/// the limits of the format.
pub fn probe(seed: u64) -> PolicyFile {
    of_first_families(seed, 10)
}

/// Returns a seeded network that is dense, recurrent or convolutional, and not a free graph.
pub fn layered_probe(seed: u64) -> PolicyFile {
    of_first_families(seed, 8)
}

fn of_first_families(seed: u64, families: u64) -> PolicyFile {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut blueprint = support::graph_blueprint(match seed % families {
        0 => random::network(&mut rng),
        1 => support::recurrent::network(&mut rng, seed % (2 * families) == 1),
        2..4 => support::pictures::network(&mut rng),
        4..6 => return typical_convolutional(&mut rng),
        6..8 => return typical_dense(&mut rng),
        _ => support::graph::network(&mut rng, 1 + (seed / 10 % 6) as usize, 0.0),
    });
    blueprint.test_observations =
        (0..VECTORS).map(|_| random::observation(&mut rng, &blueprint.nodes)).collect();
    super::load(support::bytes(&blueprint.encode().unwrap()))
}

/// Draws a size from 1 to `max`, log-uniformly.
fn size(rng: &mut impl Rng, max: usize) -> usize {
    (max as f64 + 1.0).powf(rng.random()) as usize
}

fn typical_dense(rng: &mut Pcg64) -> PolicyFile {
    let (continuous, discrete) = (size(rng, 48), *[0, 0, 1, 2, 9].choose(rng).unwrap());
    let (choices, values) = *[(size(rng, 30), 0), (0, size(rng, 30)), (3, 2)].choose(rng).unwrap();
    let scaled = |count| {
        let Operation::Input(scalings) = plain_inputs(count) else { unreachable!() };
        (count > 0).then_some(Part::Scaled(scalings))
    };
    let one_hot = |choices| (choices > 0).then(|| Part::OneHot(vec![[0, TYPICAL_VALUE as i16]; choices]));
    let indices: Vec<usize> = (0..discrete).map(|_| size(rng, 16)).collect();
    let seen = scaled(continuous).into_iter().chain(indices.iter().filter_map(|&choices| one_hot(choices)));
    let done = one_hot(choices).into_iter().chain(scaled(values));
    let frames = *[[1, 0], [1, 0], [1, 0], [2, 0], [5, 0], [1, 1], [3, 4]].choose(rng).unwrap();
    let streams = [
        Stream { parts: seen.collect(), frames: frames[0], padding: Vec::new() },
        Stream { parts: done.collect(), frames: frames[1], padding: vec![0; choices + values] },
    ];

    let mut inputs =
        frames[0] * (continuous + indices.iter().sum::<usize>()) + frames[1] * (choices + values);
    let mut operations = vec![plain_inputs(continuous + discrete)];
    let hidden: Vec<usize> = (0..rng.random_range(0..=3)).map(|_| size(rng, 130)).collect();
    for outputs in hidden.into_iter().chain([choices + values]) {
        let (width, relu) = (any_width(rng), rng.random());
        let rows = (0..outputs).map(|_| row(rng, width, inputs)).collect();
        operations.push(Operation::Dense { width, rows, relu });
        if !relu && rng.random() {
            operations.push(Operation::Table((-8..=8).map(|end| end * 4000).collect()));
        }
        inputs = outputs;
    }
    operations.extend((choices == 0 && rng.random()).then(|| Operation::Noise(vec![1.0; values])));
    operations.extend((choices > 0).then_some(Operation::Argmax { choices, logit_scale: 1e-3 }));
    let action = ActionScaling { multiplier: 1 << 30, shift: 30, low: -30_000, high: 30_000, ..AS_IS };
    operations.extend((values > 0).then(|| Operation::Output(vec![action; values])));

    let mut blueprint = support::blueprint(operations);
    blueprint.nodes[0].operation = Operation::Streams(streams);
    // A fixed-point index is read as it is.
    let mut observation = || {
        let mut values: Vec<i32> =
            (0..continuous).map(|_| rng.random_range(-TYPICAL_VALUE..TYPICAL_VALUE)).collect();
        values.extend(indices.iter().map(|&choices| rng.random_range(0..choices as i32)));
        values
    };
    blueprint.test_observations = (0..VECTORS).map(|_| observation()).collect();
    super::load(support::bytes(&blueprint.encode().unwrap()))
}

fn typical_convolutional(rng: &mut Pcg64) -> PolicyFile {
    let [planes, channels, frames] =
        *[[1, 1, 1], [1, 3, 1], [1, 9, 1], [3, 1, 1], [1, 1, 4], [2, 2, 2]].choose(rng).unwrap();
    let [height, width] = [(); 2].map(|()| rng.random_range(4..=12));
    let format = PixelFormat {
        planes,
        height,
        width,
        channels,
        low: 0,
        high: TYPICAL_VALUE,
        left_shift: 16,
        fraction_bits: 16,
    };
    let mut nodes = support::chain(vec![Operation::Pixels {
        format,
        frames: frames as usize,
        repeats_first: rng.random(),
    }]);
    let mut shape = [height as u16, width as u16, (planes * channels * frames) as u16];
    for _ in 0..rng.random_range(1..=3) {
        let [kernel, stride, padding] =
            *[[3, 1, 1], [3, 2, 1], [2, 2, 0], [3, 1, 0], [1, 1, 0], [5, 2, 2]].choose(rng).unwrap();
        let axis = |input: u16| Axis {
            input,
            output: (input + 2 * padding).saturating_sub(kernel) / stride + 1,
            kernel,
            stride,
            padding,
        };
        let geometry =
            ConvGeometry { rows: axis(shape[0]), columns: axis(shape[1]), channels: shape[2].into() };
        let (width, patch) = (any_width(rng), usize::from(kernel * kernel * shape[2]));
        shape = [geometry.rows.output, geometry.columns.output, shape[2]];
        let kept = support::then(
            &mut nodes,
            match rng.random_range(0..6) {
                0 | 1 => Operation::MaxPool(geometry),
                2 => Operation::AveragePool(geometry),
                _ => {
                    shape[2] = *[4, 6, 8, 12, 16].choose(rng).unwrap();
                    let passes = vec![(0..shape[2]).map(|_| row(rng, width, patch)).collect()];
                    Operation::Convolution {
                        width,
                        geometry,
                        is_transposed: false,
                        passes,
                        relu: rng.random(),
                    }
                }
            },
        );
        if rng.random_bool(0.2) {
            let factors = vec![[1 << 13; 2]; shape[2].into()];
            let branch = support::then(&mut nodes, Operation::Relu);
            support::push(&mut nodes, Operation::Add(factors), &[branch, kept]);
        }
    }
    support::then(&mut nodes, Operation::Argmax { choices: usize::from(shape[2]), logit_scale: 1e-3 });
    let mut blueprint = support::graph_blueprint(nodes);
    let mut image = || (0..format.size().unwrap()).map(|_| rng.random_range(0..=TYPICAL_VALUE)).collect();
    blueprint.test_observations = (0..VECTORS).map(|_| image()).collect();
    super::load(support::bytes(&blueprint.encode().unwrap()))
}

fn any_width(rng: &mut impl Rng) -> Width {
    if rng.random() { Width::Int8 } else { Width::Int16 }
}

/// Draws a dense row whose output has about the same spread as its inputs.
fn row(rng: &mut impl Rng, width: Width, inputs: usize) -> DenseRow {
    let limit = if width == Width::Int8 { 100 } else { 100 * 256 };
    let multiplier = f64::from(1 << 20) / (60.0 * (inputs as f64).sqrt());
    let weights = (0..inputs).map(|_| rng.random_range(-limit..=limit)).collect();
    DenseRow { weights, bias: 0, scale: Scale::new(multiplier as i16, 4) }
}
