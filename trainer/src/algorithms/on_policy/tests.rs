//! Whole steps on real rollouts, against autograd.

use rand::{RngExt, SeedableRng};
use simulator::internal::Adapter;
use simulator::{Env, Error, Field, Image, Step};
use tch::{Kind, Tensor};

use super::*;
use crate::algorithms::a2c::{self, A2c};
use crate::nn::Engine;
use crate::nn::conv_tests::convolved;
use crate::nn::distribution::tests::density;
use crate::nn::oracle::{
    assert_close, assert_stepped_on, both_engines, doubles, model_of, outputs_of, traced,
};

const SMALL: &str = "hidden=19,13 envs=3 rollout_steps=7 max_gradient_norm=inf gamma=0.9 gae_lambda=0.8 \
    normalize_rewards=false normalize_advantages=none entropy_bonus=0.05 value_coefficient=0.3";

fn start(env: &str, settings: &str, engine: Engine) -> (OnPolicy<A2c>, VecEnv) {
    start_in(|| simulator::make(env), settings, engine)
}

fn start_in(
    make: impl Fn() -> Result<Box<dyn Env>, Error>,
    settings: &str,
    engine: Engine,
) -> (OnPolicy<A2c>, VecEnv) {
    let mut rng = Pcg64::seed_from_u64(1);
    let envs = VecEnv::new(|copies| (0..copies).map(|_| make()).collect(), 3, 3, &mut rng).unwrap();
    let context = Context::for_test(&a2c::ENTRY, envs.spec(), engine, &format!("{SMALL} {settings}"));
    let settings = context.config.settings::<OnPolicySettings>().clone();
    (OnPolicy::new(A2c, settings, Context { rng, ..context }).unwrap(), envs)
}

/// Returns the outputs that a network would give with `parameters`, for each of the rollout's observations.
fn rows(learner: &OnPolicy<A2c>, network: &Module, parameters: &Tensor) -> Tensor {
    outputs_of(model_of(network), parameters, &doubles(&learner.rollout.observations.values))
}

fn critic_of(learner: &OnPolicy<A2c>) -> &Module {
    learner.networks.critic.as_ref().unwrap()
}

fn advantages(learner: &OnPolicy<A2c>, values: &Tensor, lambda: f32) -> Tensor {
    let values = Vec::<f32>::try_from(values.detach().to_kind(Kind::Float)).unwrap();
    let links = Gae { gamma: 0.9, lambda, reward_scale: 1.0 }.links(&learner.rollout, values.len());
    doubles(&gae::advantages(&links, &values))
}

#[test]
fn a_policy_step_descends_the_textbook_losses() {
    let cases = [
        ("CartPole-v1", "activation=tanh"),
        ("LunarLanderContinuous-v2", "normalize_advantages=minibatch value_lambda=1"),
        ("LunarLanderContinuous-v2", "gsde=true normalize_advantages=rollout"),
    ];
    for (engine, (env, settings)) in
        both_engines().into_iter().flat_map(|engine| cases.map(|case| (engine, case)))
    {
        let (mut learner, mut episodes) = start(env, settings, engine);
        let case = format!("{settings} with {engine}");
        let [actor, critic] = [learner.actor(), critic_of(&learner)].map(traced);
        learner.iterate(&mut episodes).unwrap();

        let samples = learner.rollout.steps.len() as i64;
        let values = rows(&learner, critic_of(&learner), &critic).view(-1);
        let lambda = if settings.contains("value_lambda") { 1.0 } else { 0.8 };
        let targets = advantages(&learner, &values, lambda) + values.narrow(0, 0, samples).detach();
        let loss = (values.narrow(0, 0, samples) - targets).square().mean(Kind::Double) * 0.3;
        assert_stepped_on(critic_of(&learner), &loss, &critic, &case);

        let mut advantages = advantages(&learner, &values, 0.8);
        if settings.contains("normalize_advantages") {
            advantages = (&advantages - advantages.mean(Kind::Double)) / advantages.std(false);
        }
        let rows = rows(&learner, learner.actor(), &actor);
        let terms =
            (0..).zip(learner.rollout.actions.chunks(learner.spec.actions.len())).map(|(index, action)| {
                let (log_probability, entropy) = density(&learner.distribution, &rows.get(index), action);
                -advantages.get(index) * log_probability - entropy * 0.05
            });
        assert_stepped_on(learner.actor(), &(terms.sum::<Tensor>() / samples as f64), &actor, &case);
    }
}

/// An environment of random observations, with two actions that each have one choice forbidden.
struct Static(Pcg64, [usize; 2]);

impl Env for Static {
    fn spec(&self) -> Spec {
        let actions = vec![Field::discrete("a", 3), Field::discrete("b", 4)];
        Spec::of_image("", Default::default(), Image::new(8, 8, 2), actions).masked()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.0 = Pcg64::seed_from_u64(seed);
        self.1 = [self.0.random_range(0..3), self.0.random_range(3..7)];
        observation.fill_with(|| self.0.random::<u8>().into());
        Ok(())
    }

