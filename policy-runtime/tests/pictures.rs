//! The layers that work on pictures, against the wide-integer reference and a stored file.

mod support;

use std::collections::BTreeSet;

use policy_runtime::internal::{
    Axis, ConvGeometry, DenseRow, Model, Node, Operation, PixelFormat, Quad, Scale, Width, seal,
};
use policy_runtime::{ActOptions, Aligned, Error, Policy};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use support::{AS_IS, blueprint, bytes, chain, graph_blueprint, pictures, random, reference};

static GOLDEN: &Aligned<[u8]> = &Aligned(*include_bytes!("golden/pictures-version-1.policy"));

const CAMERA: PixelFormat = PixelFormat {
    planes: 1,
    height: 4,
    width: 4,
    channels: 1,
    low: 0,
    high: 200,
    left_shift: 23,
    fraction_bits: 0,
};

#[test]
fn random_networks_give_the_reference_bits() {
    for seed in 0..1000 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let nodes = pictures::network(&mut rng);
        let file = graph_blueprint(nodes.clone()).encode().unwrap();
        let model = Model::load(bytes(&file)).unwrap();
        let (mut action, mut scratch) =
            (vec![0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
        let mut episode = Vec::new();
        for step in 0..4 {
            episode.push(random::observation(&mut rng, &nodes));
            model.act(&episode[step], &mut action, &mut scratch, ActOptions::new()).unwrap();
            assert_eq!(action, reference::act_after(&nodes, &episode), "seed {seed}, step {step}");
        }
    }
}

fn geometry([input, output, kernel, stride, padding]: [u16; 5], channels: u32) -> ConvGeometry {
    let axis = Axis { input, output, kernel, stride, padding };
    ConvGeometry { rows: axis, columns: axis, channels }
}

fn convolution(width: Width, geometry: ConvGeometry, patches: &[usize], filters: usize) -> Operation {
    let unit = if width == Width::Int8 { 1 } else { 199 };
    let row = |pass: usize, patch: usize, filter: usize| DenseRow {
        weights: (0..patch)
            .map(|index| (((index + 3 * filter + 5 * pass) * 89 % 255) as i16 - 127) * unit)
            .collect(),
        bias: 40_000 * filter as i32 - 30_000,
        scale: Scale::new(25_000, 6 + u8::from(patch > 4)),
    };
    let passes = patches
        .iter()
        .enumerate()
        .map(|(pass, &patch)| (0..filters).map(|filter| row(pass, patch, filter)).collect())
        .collect();
    Operation::Convolution { width, geometry, is_transposed: patches.len() > 1, passes, relu: filters == 4 }
}

fn every_kind() -> Vec<Node> {
    let mut nodes = chain(vec![
        Operation::Pixels { format: CAMERA, frames: 2, repeats_first: true },
        convolution(Width::Int8, geometry([4, 4, 3, 1, 1], 2), &[18], 4),
        Operation::MaxPool(geometry([4, 2, 3, 2, 1], 4)),
        convolution(Width::Int16, geometry([2, 4, 3, 2, 1], 4), &[4, 8, 8, 16], 3),
        Operation::Relu,
        convolution(Width::Int16, geometry([4, 4, 1, 1, 0], 3), &[3], 3),
        Operation::Add(vec![[16384, 8000], [9000, 20_000], [32767, 1]]),
        Operation::AveragePool(geometry([4, 1, 4, 4, 0], 3)),
        convolution(Width::Int8, geometry([1, 2, 2, 2, 0], 3), &[3; 4], 1),
        Operation::Output(vec![AS_IS; 4]),
    ]);
    nodes[6].inputs.insert(0, 3);
    nodes
}

fn frame(seed: u8) -> [u8; 16] {
    std::array::from_fn(|index| (index as u8).wrapping_mul(seed) ^ seed)
}

#[test]
fn the_stored_file_acts_as_the_specification_says_and_the_encoder_needs_no_more_scratch() {
    let mut blueprint = graph_blueprint(every_kind());
    blueprint.observations[0].fraction_bits = 0;
    blueprint.test_observations = vec![frame(7).map(i32::from).to_vec()];
    let scratch = |file| Model::load(file).unwrap().scratch_quads();
    let written = blueprint.encode().unwrap();
    assert!(scratch(bytes(&written)) <= scratch(&GOLDEN.0));

    let mut policy = Policy::<16, 4, 512>::load(&GOLDEN.0).unwrap();
    policy.self_test().unwrap();
    let episode = [5, 29, 113].map(|seed| frame(seed).map(i32::from).to_vec());
    let actions = [5, 29, 113].map(|seed| policy.act_bytes(&frame(seed)).unwrap().to_vec());
    assert_eq!(actions, [1, 2, 3].map(|steps| reference::act_after(&every_kind(), &episode[..steps])));
    assert_eq!(BTreeSet::from_iter(actions.concat()).len(), 12, "{actions:?}");
    assert_eq!(policy.saturations() as usize, episode.concat().iter().filter(|&&value| value > 200).count());
}

#[test]
fn bytes_floats_and_fixed_point_values_are_the_same_frame() {
    for fraction_bits in [0, 16, 24] {
        let format = PixelFormat { high: i32::MAX, left_shift: 0, fraction_bits, ..CAMERA };
        let pixels = Operation::Pixels { format, frames: 1, repeats_first: false };
        let file = blueprint(vec![pixels, Operation::Output(vec![AS_IS; 16])]).encode().unwrap();
        let mut policy = Policy::<16, 16, 32>::load(bytes(&file)).unwrap();
        let fixed =
            policy.act_fixed(&frame(37).map(|value| i32::from(value).saturating_mul(1 << fraction_bits)));
        assert_eq!(policy.act_bytes(&frame(37)), fixed);
        assert_eq!(
            policy.act(&frame(37).map(f32::from)).map(|all| all.map(|value| (value * 65536.0) as i32)),
            fixed
        );
    }
}

#[test]
fn a_layer_that_could_overflow_or_stray_is_refused() {
    let mut overflowing = convolution(Width::Int8, geometry([4, 4, 3, 1, 1], 2), &[18], 4);
    if let Operation::Convolution { passes, .. } = &mut overflowing {
        passes[0][3].bias = i32::MAX;
    }
    let pixels = |format| Operation::Pixels { format, frames: 2, repeats_first: true };
    for (index, operation, layer) in [
        (0, pixels(PixelFormat { left_shift: 24, ..CAMERA }), 0),
        (0, pixels(PixelFormat { low: 201, ..CAMERA }), 0),
        (1, overflowing, 1),
        (1, convolution(Width::Int8, geometry([5, 4, 3, 1, 1], 2), &[18], 4), 1),
        (1, convolution(Width::Int8, geometry([4, 4, 3, 0, 1], 2), &[18], 4), 1),
        (1, convolution(Width::Int8, geometry([4, 4, 3, 1, 1], 2), &[21], 4), 1),
        (2, Operation::MaxPool(geometry([4, 2, 3, 2, 3], 4)), 2),
        (2, Operation::MaxPool(geometry([4, 2, 3, 5, 1], 4)), 2),
        (6, Operation::Add(vec![[1, -1]; 3]), 6),
        (6, Operation::Add(vec![[1, 1]; 5]), 6),
        (7, Operation::AveragePool(geometry([4, 1, 182, 4, 0], 3)), 7),
    ] {
        let mut nodes = every_kind();
        nodes[index].operation = operation;
        assert_eq!(graph_blueprint(nodes).encode(), Err(Error::InvalidLayer(layer)), "operation {index}");
    }
}

#[test]
fn whatever_damage_the_loader_accepts_still_acts() {
    let (mut rng, mut accepted) = (Pcg64::seed_from_u64(0), 0);
    for _ in 0..20_000 {
        let mut words: Vec<u32> = bytemuck::cast_slice(&GOLDEN.0).to_vec();
        let halves: &mut [u16] = bytemuck::cast_slice_mut(&mut words);
        for _ in 0..rng.random_range(1..=3) {
            let half = &mut halves[rng.random_range(8..GOLDEN.0.len() / 2)];
            *half = [0, 1, u16::MAX, half.wrapping_add(1), half.wrapping_sub(4), rng.random()]
                [rng.random_range(0..6)];
        }
        seal(bytemuck::cast_slice_mut(&mut words));
        if let Ok(mut policy) = Policy::<16, 4, 512>::load(bytes(&words)) {
            policy.act_bytes(&frame(rng.random())).unwrap();
            accepted += 1;
        }
    }
    assert!((2000..18_000).contains(&accepted), "{accepted}");
}
