//! Graphs with branches, joins and state: their arithmetic, and where their values lie in the scratch.

mod support;

use std::collections::BTreeSet;

use policy_runtime::internal::{Blueprint, Model, Node, Operation, Quad, Width, affine, norm, seal};
use policy_runtime::{ActOptions, Aligned};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use support::{
    AS_IS, blueprint, bytes, chain, doubling, graph, graph_blueprint, plain_inputs, push, random, reference,
};

static GOLDEN: &Aligned<[u8]> = &Aligned(*include_bytes!("golden/graph-version-1.policy"));

/// Returns a random graph, with an episode as its self-test.
fn with_episode(seed: u64, operations: usize, extremes: f64) -> Blueprint<'static> {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut blueprint = graph_blueprint(graph::network(&mut rng, operations, extremes));
    blueprint.test_observations = (0..6).map(|_| random::observation(&mut rng, &blueprint.nodes)).collect();
    blueprint
}

fn assert_acts_as_specified(blueprint: &Blueprint, case: &str) {
    let file = blueprint.encode().unwrap();
    let actions: Vec<_> =
        Model::load(bytes(&file)).unwrap().test_vectors().map(|vector| vector.action).collect();
    assert_eq!(actions, reference::play(&blueprint.nodes, &blueprint.test_observations), "{case}");
}

#[test]
fn random_graphs_give_the_reference_bits_through_an_episode() {
    for seed in 0..600 {
        let mut blueprint = with_episode(seed, 1 + seed as usize % 14, [0.0, 0.3][seed as usize % 2]);
        assert_acts_as_specified(&blueprint, &format!("seed {seed}"));
        // With only the last value in the action, the others make room or are changed in place.
        let ends =
            blueprint.nodes.iter().rposition(|node| matches!(node.operation, Operation::Gather(_))).unwrap();
        let Node { operation: Operation::Gather(sources), inputs } = &mut blueprint.nodes[ends] else {
            unreachable!()
        };
        let last = sources[sources.len() - 1].unwrap()[1];
        (*inputs, *sources) = (
            vec![inputs[inputs.len() - 1]],
            (0..sources.len() as u32).map(|index| Some([0, index % (last + 1)])).collect(),
        );
        assert_acts_as_specified(&blueprint, &format!("seed {seed}, with one value"));
    }
}

#[test]
fn the_longest_and_the_flattest_rows_are_normalised_without_overflow() {
    let column = norm::Column { bias: 0, gain: 1 << 10, shift: 7 };
    for (length, is_centred) in [(norm::MAX_LENGTH, true), (norm::MAX_LENGTH, false), (1, true), (2, true)] {
        let layer = Operation::Layer(norm::encode(&vec![column; length], 1, is_centred, false));
        let mut blueprint =
            blueprint(vec![plain_inputs(length), layer, Operation::Output(vec![AS_IS; length])]);
        let row = |first: i32, rest: i32| [vec![first], vec![rest; length - 1]].concat();
        blueprint.test_observations =
            vec![row(32766, -32766), row(-32766, -32766), row(1, 0), row(0, 0), row(32766, 0)];
        assert_acts_as_specified(&blueprint, &format!("{length} values"));
        // One value among zeros has the root of the length, or of one less, times 256.
        let lone = reference::act(&blueprint.nodes, &row(32766, 0))[0];
        assert!(
            (f64::from(lone) - 256.0 * ((length - usize::from(is_centred)) as f64).sqrt()).abs() <= 2.0,
            "{lone}"
        );
    }
}

#[test]
fn a_value_keeps_its_place_only_while_it_is_needed() {
    let scratch = |nodes: Vec<Node>| {
        4 * Model::load(bytes(&graph_blueprint(nodes).encode().unwrap())).unwrap().scratch_quads()
    };
    let mut rng = Pcg64::seed_from_u64(0);
    let mut nodes = chain(vec![plain_inputs(64)]);
    for _ in 0..10 {
        let input = nodes.len() - 1;
        let hidden = push(&mut nodes, support::recurrent::dense(&mut rng, 64, 128), &[input]);
        let output = push(&mut nodes, support::recurrent::dense(&mut rng, 128, 64), &[hidden]);
        push(&mut nodes, Operation::Add(vec![[1 << 13; 2]]), &[input, output]);
    }
    support::then(&mut nodes, Operation::Output(vec![AS_IS; 64]));
    assert_eq!(scratch(nodes), 64 + 128 + 64);
}

#[test]
fn a_clamp_is_counted_unless_it_is_the_networks_own_or_its_reader_levels_off() {
    let counted = |nodes: Vec<Node>| {
        let file = graph_blueprint(nodes).encode().unwrap();
        let model = Model::load(bytes(&file)).unwrap();
        let (mut action, mut scratch) =
            (vec![0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
        model.act_counting(&[20_000], &mut action, &mut scratch, ActOptions::new()).unwrap().layers
    };
    for (high, expected) in [(30_000, 0), (i16::MAX, 1)] {
        let twice =
            affine::encode(&[affine::Channel { gains: [2; 2], bias: 0, shift: 0, bounds: [0, high] }]);
        assert_eq!(
            counted(chain(vec![plain_inputs(1), Operation::Layer(twice), Operation::Output(vec![AS_IS])])),
            expected
        );
    }
    // A level table excuses the layer before it only if that is the one that it reads.
    for (source, expected) in [(1, 0), (0, 1)] {
        let mut nodes = chain(vec![plain_inputs(1), doubling(Width::Int8, false, 0)]);
        let level = push(&mut nodes, Operation::Table(vec![7; 17]), &[source]);
        push(&mut nodes, Operation::Output(vec![AS_IS]), &[level]);
        assert_eq!(counted(nodes), expected);
    }
}

#[test]
fn the_stored_graph_has_every_kind_of_its_feature_and_acts_as_it_always_has() {
    let model = Model::load(&GOLDEN.0).unwrap();
    model
        .self_test(&mut vec![0; model.outputs()], &mut vec![Quad::default(); model.scratch_quads()])
        .unwrap();
    let kinds: BTreeSet<String> = model.layers().iter().map(|layer| layer.kind().to_string()).collect();
    for kind in ["add", "affine", "copy", "gather", "grouped", "multiply", "norm", "phase"] {
        assert!(kinds.contains(kind), "{kind} is not among {kinds:?}");
    }
    assert!(model.remembers() && model.test_vectors().count() == 6);
}

#[test]
fn whatever_damage_the_loader_accepts_still_acts() {
    let (mut rng, mut accepted) = (Pcg64::seed_from_u64(0), 0);
    for _ in 0..10_000 {
        let mut words: Vec<u32> = bytemuck::cast_slice(&GOLDEN.0).to_vec();
        let halves: &mut [u16] = bytemuck::cast_slice_mut(&mut words);
        for _ in 0..rng.random_range(1..=3) {
            let half = &mut halves[rng.random_range(8..GOLDEN.0.len() / 2)];
            *half = [0, 1, u16::MAX, half.wrapping_add(1), half.wrapping_sub(4), rng.random()]
                [rng.random_range(0..6)];
        }
        seal(bytemuck::cast_slice_mut(&mut words));
        if let Ok(model) = Model::load(bytes(&words)) {
            let (mut action, mut scratch) =
                (vec![0; model.outputs()], vec![Quad([i16::MIN; 4]); model.scratch_quads()]);
            model
                .act(&vec![rng.random::<i32>(); model.inputs()], &mut action, &mut scratch, ActOptions::new())
                .unwrap();
            accepted += 1;
        }
    }
    assert!((1000..9000).contains(&accepted), "{accepted}");
}