    fn mask(&self, allowed: &mut [bool]) {
        (0..).zip(allowed).for_each(|(choice, allowed)| *allowed = !self.1.contains(&choice));
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        assert!(action[0] as usize != self.1[0] && 3 + action[1] as usize != self.1[1], "it was forbidden");
        let seed = self.0.random();
        self.reset(seed, observation)?;
        Ok(Step::new(action[0].into(), seed % 9 == 0, seed % 9 == 1))
    }
}

#[test]
fn one_network_descends_both_losses_on_the_choices_that_each_mask_allowed() {
    let make = || {
        let env = Box::new(Static(Pcg64::seed_from_u64(0), [0; 2]));
        Ok(Adapter::new(env.spec()).adapt_as_bytes(env))
    };
    let (mut learner, mut episodes) = start_in(make, "normalize_observations=false", both_engines()[1]);
    let parameters = traced(learner.actor());
    learner.iterate(&mut episodes).unwrap();

    let observations = &learner.rollout.observations;
    let rows = convolved(model_of(learner.actor()), &parameters, observations.all().frames);
    let values = rows.select(1, 7);
    let actions = learner.rollout.actions.chunks(2);
    let advantages = advantages(&learner, &values, 0.8);
    let terms = (0..).zip(actions).map(|(index, action)| {
        let forbidden = Tensor::from_slice(observations.row(index as usize).masks).logical_not();
        let logits = rows.get(index).narrow(0, 0, 7).masked_fill(&forbidden, -1e8);
        let (log_probability, entropy) = density(&learner.distribution, &logits, action);
        let value = values.get(index);
        let advantage = advantages.get(index);
        (&value - value.detach() - &advantage).square() * 0.3 - advantage * log_probability - entropy * 0.05
    });
    assert_stepped_on(learner.actor(), &(terms.sum::<Tensor>() / 21.0), &parameters, "a shared trunk");
}

#[test]
fn a_clipped_value_takes_the_larger_of_the_two_errors() {
    let (learner, _) = start("CartPole-v1", "value_clip=0.5", both_engines()[0]);
    let loss = losses::ValueLoss::new(&learner.settings);
    let mut rng = Pcg64::seed_from_u64(2);
    let columns: [Vec<f32>; 3] = [(); 3].map(|()| (0..50).map(|_| rng.random_range(-1.0..1.0)).collect());

    let [new, old, targets] = columns.each_ref().map(|column| doubles(column).set_requires_grad(true));
    let clipped = &old + (&new - &old).clamp(-0.5, 0.5);
    let [plain, limited] = [&new, &clipped].map(|values| (values - &targets).square());
    let is_limited = limited.greater_tensor(&(&plain + 1e-9));
    assert!((5..45).contains(&is_limited.sum(Kind::Int64).int64_value(&[])), "both must be covered");
    let expected = plain.maximum(&limited) * 0.3;
    expected.sum(Kind::Double).backward();

    let mut gradient = [0.0; 50];
    let each = |(index, grad): (usize, &mut f32)| {
        loss.per_sample(columns[0][index], columns[1][index], columns[2][index], grad)
    };
    let found: Vec<f32> = gradient.iter_mut().enumerate().map(each).collect();
    assert_close(&found, &expected, "the loss");
    assert_close(&gradient, &new.grad(), "its gradient");

    let [new, old, targets] = columns.map(|column| Tensor::from_slice(&column).set_requires_grad(true));
    let on_tensors = loss.on_tensors(&new, &old, &targets).unwrap();
    on_tensors.sum(Kind::Float).backward();
    assert_close(&found, &on_tensors, "the loss on tensors");
    assert_close(&gradient, &new.grad(), "its gradient on tensors");
}

#[test]
fn an_action_is_stored_as_it_was_drawn_and_not_as_it_was_clipped() {
    let (mut learner, mut episodes) =
        start("Pendulum-v1", "initial_deviation=5 normalize_observations=false", both_engines()[0]);
    learner.collect(&mut episodes).unwrap();
    let rows = rows(&learner, learner.actor(), &traced(learner.actor()));
    let densities = (0..)
        .zip(learner.rollout.actions.chunks(1))
        .map(|(index, action)| density(&learner.distribution, &rows.get(index), action).0);
    assert_close(
        &learner.rollout.log_probabilities,
        &Tensor::hstack(&densities.collect::<Vec<_>>()),
        "log-probabilities",
    );
    assert!(learner.rollout.actions.iter().any(|torque| torque.abs() > 2.0));
}

#[test]
fn noise_is_held_for_its_steps_and_differs_between_copies() {
    let (mut learner, mut episodes) =
        start("Pendulum-v1", "noise_steps=3 initial_deviation=1000", both_engines()[0]);
    learner.collect(&mut episodes).unwrap();
    let mut draws: Vec<i32> = learner.rollout.actions.iter().map(|&torque| torque as i32).collect();
    draws.dedup_by(|later, earlier| later.abs_diff(*earlier) <= 1);
    assert_eq!(draws.iter().collect::<std::collections::BTreeSet<_>>().len(), 9, "{draws:?}");
    let starts: Vec<_> =
        learner.rollout.observations.values.chunks(7 * 3).take(3).map(|copy| &copy[..3]).collect();
    assert!(starts[0] != starts[1] && starts[1] != starts[2], "each copy needs a seed of its own");
}
