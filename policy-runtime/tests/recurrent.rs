//! Recurrent layers against the wide-integer reference.

mod support;

use policy_runtime::internal::{Blueprint, MAX_LEFT_SHIFT, Model, Operation, Quad};
use policy_runtime::{ActOptions, Aligned, Error};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use support::{bytes, graph_blueprint, random, recurrent, reference};

static GOLDEN: &Aligned<[u8]> = &Aligned(*include_bytes!("golden/recurrent-version-1.policy"));

/// With an episode as its self-test.
fn with_episode(seed: u64) -> Blueprint<'static> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut blueprint = graph_blueprint(recurrent::network(&mut rng, seed % 2 == 1));
    blueprint.test_observations = (0..12).map(|_| random::observation(&mut rng, &blueprint.nodes)).collect();
    blueprint
}

#[test]
fn random_networks_give_the_reference_bits_through_an_episode() {
    for seed in 0..200 {
        let blueprint = with_episode(seed);
        let file = blueprint.encode().unwrap();
        let actions: Vec<_> =
            Model::load(bytes(&file)).unwrap().test_vectors().map(|vector| vector.action).collect();
        assert_eq!(actions, reference::play(&blueprint.nodes, &blueprint.test_observations), "seed {seed}");
    }
}

#[test]
fn a_state_of_any_bits_cannot_overflow() {
    for (seed, fill) in (0..40).zip([i16::MIN, i16::MAX].into_iter().cycle()) {
        let blueprint = with_episode(seed / 2);
        let file = blueprint.encode().unwrap();
        let model = Model::load(bytes(&file)).unwrap();
        let (mut action, mut scratch) =
            (vec![0; model.outputs()], vec![Quad([fill; 4]); model.scratch_quads()]);
        assert!(
            model.act(&blueprint.test_observations[0], &mut action, &mut scratch, ActOptions::new()).is_ok()
        );
    }
}

#[test]
fn a_lift_or_a_table_past_its_limit_is_refused() {
    for (left_shift, end) in [(MAX_LEFT_SHIFT + 1, 32768), (MAX_LEFT_SHIFT, 32769)] {
        let mut blueprint = with_episode(0);
        let Operation::Recurrent(recurrence) = &mut blueprint.nodes[2].operation else { unreachable!() };
        (recurrence.left_shifts[1], recurrence.table[7]) = (left_shift, end);
        assert_eq!(blueprint.encode(), Err(Error::InvalidLayer(3)));
    }
}

#[test]
fn version_1_remembers_as_it_always_has() {
    let model = Model::load(&GOLDEN.0).unwrap();
    let kinds: Vec<_> = model.layers().iter().map(|layer| layer.kind().to_string()).collect();
    assert!(["gru", "lstm", "modulate"].iter().all(|kind| kinds.contains(&kind.to_string())), "{kinds:?}");
    let (mut action, mut scratch) = (vec![0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
    model.self_test(&mut action, &mut scratch).unwrap();
    // Out of its episode, the last vector gives another action.
    let last = model.test_vectors().last().unwrap();
    model.act(last.observation, &mut action, &mut scratch, ActOptions::new()).unwrap();
    assert_ne!(action, last.action);
}
