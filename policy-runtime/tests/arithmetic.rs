//! The layers and the kernels against the wide-integer reference.

mod support;

use policy_runtime::internal::{DenseRow, Model, Node, Number, Operation, Quad, Scale, Width};
use policy_runtime::{ActOptions, Error, Policy};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use support::{AS_IS, blueprint, bytes, chain, graph_blueprint, plain_inputs, random, reference};

#[test]
fn random_networks_give_the_reference_bits() {
    for seed in 0..300 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let nodes = random::network(&mut rng);
        let file = graph_blueprint(nodes.clone()).encode().unwrap();
        let model = Model::load(bytes(&file)).unwrap();
        let (mut action, mut scratch) =
            (vec![0; model.outputs()], vec![Quad([-1; 4]); model.scratch_quads()]);
        for _ in 0..10 {
            let observation = random::observation(&mut rng, &nodes);
            model.act(&observation, &mut action, &mut scratch, ActOptions::new()).unwrap();
            assert_eq!(action, reference::act(&nodes, &observation), "seed {seed}");
        }
    }
}

fn one_row(width: Width, weight: i16, inputs: usize, bias: i32) -> Vec<Node> {
    let rows = vec![DenseRow { weights: vec![weight; inputs], bias, scale: Scale::new(i16::MAX, 15) }];
    chain(vec![
        plain_inputs(inputs),
        Operation::Dense { width, rows, relu: false },
        Operation::Output(vec![AS_IS]),
    ])
}

#[test]
fn the_largest_sum_is_accepted_and_one_more_is_refused() {
    for (width, weight) in [(Width::Int8, -128), (Width::Int16, i16::MIN)] {
        let room = i32::MAX - 511 * 128 * 32768;
        let nodes = one_row(width, weight, 511, room);
        let file = graph_blueprint(nodes.clone()).encode().unwrap();
        let mut policy = Policy::<511, 1, 2048>::load(bytes(&file)).unwrap();
        for observation in [[i32::MIN; 511], [i32::MAX; 511]] {
            assert_eq!(policy.act_fixed(&observation).unwrap()[..], reference::act(&nodes, &observation));
        }
        assert_eq!(
            graph_blueprint(one_row(width, weight, 511, room + 1)).encode(),
            Err(Error::InvalidLayer(1))
        );
    }
}

#[test]
fn floats_round_to_the_nearest_step_and_saturate() {
    let step = 1.0 / 65536.0;
    let cases = [
        (0.5 * step, 1),
        (-0.5 * step, -1),
        (0.5f32.next_down() * step, 0),
        (2.5 * step, 3),
        (128.0 + step, 8_388_609),
        (1e30, i32::MAX),
        (-1e30, i32::MIN),
    ];
    for (value, fixed) in cases {
        assert_eq!(value.to_fixed(16), fixed, "{value}");
    }
    assert_eq!(f32::from_fixed(-98_304, 16), -1.5);
}

#[test]
fn a_nan_is_an_error_and_a_value_out_of_range_is_counted() {
    let file = blueprint(vec![plain_inputs(2), Operation::Output(vec![AS_IS; 2])]).encode().unwrap();
    let mut policy = Policy::<2, 2, 8>::load(bytes(&file)).unwrap();
    assert_eq!(policy.act(&[0.25, f32::NAN]), Err(Error::NotFinite(1)));
    assert_eq!(policy.act(&[f32::NEG_INFINITY, 0.0]), Err(Error::NotFinite(0)));
    assert_eq!((policy.act(&[0.25, -0.125]), policy.saturations()), (Ok([0.25, -0.125]), 0));
    assert_eq!((policy.act_fixed(&[40_000, -40_000]), policy.saturations()), (Ok([32766, -32766]), 2));
}
