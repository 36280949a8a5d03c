//! Holds the copies that step in SIMD lanes to the bits of a copy that steps alone.

use pulp::Arch;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::NativeFamily;
use super::family::Made;
use super::flight::{crazyflie, quadrotor};
use super::lanes::Lane;
use super::lunar_lander;
use crate::batch::{Batch, Transitions};
use crate::family::{Family, Request};
use crate::physics::Queue;
use crate::setup::Setup;
use crate::view::View;
use crate::wrappers::conditions::Conditions;
use crate::{Env, Step};

/// This fills the widest vector, and leaves a part of the next.
const COPIES: usize = 21;

fn instruction_sets() -> impl Iterator<Item = Arch> {
    #[cfg(target_arch = "x86_64")]
    let narrower = pulp::x86::V3::try_new().map(Arch::V3);
    #[cfg(not(target_arch = "x86_64"))]
    let narrower = None;
    [Arch::Scalar, Arch::new()].into_iter().chain(narrower)
}

fn assert_same_bits(together: Vec<Box<dyn Env>>, mut alone: Vec<Box<dyn Env>>) {
    let mut batch = Batch::new(together);
    let spec = batch.spec().clone();
    let width = spec.observations.len();
    let mut rng = Pcg64::seed_from_u64(1);
    let mut observations = vec![0.0; COPIES * width];
    let mut expected = observations.clone();
    let mut steps = [Step::new(0.0, true, false); COPIES];
    let mut episodes = 0;
    for time in 0..600 {
        for copy in (0..COPIES).filter(|&copy| steps[copy].is_last()) {
            episodes += 1;
            batch.start(copy, episodes, &mut observations[copy * width..][..width]).unwrap();
            alone[copy].reset(episodes, &mut expected[copy * width..][..width]).unwrap();
        }
        assert_eq!(observations, expected, "{}", spec.id);
        // A lander that brakes its fall comes to rest on its legs, where its solver runs in lanes.
        let mut act = |seen: &[f32]| match spec.actions.len() {
            1 if seen[3] < -0.1 - 0.5 * seen[1] && seen[6] + seen[7] == 0.0 => vec![2.0],
            1 => vec![if seen[4] + seen[5] > 0.0 { 3.0 } else { 1.0 }],
            count => (0..count).map(|_| rng.random_range(-1.2..1.2)).collect(),
        };
        let actions: Vec<f32> = observations.chunks(width).flat_map(&mut act).collect();
        let transitions =
            Transitions { actions: &actions, observations: &mut observations, steps: &mut steps };
        if time % 2 == 0 { batch.step(transitions) } else { batch.step_sequentially(transitions) }.unwrap();
        let rows = actions.chunks(spec.actions.len()).zip(expected.chunks_mut(width));
        let own: Vec<Step> =
            alone.iter_mut().zip(rows).map(|(env, (action, seen))| env.step(action, seen).unwrap()).collect();
        assert_eq!(own, steps, "{}", spec.id);
        assert!(
            observations.iter().map(|value| value.to_bits()).eq(expected.iter().map(|value| value.to_bits()))
        );
    }
    assert!(episodes > COPIES as u64, "some episodes must end");
}

fn check_every_width<P, O: Default>(places: fn(usize, Arch) -> Vec<P>, make: fn(&O, P) -> Made) {
    let copies =
        |count, arch| places(count, arch).into_iter().map(|place| make(&O::default(), place).unwrap());
    for arch in instruction_sets() {
        assert_same_bits(copies(COPIES, arch).collect(), (0..COPIES).flat_map(|_| copies(1, arch)).collect());
    }
}

#[test]
fn a_lane_of_any_width_has_the_bits_of_a_lone_copy() {
    check_every_width(Lane::for_copies::<quadrotor::Quadrotor>, quadrotor::make);
    check_every_width(Lane::for_copies::<crazyflie::Crazyflie>, crazyflie::make);
    check_every_width(Queue::for_copies, lunar_lander::make);
}

#[test]
fn a_lane_keeps_those_bits_behind_delays_repeats_and_drawn_arguments() {
    for (id, range) in [(crazyflie::ID, "mass=0.02..0.04"), (lunar_lander::ID, "gravity=-11.0..-8.0")] {
        let mut setup = Setup {
            randomize: vec![range.into(), "action_delay=0..2".into()],
            conditions: Conditions { action_repeat: Some(2), ..Conditions::default() },
            hides_marked_fields: true,
            ..Setup::default()
        };
        let request =
            Request { id, env_arg: &[], conditions: &setup.conditions, period: None, notify: &drop };
        let source = NativeFamily.open(&request).unwrap();
        let view = View::new(source.adapter().unwrap().encoding.spec, &mut setup).unwrap();
        let copies = |count| source.copies(count, 1).unwrap().into_iter().map(|env| view.wrap(env));
        assert_same_bits(copies(COPIES).collect(), (0..COPIES).flat_map(|_| copies(1)).collect());
    }
}
