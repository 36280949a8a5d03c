//! One whole update against autograd, on the losses as the paper writes them.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use simulator::{Field, Spec};
use tch::{Kind, Tensor};

use super::squashed::LOG_STD_RANGE;
use super::*;
use crate::algorithms::off_policy::tests::update_once;
use crate::nn::oracle::{
    assert_close, assert_stepped_on, both_engines, doubles, model_of, outputs_of, reinitialize, traced,
};
use crate::nn::{Mlp, Model, NetworkState};

const SAMPLES: usize = 23;
const INPUTS: usize = 5;
const ACTIONS: usize = 3;
const TEMPERATURE: f64 = 0.3;
const TAU: f64 = 0.25;
const OPTIMIZER: OptimizerSettings = OptimizerSettings::adam(1e-3, f32::INFINITY);

/// Draws an action for each row, and its log-probability.
fn draw(rows: &Tensor, rng: &mut Pcg64) -> (Tensor, Tensor) {
    let noise: Vec<f32> = (0..SAMPLES * ACTIONS).map(|_| rng.sample(StandardNormal)).collect();
    let [mean, log_std] = [0, ACTIONS].map(|start| rows.narrow(1, start as i64, ACTIONS as i64));
    let std = log_std.clamp(f64::from(*LOG_STD_RANGE.start()), f64::from(*LOG_STD_RANGE.end())).exp();
    let unsquashed = &mean + &std * doubles(&noise).view_as(&mean);
    let density =
        (-((&unsquashed - mean) / &std).square() / 2.0).exp() / (std * std::f64::consts::TAU.sqrt());
    let grad = unsquashed.cosh().square().reciprocal();
    (unsquashed.tanh(), (density / grad).log().sum_dim_intlist(1, false, Kind::Double))
}

