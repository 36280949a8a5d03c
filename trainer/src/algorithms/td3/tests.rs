//! One whole update against autograd, and the delay.

use rand::SeedableRng;
use simulator::{Field, Spec};
use tch::{Kind, Tensor};

use super::*;
use crate::algorithms::off_policy::tests::update_once;
use crate::nn::oracle::{
    assert_close, assert_stepped_on, both_engines, doubles, model_of, outputs_of, reinitialize, traced,
};
use crate::nn::{Engine, Mlp};

const SAMPLES: usize = 23;
const INPUTS: usize = 5;
const ACTIONS: usize = 3;
const OPTIMIZER: OptimizerSettings = OptimizerSettings::adam(1e-3, f32::INFINITY);

/// Returns a learner whose networks all differ, and a random batch for it.
fn start(engine: Engine, settings: &str, rng: &mut Pcg64) -> (Td3, Transitions) {
    let [observations, actions] =
        [INPUTS, ACTIONS].map(|count| vec![Field::continuous("", "", -1.0, 1.0); count]);
    let spec = Spec::new("", Default::default(), observations, actions);
    let words = format!("hidden=19,13 tau=0.25 {settings}");
    let mut td3 = Td3::new(&mut Context::for_test(&ENTRY, &spec, engine, &words)).unwrap();
    let [first, second] = &mut td3.critics.0;
    for network in [&mut td3.actor, &mut td3.actor_target, &mut first.target, &mut second.target] {
        reinitialize(network, rng);
    }
    let [observations, actions, next_observations, rewards] = [INPUTS, ACTIONS, INPUTS, 1]
        .map(|width| (0..SAMPLES * width).map(|_| rng.random_range(-1.0..1.0)).collect());
    let discounts = (0..SAMPLES).map(|sample| 0.9 * f32::from(sample % 4 != 0)).collect();
    (td3, Transitions { observations, actions, next_observations, rewards, discounts, ..Default::default() })
}

#[test]
fn an_update_descends_the_papers_losses() {
    for engine in both_engines() {
        let case = engine.to_string();
        let mut rng = Pcg64::seed_from_u64(1);
        let (mut td3, batch) = start(engine, "policy_delay=1 target_noise=0.6", &mut rng);
        let [actor, actor_target] = [&td3.actor, &td3.actor_target].map(traced);
        let critics = td3.critics.0.each_ref().map(|critic| traced(&critic.online));
        let targets = td3.critics.0.each_ref().map(|critic| traced(&critic.target));
        let [policy_loss, value_loss, _] = update_once(&mut td3, 0, &batch, OPTIMIZER, &mut rng.clone());

        let rows = |values: &[f32]| doubles(values).view([SAMPLES as i64, -1]);
        let act =
            |parameters, states: &[f32]| outputs_of(model_of(&td3.actor), parameters, &rows(states)).tanh();
        let value = |parameters: &Tensor, states: &[f32], actions: &Tensor| {
            let model: &Mlp = model_of(&td3.critics.0[0].online);
            outputs_of(model, parameters, &Tensor::hstack(&[&rows(states), actions])).view(-1)
        };
        let noise: Vec<f32> = (0..SAMPLES * ACTIONS).map(|_| rng.sample(StandardNormal)).collect();
        let noise = (rows(&noise) * 0.6).clamp(-0.5, 0.5);
        let smoothed = (act(&actor_target, &batch.next_observations) + noise).clamp(-1.0, 1.0);
        let [first, second] =
            targets.each_ref().map(|target| value(target, &batch.next_observations, &smoothed));
        let y = doubles(&batch.rewards) + doubles(&batch.discounts) * first.minimum(&second).detach();
        let losses = critics.each_ref().map(|critic| {
            (value(critic, &batch.observations, &rows(&batch.actions)) - &y).square().mean(Kind::Double) / 2.0
        });
        assert_close(&[value_loss], &((&losses[0] + &losses[1]) / 2.0), &case);
        for (index, critic) in td3.critics.0.iter().enumerate() {
            assert_stepped_on(&critic.online, &losses[index], &critics[index], &case);
            let expected = targets[index].lerp(&traced(&critic.online), 0.25);
            assert_close(&critic.target.parameters().unwrap(), &expected, &case);
        }

        let updated = traced(&td3.critics.0[0].online);
        let loss =
            -value(&updated, &batch.observations, &act(&actor, &batch.observations)).mean(Kind::Double);
        assert_close(&[policy_loss], &loss, &case);
        assert_stepped_on(&td3.actor, &loss, &actor, &case);
        let expected = actor_target.lerp(&traced(&td3.actor), 0.25);
        assert_close(&td3.actor_target.parameters().unwrap(), &expected, &case);
    }
}

#[test]
fn the_actor_and_every_target_move_only_on_each_delayed_update() {
    let mut rng = Pcg64::seed_from_u64(2);
    let (mut td3, batch) = start(both_engines()[0], "policy_delay=3", &mut rng);
    let delayed = |Td3 { actor, actor_target, critics: TwinCritics([first, second]), .. }: &Td3| {
        [actor, actor_target, &first.target, &second.target].map(|network| network.parameters().unwrap())
    };
    for update in 1..=6 {
        let before = delayed(&td3);
        update_once(&mut td3, 0, &batch, OPTIMIZER, &mut rng);
        let moved: Vec<bool> =
            before.iter().zip(delayed(&td3)).map(|(before, after)| *before != after).collect();
        assert_eq!(moved, [update % 3 == 0; 4], "update {update}");
    }
}
