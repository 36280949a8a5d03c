//! What goes into the buffer, checked by playing it again.

use rand::SeedableRng;

use super::*;
use crate::algorithms::sac::{self, Sac};
use crate::nn::oracle::both_engines;
use crate::nn::torch::transfer::download;

/// Takes one update on whichever engine the learner is, and returns its metrics.
pub(crate) fn update_once<const N: usize>(
    learner: &mut impl OffPolicyUpdate<N>,
    steps: u64,
    batch: &Transitions,
    optimizer: OptimizerSettings,
    rng: &mut Pcg64,
) -> [f32; N] {
    if learner.actor().engine().is_native() {
        return learner.update(steps, batch, optimizer, rng).unwrap();
    }
    let batch = DeviceTransitions::upload(batch, learner.actor().torch()).unwrap();
    learner
        .update_on_device(steps, &batch, optimizer, rng)
        .unwrap()
        .map(|metric| download(&metric).unwrap()[0])
}

/// Returns transitions from a warm-up of three whole episodes of the pendulum, whose torque is within ±2.
fn warm_up() -> Transitions {
    let make = || simulator::make("Pendulum-v1");
    let mut rng = Pcg64::seed_from_u64(1);
    let mut episodes = VecEnv::new(|copies| (0..copies).map(|_| make()).collect(), 1, 1, &mut rng).unwrap();
    let context =
        Context::for_test(&sac::ENTRY, episodes.spec(), both_engines()[0], "envs=1 warmup_steps=600");
    let mut sac = OffPolicy::<Sac, _>::new(context).unwrap();
    while episodes.steps() < 600 {
        sac.iterate(&mut episodes).unwrap();
    }
    let mut drawn = Transitions::default();
    sac.replay.draw(10_000, Lookahead { steps: 1, gamma: 0.5 }, &mut rng, &mut drawn).unwrap();
    drawn
}

#[test]
fn warm_up_actions_are_stored_scaled_and_each_leads_to_the_observation_beside_it() {
    let drawn = warm_up();
    assert!(
        drawn.actions.iter().all(|action| action.abs() <= 1.0)
            && drawn.actions.iter().any(|&action| action > 0.9)
    );
    for ((before, after), action) in
        drawn.observations.chunks(3).zip(drawn.next_observations.chunks(3)).zip(&drawn.actions)
    {
        // The first observation of the next episode would not obey the pendulum's law.
        let speed = (before[2] + 0.05 * (15.0 * before[1] + 3.0 * 2.0 * action)).clamp(-8.0, 8.0);
        assert!((speed - after[2]).abs() < 1e-4, "{before:?} and {action} give {after:?}");
    }
}

#[test]
fn a_time_limit_keeps_its_discount() {
    assert!(warm_up().discounts.iter().all(|&discount| discount == 0.5));
}

#[test]
fn gradient_steps_come_in_bursts_after_the_warm_up() {
    let settings = OffPolicySettings {
        buffer_size: 1,
        warmup_steps: 1000,
        updates_per_step: 0.5,
        train_every: 256,
        n_step: 1,
    };
    assert_eq!([0, 1255, 1256, 1511, 1512].map(|steps| settings.updates(steps)), [0, 0, 128, 128, 256]);
}