#[test]
fn an_update_descends_the_papers_three_losses() {
    for (engine, activation) in
        both_engines().into_iter().flat_map(|engine| [(engine, "relu"), (engine, "tanh")])
    {
        let case = format!("{activation} with {engine}");
        let mut rng = Pcg64::seed_from_u64(1);
        let [observations, actions] =
            [INPUTS, ACTIONS].map(|count| vec![Field::continuous("", "", -1.0, 1.0); count]);
        let spec = Spec::new("", std::time::Duration::ZERO, observations, actions);
        let settings =
            format!("hidden=19,13 activation={activation} initial_temperature={TEMPERATURE} tau={TAU}");
        let mut learner = Sac::new(&mut Context::for_test(&ENTRY, &spec, engine, &settings)).unwrap();
        let actor_shape = model_of::<Mlp>(&learner.actor).clone();
        let critic_shape = model_of::<Mlp>(&learner.critics.0[0].online).clone();
        // The targets differ from their critics, and one log standard deviation falls on both sides of its limit.
        let mut bold = actor_shape.initial_parameters(Init::VALUE, &mut rng);
        *bold.last_mut().unwrap() = *LOG_STD_RANGE.end();
        learner.actor.set_state(&NetworkState::untrained(bold)).unwrap();
        learner.critics.0.iter_mut().for_each(|critic| reinitialize(&mut critic.target, &mut rng));
        let [observations, actions, next_observations, rewards] = [INPUTS, ACTIONS, INPUTS, 1]
            .map(|width| (0..SAMPLES * width).map(|_| rng.random_range(-1.0..1.0)).collect());
        let discounts = (0..SAMPLES).map(|sample| 0.9 * f32::from(sample % 4 != 0)).collect();
        let batch = Transitions {
            observations,
            actions,
            next_observations,
            rewards,
            discounts,
            ..Default::default()
        };

        let actor = traced(&learner.actor);
        let critics = learner.critics.0.each_ref().map(|critic| traced(&critic.online));
        let targets = learner.critics.0.each_ref().map(|critic| traced(&critic.target));
        let [policy_loss, value_loss, entropy, _] =
            update_once(&mut learner, 0, &batch, OPTIMIZER, &mut rng.clone());

        let rows = |values: &[f32]| doubles(values).view([SAMPLES as i64, -1]);
        let value = |critic: &Tensor, observations: &[f32], actions: &Tensor| {
            outputs_of(&critic_shape, critic, &Tensor::hstack(&[&rows(observations), actions])).view(-1)
        };
        let mut soft_value = |[first, second]: &[Tensor; 2], observations: &[f32]| {
            let (actions, log_probabilities) =
                draw(&outputs_of(&actor_shape, &actor, &rows(observations)), &mut rng);
            let least = value(first, observations, &actions).minimum(&value(second, observations, &actions));
            (least - &log_probabilities * TEMPERATURE, -log_probabilities.mean(Kind::Double).detach())
        };
        let goal = doubles(&batch.rewards)
            + doubles(&batch.discounts) * soft_value(&targets, &batch.next_observations).0.detach();
        let losses = critics.each_ref().map(|critic| {
            (value(critic, &batch.observations, &rows(&batch.actions)) - &goal).square().mean(Kind::Double)
                / 2.0
        });
        let updated = learner.critics.0.each_ref().map(|critic| traced(&critic.online));
        for (index, critic) in learner.critics.0.iter().enumerate() {
            assert_stepped_on(&critic.online, &losses[index], &critics[index], &case);
            assert_close(
                &critic.target.state().unwrap().parameters,
                &targets[index].lerp(&updated[index], TAU),
                &case,
            );
        }
        assert_close(&[value_loss], &((&losses[0] + &losses[1]) / 2.0), &case);

        let (soft_values, expected_entropy) = soft_value(&updated, &batch.observations);
        let loss = -soft_values.mean(Kind::Double);
        assert_stepped_on(&learner.actor, &loss, &actor, &case);
        assert_close(&[policy_loss, entropy], &Tensor::stack(&[&loss, &expected_entropy], 0), &case);

        let log_temperature = Tensor::from(TEMPERATURE.ln()).set_requires_grad(true);
        (log_temperature.exp() * (expected_entropy + ACTIONS as f64)).backward();
        let mut checkpoint = Checkpoint::default();
        learner.save(&mut checkpoint).unwrap();
        let moment =
            checkpoint.get::<serde_json::Value>("log_temperature").unwrap()["moments"][0].as_f64().unwrap();
        assert_close(&[moment as f32], &(log_temperature.grad() * 0.1), &case);
    }
}

