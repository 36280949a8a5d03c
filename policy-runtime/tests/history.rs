//! Policies that remember, against the same network when it is handed its whole history.

mod support;

use policy_runtime::internal::{Blueprint, DenseRow, Model, Operation, Part, Quad, Scale, Stream, Width};
use policy_runtime::{ActOptions, Aligned, Policy};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use support::{AS_IS, blueprint, bytes, plain_inputs};

static GOLDEN: &Aligned<[u8]> = &Aligned(*include_bytes!("golden/history-version-1.policy"));
const COLD_AND_HOT: [i16; 2] = [-50, 70];
const ACTION_PADDING: [i16; 3] = [1, 2, 3];

/// From a value and one of three indices, to one of two indices and a value.
fn network(frames: [usize; 2]) -> Vec<Operation> {
    let mut rng = Pcg64::seed_from_u64(0);
    let row = |_| DenseRow {
        weights: (0..4 * frames[0] + 3 * frames[1]).map(|_| rng.random_range(-100..100)).collect(),
        bias: 0,
        scale: Scale::new(300, 0),
    };
    let dense = Operation::Dense { width: Width::Int8, rows: (0..3).map(row).collect(), relu: false };
    vec![dense, Operation::Argmax { choices: 2, logit_scale: 1.0 }, Operation::Output(vec![AS_IS])]
}

fn remembering(frames: [usize; 2], padding: &[i16]) -> Blueprint<'static> {
    let Operation::Input(scaling) = plain_inputs(1) else { unreachable!() };
    let (value, index) = (Part::Scaled(scaling), |choices| Part::OneHot(vec![COLD_AND_HOT; choices]));
    let mut blueprint = blueprint([vec![plain_inputs(2)], network(frames)].concat());
    blueprint.nodes[0].operation = Operation::Streams([
        Stream { parts: vec![value.clone(), index(3)], frames: frames[0], padding: padding.into() },
        Stream { parts: vec![index(2), value], frames: frames[1], padding: ACTION_PADDING.into() },
    ]);
    blueprint
}

fn one_hot(index: i32, choices: i32) -> impl Iterator<Item = i32> {
    (0..choices).map(move |choice| COLD_AND_HOT[usize::from(choice == index)].into())
}

#[test]
fn the_network_sees_the_latest_frames_of_this_episode() {
    let mut rng = Pcg64::seed_from_u64(1);
    for frames in [[1, 0], [1, 1], [2, 0], [3, 2], [1, 5]] {
        for padding in [&[][..], &[9, -8, 7, 6]] {
            let file = remembering(frames, padding).encode().unwrap();
            let mut policy = Policy::<2, 2, 128>::load(bytes(&file)).unwrap();
            let plain = [vec![plain_inputs(4 * frames[0] + 3 * frames[1])], network(frames)].concat();
            for _episode in 0..2 {
                policy.reset();
                let widen = |frame: &[i16]| frame.iter().map(|&value| value.into()).collect::<Vec<i32>>();
                let (mut seen, mut done) = (Vec::new(), vec![widen(&ACTION_PADDING); frames[1]]);
                for _step in 0..8 {
                    let observation = [rng.random_range(-300..300), rng.random_range(0..3)];
                    let frame: Vec<i32> =
                        [observation[0]].into_iter().chain(one_hot(observation[1], 3)).collect();
                    if seen.is_empty() {
                        seen =
                            vec![if padding.is_empty() { frame.clone() } else { widen(padding) }; frames[0]];
                    }
                    seen.push(frame);
                    let inputs =
                        [&seen[seen.len() - frames[0]..], &done[done.len() - frames[1]..]].concat().concat();
                    let action = policy.act_fixed(&observation).unwrap();
                    assert_eq!(
                        action[..],
                        support::reference::act(&support::chain(plain.clone()), &inputs),
                        "{frames:?}"
                    );
                    done.push(one_hot(action[0], 2).chain([action[1]]).collect());
                }
            }
        }
    }
}

#[test]
fn an_index_past_the_choices_saturates_and_a_nan_changes_no_history() {
    let [mut policy, mut twin] = [(); 2].map(|()| Policy::<2, 2, 128>::load(&GOLDEN.0).unwrap());
    assert!(policy.act(&[f32::NAN, 0.0]).is_err());
    assert_eq!(policy.act(&[0.001, 9.0]), twin.act(&[0.001, 2.0]));
    assert_eq!((policy.saturations(), twin.saturations()), (1, 0));
}

#[test]
fn version_1_remembers_as_it_always_has() {
    let mut blueprint = remembering([3, 2], &[9, -8, 7, 6]);
    blueprint.test_observations = vec![vec![100, 0], vec![-200, 2], vec![50, 1], vec![7, 1]];
    assert_eq!(bytes(&blueprint.encode().unwrap()), &GOLDEN.0);
    let model = Model::load(&GOLDEN.0).unwrap();
    let mut scratch = vec![Quad::default(); model.scratch_quads()];
    model.self_test(&mut [0; 2], &mut scratch).unwrap();
    // Out of its episode, the last vector gives another action.
    let (last, mut action) = (model.test_vectors().last().unwrap(), [0; 2]);
    model.act(last.observation, &mut action, &mut scratch, ActOptions::new()).unwrap();
    assert_ne!(action, last.action);
}
