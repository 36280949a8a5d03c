//! Tests of the graphs, the mechanisms and the episodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::laws::Layer;
use super::*;
use crate::{Env, Step};

const GRAPHS: [Graph; 4] = [Graph::Chain, Graph::Collider, Graph::Jungle, Graph::Full];

fn world(graph: Graph, mode: Mode) -> World {
    World { graph, mode, ..World::default() }
}

fn bench(world: World) -> Box<dyn Env> {
    ChemistryEnv::boxed(Arc::new(Laws::new(world)))
}

fn painted(laws: &Laws, before: [u8; 5], action: (usize, u8)) -> [u8; 5] {
    let mut state = Colours::default();
    state[..5].copy_from_slice(&before);
    laws.paint(&mut state, action, laws.world.mode);
    state[..5].try_into().unwrap()
}

/// Each object likes best the colour that most of its parents have, and otherwise the highest.
fn conformists(graph: Graph) -> Laws {
    let is_same = |inputs: usize| (0..5 * inputs).map(move |index| f32::from(index / inputs == index % 5));
    let counting = || Layer { weights: is_same(25).collect(), biases: vec![0.0; 5] };
    let scoring = || Layer { weights: is_same(5).collect(), biases: vec![0.0, 0.1, 0.2, 0.3, 0.4] };
    Laws { world: world(graph, Mode::Iid), mechanisms: (0..5).map(|_| [counting(), scoring()]).collect() }
}

#[test]
fn the_graphs_have_their_published_edges() {
    let [chain, collider, jungle, full] = GRAPHS.map(|graph| world(graph, Mode::Iid).edges());
    assert_eq!(chain.pairs(), [[0, 1], [1, 2], [2, 3], [3, 4]]);
    assert_eq!(collider.pairs(), [[0, 4], [1, 4], [2, 4], [3, 4]]);
    assert_eq!(jungle.pairs(), [[0, 1], [0, 2], [0, 3], [0, 4], [1, 3], [1, 4]]);
    assert!(full.pairs().len() == 10 && full.pairs().iter().all(|[parent, child]| parent < child));
    assert_eq!((chain.downstream(0b00100), jungle.downstream(0b00010)), (0b11100, 0b11010));
    assert_eq!(chain.distance(&collider), 6);
}

#[test]
fn a_child_takes_its_best_colour_but_the_one_that_it_has() {
    let chain = conformists(Graph::Chain);
    // The grandchild stays.
    assert_eq!(painted(&chain, [0, 1, 2, 3, 4], (1, 3)), [0, 3, 3, 3, 4]);
    // Painting changes nothing, and still the child has to move on.
    assert_eq!(painted(&chain, [0, 3, 3, 3, 4], (1, 3)), [0, 3, 4, 3, 4]);
    assert_eq!(painted(&chain, [0, 1, 2, 3, 4], (4, 0)), [0, 1, 2, 3, 0]);
    // Object 3 follows the new 2s of both its parents. With object 1's old 4 it would take that.
    assert_eq!(painted(&conformists(Graph::Jungle), [0, 4, 2, 0, 2], (0, 2)), [2, 2, 4, 2, 4]);
    assert_eq!(chain.start(0, Mode::Iid)[..5], [0, 4, 4, 4, 4]);
}

#[test]
fn a_shifted_child_sums_its_parents_and_need_not_change() {
    let [chain, collider, jungle, full] = GRAPHS.map(|graph| Laws::new(world(graph, Mode::OodS)));
    assert_eq!(painted(&chain, [0, 1, 2, 3, 4], (1, 1)), [0, 1, 2, 3, 4]);
    assert_eq!(painted(&collider, [1, 2, 3, 4, 0], (0, 0)), [0, 2, 3, 4, 3]);
    assert_eq!(painted(&jungle, [0, 0, 0, 0, 0], (0, 2)), [2, 3, 3, 2, 2]);
    assert_eq!(painted(&full, [4, 4, 4, 4, 4], (1, 0)), [4, 0, 1, 3, 2]);
    assert_eq!(collider.start(3, Mode::OodS)[..5], [3, 0, 0, 0, 2]);
}

#[test]
fn painting_the_objects_in_causal_order_always_succeeds() {
    let sizes = [(5, 5), (2, 2), (10, 3)].map(|(objects, colours)| Size { objects, colours });
    let worlds = GRAPHS.into_iter().flat_map(|graph| [Mode::Iid, Mode::OodS].map(|mode| world(graph, mode)));
    let worlds = worlds.flat_map(|world| sizes.map(|size| World { size, ..world }));
    for world in worlds.flat_map(|world| [false, true].map(|is_shuffled| World { is_shuffled, ..world })) {
        let size = world.size;
        let mut env = bench(world);
        let mut observation = vec![0.0; 2 * size.objects];
        for seed in 0..1000 {
            env.reset(seed, &mut observation).unwrap();
            let [_, goal] = size.read(&observation);
            let paint = |object: usize| {
                let action = object * size.colours + usize::from(goal[object]);
                env.step(&[action as f32], &mut observation).unwrap()
            };
            let last = world.causal_order().into_iter().map(paint).find(Step::is_last);
            assert_eq!(last, Some(Step::new(1.0, true, false)), "{world:?} {seed}");
        }
        assert_eq!(world.edges().pairs().iter().any(|[parent, child]| parent > child), world.is_shuffled);
    }
}

#[test]
fn an_episode_has_one_of_five_starts_and_at_most_eleven_steps() {
    let (mut env, mut observation) = (bench(world(Graph::Full, Mode::Iid)), [0.0; 10]);
    let mut starts = BTreeSet::new();
    for seed in 0..200 {
        env.reset(seed, &mut observation).unwrap();
        assert!(!observation[1..5].contains(&0.0));
        starts.insert(World::default().size.read(&observation)[0]);
    }
    assert_eq!(starts.len(), 5);
    let wrong = (observation[9] + 1.0) % 5.0;
    for step in 1..=11 {
        assert_eq!(env.step(&[20.0 + wrong], &mut observation).unwrap(), Step::new(0.0, false, step == 11));
    }
}

#[test]
fn only_test_episodes_are_shifted() {
    let first = |mode, is_coached: bool| {
        let (mut env, mut observation) = (bench(world(Graph::Jungle, mode)), [0.0; 10]);
        is_coached.then(|| env.set_progress(0.0));
        env.reset(3, &mut observation).unwrap();
        observation
    };
    assert_eq!(first(Mode::OodS, true), first(Mode::Iid, false));
    let shifted = first(Mode::OodS, false);
    assert!(shifted != first(Mode::Iid, false) && shifted[5..].iter().all(|&colour| colour == shifted[5]));
}