#[test]
fn a_discrete_update_descends_the_expected_losses_over_the_allowed_choices() {
    const CHOICES: usize = 4;
    for engine in both_engines() {
        let case = engine.to_string();
        let mut rng = Pcg64::seed_from_u64(1);
        let observations = vec![Field::continuous("", "", -1.0, 1.0); INPUTS];
        let spec = Spec::new("", std::time::Duration::ZERO, observations, vec![Field::discrete("", 4)]);
        let settings = format!("hidden=19,13 initial_temperature={TEMPERATURE}");
        let mut learner = Sac::new(&mut Context::for_test(&ENTRY, &spec, engine, &settings)).unwrap();
        let shape = model_of::<Mlp>(&learner.actor).clone();
        reinitialize(&mut learner.actor, &mut rng);
        learner.critics.0.iter_mut().for_each(|critic| reinitialize(&mut critic.target, &mut rng));
        let [observations, next_observations, rewards] = [INPUTS, INPUTS, 1]
            .map(|width| (0..SAMPLES * width).map(|_| rng.random_range(-1.0..1.0)).collect());
        let [masks, next_masks] =
            [5, 7].map(|gap| (0..SAMPLES * CHOICES).map(|place| place % gap > 0).collect());
        let batch = Transitions {
            observations,
            actions: (0..SAMPLES).map(|sample| (sample % CHOICES) as f32).collect(),
            next_observations,
            rewards,
            discounts: (0..SAMPLES).map(|sample| 0.9 * f32::from(sample % 4 != 0)).collect(),
            masks,
            next_masks,
            ..Default::default()
        };

        let actor = traced(&learner.actor);
        let critics = learner.critics.0.each_ref().map(|critic| traced(&critic.online));
        let targets = learner.critics.0.each_ref().map(|critic| traced(&critic.target));
        update_once(&mut learner, 0, &batch, OPTIMIZER, &mut rng);

        let rows =
            |network: &Tensor, observations: &[f32]| outputs_of(&shape, network, &doubles(observations));
        let soft_value = |[first, second]: &[Tensor; 2], observations: &[f32], masks: &[bool]| {
            let forbidden = Tensor::from_slice(masks).view([SAMPLES as i64, -1]).logical_not();
            let logs = rows(&actor, observations).masked_fill(&forbidden, -1e3).log_softmax(1, Kind::Double);
            let least = rows(first, observations).minimum(&rows(second, observations));
            (logs.exp() * (least - logs * TEMPERATURE)).sum_dim_intlist(1, false, Kind::Double)
        };
        let later = soft_value(&targets, &batch.next_observations, &batch.next_masks).detach();
        let goal = doubles(&batch.rewards) + doubles(&batch.discounts) * later;
        let taken = doubles(&batch.actions).to_kind(Kind::Int64).view([-1, 1]);
        for (critic, before) in learner.critics.0.iter().zip(&critics) {
            let errors = rows(before, &batch.observations).gather(1, &taken, false).view(-1) - &goal;
            assert_stepped_on(&critic.online, &(errors.square().mean(Kind::Double) / 2.0), before, &case);
        }
        let updated = learner.critics.0.each_ref().map(|critic| traced(&critic.online));
        let loss = -soft_value(&updated, &batch.observations, &batch.masks).mean(Kind::Double);
        assert_stepped_on(&learner.actor, &loss, &actor, &case);
    }
}

#[test]
fn the_actor_waits_for_its_delay_and_the_critics_keep_a_rate_of_their_own() {
    for action in [Field::continuous("", "", -1.0, 1.0), Field::discrete("", 2)] {
        let spec =
            Spec::new("", Default::default(), vec![Field::continuous("", "", -1.0, 1.0)], vec![action]);
        let settings = "hidden=4 policy_delay=3 learning_rate=0.001 value_learning_rate=0.004";
        let mut learner =
            Sac::new(&mut Context::for_test(&ENTRY, &spec, both_engines()[0], settings)).unwrap();
        let [observations, actions, next_observations, rewards, discounts] =
            [0.5, 1.0, -0.5, 9.0, 0.9].map(|value| vec![value]);
        let batch = Transitions {
            observations,
            actions,
            next_observations,
            rewards,
            discounts,
            ..Default::default()
        };
        let optimizer = OptimizerSettings::adam(0.001, f32::INFINITY);
        let parameters = |learner: &Sac| {
            let [actor, critic] =
                [&learner.actor, &learner.critics.0[1].online].map(|network| network.parameters().unwrap());
            [actor, vec![learner.log_temperature.value], critic]
        };
        for update in 0..7 {
            let before = parameters(&learner);
            update_once(&mut learner, 0, &batch, optimizer, &mut Pcg64::seed_from_u64(1));
            let moves = before.iter().zip(parameters(&learner)).map(|(before, after)| {
                before.iter().zip(after).map(|(before, after)| (after - before).abs()).fold(0.0, f32::max)
            });
            let moves: Vec<f32> = moves.collect();
            assert!(
                moves.iter().map(|&moved| moved > 0.0).eq([update % 3 == 0, update % 3 == 0, true]),
                "{update}"
            );
            // Adam's first step is as long as its rate.
            assert!(
                update > 0 || (moves[0] - 0.001).abs() < 2e-5 && (moves[2] - 0.004).abs() < 2e-5,
                "{moves:?}"
            );
        }
    }
}
