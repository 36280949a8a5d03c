//! What the loader must refuse, and how it says so.

use policy_runtime::internal::{Model, Quad, seal, words};
use policy_runtime::{ActOptions, Aligned, Error, Policy, Sampler};
use rand::{RngExt, SeedableRng};

static GOLDEN: &Aligned<[u8]> = &Aligned(*include_bytes!("golden/version-1.policy"));

/// The error for the golden file once `change` has been made to it.
fn refusal(change: impl FnOnce(&mut [u8])) -> Option<Error> {
    let mut file = words(&GOLDEN.0);
    change(bytemuck::cast_slice_mut(&mut file));
    Model::load(bytemuck::cast_slice(&file)).err()
}

#[test]
fn every_truncation_is_refused() {
    for length in 0..GOLDEN.0.len() {
        match Model::load(&GOLDEN.0[..length]).err() {
            Some(Error::Length { expected, found, .. }) => {
                assert_eq!([expected, found], [GOLDEN.0.len() as u32, length as u32])
            }
            other => assert!(length < 16 && other == Some(Error::NotAPolicy), "{length}: {other:?}"),
        }
    }
}

#[test]
fn every_flipped_bit_is_refused() {
    for bit in 0..8 * GOLDEN.0.len() {
        assert!(refusal(|file| file[bit / 8] ^= 1 << (bit % 8)).is_some(), "bit {bit}");
    }
}

#[test]
fn an_unknown_version_or_layer_is_refused_by_name() {
    assert_eq!(refusal(|file| file[4] = 7), Some(Error::UnknownVersion(7)));
    let error = refusal(|file| {
        let kind = file.windows(6).position(|window| window == b"dense8").unwrap();
        file[kind..kind + 6].copy_from_slice(b"conv2d");
        seal(file);
    });
    assert!(error.unwrap().to_string().contains("no `conv2d` layer"));
}

#[test]
fn misaligned_bytes_are_refused() {
    let shifted = words(&[&[0], &GOLDEN.0].concat());
    let file = &bytemuck::cast_slice::<_, u8>(&shifted)[1..=GOLDEN.0.len()];
    assert_eq!(Model::load(file).err(), Some(Error::Misaligned));
}

#[test]
fn other_sizes_are_refused_with_the_right_ones() {
    for error in [Policy::<4, 2, 64>::load(&GOLDEN.0).err(), Policy::<3, 1, 64>::load(&GOLDEN.0).err()] {
        assert!(matches!(error, Some(Error::Shape { inputs: 3, outputs: 2, .. })), "{error:?}");
    }
    assert_eq!(Policy::<3, 2, 23>::load(&GOLDEN.0).err(), Some(Error::Scratch(24)));
    assert!(Policy::<3, 2, 24>::load(&GOLDEN.0).is_ok());
}

#[test]
fn the_self_test_notices_one_wrong_weight() {
    let mut file = words(&GOLDEN.0);
    let file: &mut [u8] = bytemuck::cast_slice_mut(&mut file);
    let weights = file.windows(3).position(|window| window == [127, 40, -3i8 as u8]).unwrap();
    file[weights] -= 1;
    seal(file);
    assert_eq!(Policy::<3, 2, 24>::load(file).unwrap().self_test(), Err(Error::SelfTest(1)));
}

#[test]
fn whatever_loads_after_damage_under_a_good_crc_still_acts() {
    damage_and_act(&GOLDEN.0);
    damage_and_act(include_bytes!("golden/history-version-1.policy"));
    damage_and_act(include_bytes!("golden/recurrent-version-1.policy"));
}

fn damage_and_act(golden: &[u8]) {
    let (mut rng, mut loaded) = (rand_pcg::Pcg64::seed_from_u64(1), 0);
    for _ in 0..20_000 {
        let mut file = words(golden);
        let file: &mut [u8] = bytemuck::cast_slice_mut(&mut file);
        for _ in 0..rng.random_range(1..4) {
            file[rng.random_range(16..golden.len())] =
                [0, 1, 4, 0x7f, 0x80, 0xff, rng.random()][rng.random_range(0..7)];
        }
        seal(file);
        let Ok(model) = Model::load(file) else { continue };
        let observation: Vec<i32> =
            (0..model.inputs()).map(|_| rng.random::<i32>() >> rng.random_range(0..20)).collect();
        let (mut action, mut scratch) =
            (vec![0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
        model
            .act(&observation, &mut action, &mut scratch, ActOptions::new().sample(&mut Sampler::new(0)))
            .unwrap();
        loaded += 1;
    }
    assert!(loaded > 2000, "only {loaded} loaded");
}
