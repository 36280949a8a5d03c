//! One whole update against autograd, and the schedules.

use rand::SeedableRng;
use tch::{Kind, Reduction, Tensor};

use super::*;
use crate::oracle::{assert_close, assert_descended, both_engines, doubles, outputs_of, traced};

const SAMPLES: usize = 23;

fn start(settings: &str, engine: Engine) -> (Config, Dqn, Transitions, Pcg64) {
    let (spec, mut rng) = (simulator::make("LunarLander-v2").unwrap().spec(), Pcg64::seed_from_u64(1));
    let config = Config::of(
        &spec,
        &format!("algo=dqn hidden=19,13 max_gradient_norm=inf target_every=100 {settings}"),
    );
    let dqn = Dqn::new(&config, &spec, engine, &mut rng).unwrap();
    let [observations, next_observations, rewards] =
        [8, 8, 1].map(|width| (0..SAMPLES * width).map(|_| rng.random_range(-2.0..2.0)).collect());
    let actions = (0..SAMPLES).map(|sample| (sample % 4) as f32).collect();
    let discounts = (0..SAMPLES).map(|sample| [0.0, 0.9, 0.81][sample % 3]).collect();
    let next_masks = (0..SAMPLES * 4).map(|choice| choice % 3 != 0).collect();
    (
        config,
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
        let (config, mut dqn, batch, mut rng) = start(&format!("double_q={is_double}"), engine);
        let other = dqn.shape.untrained(1.0, 0.0, &mut rng);
        dqn.target = dqn.shape.network(engine, &other).unwrap();
        let [online, target] = [&dqn.network, &dqn.target].map(|network| traced(network.as_ref()));
        let [found, ..] = dqn.learn(&config, 0, &batch, &mut rng).unwrap();

        let values = |parameters, observations: &[f32]| {
            outputs_of(dqn.shape.dense(), parameters, &doubles(observations))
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
        assert_descended(dqn.network.as_ref(), &loss, &online, &case);
    }
}

#[test]
fn the_target_stands_still_between_copies() {
    for engine in both_engines() {
        let (config, mut dqn, batch, mut rng) = start("", engine);
        let mut expected = traced(dqn.network.as_ref());
        for (steps, copies) in [(0, false), (99, false), (100, true), (100, false), (199, false), (205, true)]
        {
            if copies {
                expected = traced(dqn.network.as_ref());
            }
            dqn.learn(&config, steps, &batch, &mut rng).unwrap();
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
    let (config, ..) =
        start("steps=1100 warmup_steps=100 exploration_fraction=0.2 final_epsilon=0.5", both_engines()[0]);
    assert_eq!([100, 200, 300, 1100].map(|steps| epsilon(&config, steps)), [1.0, 0.75, 0.5, 0.5]);
}
