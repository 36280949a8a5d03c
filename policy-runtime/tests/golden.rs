//! A stored file of each format version must load, and act as it did, for good.

mod support;

use std::time::Duration;

use policy_runtime::internal::{
    ActionScaling, Blueprint, DenseRow, Field, InputScaling, Model, Operation, Scale, Width,
};
use policy_runtime::{ActOptions, Aligned, Policy, Sampler};

static VERSION_1: &Aligned<[u8]> = &Aligned(*include_bytes!("golden/version-1.policy"));

/// Every kind of layer.
fn version_1() -> Blueprint<'static> {
    let field = |name, unit, count, fraction_bits, choices, low, high| Field {
        name,
        unit,
        count,
        fraction_bits,
        choices,
        low,
        high,
    };
    let input = |low, high, left_shift, fraction_bits| InputScaling {
        low,
        high,
        scale: Scale::new(30_000, 14),
        left_shift,
        fraction_bits,
    };
    let row = |weights: &[i16], bias, shift| DenseRow {
        weights: weights.to_vec(),
        bias,
        scale: Scale::new(21_000, shift),
    };
    let first = vec![
        row(&[127, -3, 40], 1000, 6),
        row(&[-128, 90, 7], -250_000, 6),
        row(&[15, 16, -117], 0, 5),
        row(&[-60, -61, 62], 900_000, 7),
        row(&[1, 127, 127], -5, 7),
    ];
    let second = vec![
        row(&[32767, -900, 4000, -12_000, 77], 0, 6),
        row(&[-32768, 20_000, 1, 300, -5000], 70_000, 6),
        row(&[500, -25_000, 18_000, 9000, 2], -30_000, 6),
        row(&[7000, 7001, -7002, -7003, 21_000], 12, 7),
    ];
    let torque = ActionScaling {
        low: -131_072,
        high: 131_072,
        offset: 100,
        multiplier: 1_500_000_000,
        shift: 27,
        fraction_bits: 16,
    };
    Blueprint {
        env: "Golden-v1",
        period: Duration::from_micros(2500),
        observations: vec![
            field("rate", "rad/s", 2, 16, 0, -4.0, 4.0),
            field("height", "mm", 1, 4, 0, 0.0, f32::INFINITY),
        ],
        actions: vec![field("gear", "", 1, 0, 3, 0.0, 2.0), field("torque", "N m", 1, 16, 0, -2.0, 2.0)],
        nodes: support::chain(vec![
            Operation::Input(vec![
                input(-262_144, 262_144, 12, 16),
                input(-262_144, 262_144, 12, 16),
                input(0, 16_000, 17, 4),
            ]),
            Operation::Dense { width: Width::Int8, rows: first, relu: true },
            Operation::Table(vec![-32768, -9000, -2000, 25_000, 32767]),
            Operation::Dense { width: Width::Int16, rows: second, relu: false },
            Operation::Noise(vec![0.0, 0.0, 0.0, 800.0]),
            Operation::Argmax { choices: 3, logit_scale: 1e-4 },
            Operation::Output(vec![torque]),
        ]),
        test_observations: vec![vec![0, 0, 0], vec![100_000, -200_000, 12_345]],
    }
}

#[test]
fn version_1_acts_as_it_always_has() {
    let mut policy = Policy::<3, 2, 32>::load(&VERSION_1.0).unwrap();
    policy.self_test().unwrap();
    assert_eq!(policy.fingerprint(), 1_310_255_943);
    let observations = [[0.0, 0.0, 500.0], [3.5, -1.25, 80.0], [-4.0, 2.0, 999.0], [0.1, 9.0, -3.0]];
    let best = observations.map(|observation| policy.act(&observation).unwrap());
    assert_eq!(best, [[1.0, -0.11187744], [0.0, -0.2372284], [1.0, 0.93244934], [1.0, -0.2546234]]);
    let mut sampler = Sampler::new(42);
    let drawn = [(); 4]
        .map(|()| policy.act_fixed_with(&[0, 0, 8000], ActOptions::new().sample(&mut sampler)).unwrap());
    assert_eq!(drawn, [[1, -2471], [1, 5375], [2, -10831], [1, -11412]]);
}

#[test]
fn version_1_keeps_its_interface() {
    let (model, expected) = (Model::load(&VERSION_1.0).unwrap(), version_1());
    assert_eq!((model.env, model.interface.period()), (expected.env, expected.period));
    assert!(model.interface.observations().eq(expected.observations));
    assert!(model.interface.actions().eq(expected.actions));
}

#[test]
fn the_encoder_writes_version_1_byte_for_byte() {
    assert_eq!(bytemuck::cast_slice::<_, u8>(&version_1().encode().unwrap()), &VERSION_1.0);
}

#[test]
fn the_fingerprint_follows_the_interface_and_not_the_network() {
    let fingerprint = |change: fn(&mut Blueprint)| {
        let mut blueprint = version_1();
        change(&mut blueprint);
        Model::load(bytemuck::cast_slice(&blueprint.encode().unwrap())).unwrap().interface.fingerprint()
    };
    let original = fingerprint(|_| {});
    assert_eq!(original, fingerprint(|blueprint| blueprint.nodes[2].operation = Operation::Relu));
    assert_ne!(original, fingerprint(|blueprint| blueprint.observations.reverse()));
    assert_ne!(original, fingerprint(|blueprint| blueprint.observations[1].unit = "m"));
    assert_ne!(original, fingerprint(|blueprint| blueprint.period *= 2));
}
