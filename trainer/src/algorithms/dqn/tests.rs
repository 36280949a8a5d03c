//! One whole update against autograd, and the schedules.

use tch::{Kind, Reduction, Tensor};

use super::*;
use crate::algorithms::off_policy::tests::update_once;
use crate::nn::Engine;
use crate::nn::oracle::{
    assert_close, assert_stepped_on, both_engines, doubles, model_of, outputs_of, reinitialize, traced,
};

const SAMPLES: usize = 23;
const OPTIMIZER: OptimizerSettings = OptimizerSettings::adam(1e-3, f32::INFINITY);

fn start(settings: &str, engine: Engine) -> (Dqn, Transitions, Pcg64) {
    let spec = simulator::make("LunarLander-v2").unwrap().spec();
    let mut context =
        Context::for_test(&ENTRY, &spec, engine, &format!("hidden=19,13 target_every=100 {settings}"));
    let dqn = Dqn::new(&mut context).unwrap();
    let mut rng = context.rng;
    let [observations, next_observations, rewards] =
        [8, 8, 1].map(|width| (0..SAMPLES * width).map(|_| rng.random_range(-2.0..2.0)).collect());
    let actions = (0..SAMPLES).map(|sample| (sample % 4) as f32).collect();
    let discounts = (0..SAMPLES).map(|sample| [0.0, 0.9, 0.81][sample % 3]).collect();
    let next_masks = (0..SAMPLES * 4).map(|choice| choice % 3 != 0).collect();
    (
        dqn,
        Transitions {
            observations,
            actions,
            next_observations,
            rewards,
            discounts,
            next_masks,
            ..Default::default()
        },
        rng,
    )
}

#[test]
fn an_update_descends_the_huber_loss() {
    for (engine, is_double) in both_engines().into_iter().flat_map(|engine| [(engine, false), (engine, true)])
    {
        let (mut dqn, batch, mut rng) = start(&format!("double_q={is_double}"), engine);
        reinitialize(&mut dqn.target, &mut rng);
        let [online, target] = [&dqn.online, &dqn.target].map(traced);
        let [found, ..] = update_once(&mut dqn, 0, &batch, OPTIMIZER, &mut rng);

        let values = |parameters, observations: &[f32]| {
            outputs_of(model_of(&dqn.online), parameters, &doubles(observations))
        };
        let forbidden = Tensor::from_slice(&batch.next_masks).view([-1, 4]).logical_not();
        let choosers = values(if is_double { &online } else { &target }, &batch.next_observations);
        let chosen = choosers.masked_fill(&forbidden, -1e8).argmax(1, true);
        let next = values(&target, &batch.next_observations).gather(1, &chosen, false).view(-1).detach();
        let taken = doubles(&batch.actions).to_kind(Kind::Int64).view([-1, 1]);
        let loss = values(&online, &batch.observations).gather(1, &taken, false).view(-1).huber_loss(
            &(doubles(&batch.rewards) + doubles(&batch.discounts) * next),
            Reduction::Mean,
            1.0,
        );
        let case = format!("double {is_double} with {engine}");
        assert_close(&[found], &loss, &case);
        assert_stepped_on(&dqn.online, &loss, &online, &case);
    }
}

#[test]
fn the_target_stands_still_between_copies() {
    for engine in both_engines() {
        let (mut dqn, batch, mut rng) = start("", engine);
        let mut expected = traced(&dqn.online);
        for (steps, copies) in [(0, false), (99, false), (100, true), (100, false), (199, false), (205, true)]
        {
            if copies {
                expected = traced(&dqn.online);
            }
            update_once(&mut dqn, steps, &batch, OPTIMIZER, &mut rng);
            assert_close(
                &dqn.target.state().unwrap().parameters,
                &expected,
                &format!("step {steps} with {engine}"),
            );
        }
    }
}

#[test]
fn epsilon_falls_over_its_share_of_the_steps_after_the_warm_up() {
    let (mut dqn, ..) =
        start("warmup_steps=100 exploration_fraction=0.2 final_epsilon=0.5", both_engines()[0]);
    dqn.learning_steps.end = 1100;
    assert_eq!([100, 200, 300, 1100].map(|steps| dqn.epsilon(steps)), [1.0, 0.75, 0.5, 0.5]);
}
