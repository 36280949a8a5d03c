//! The hand-derived gradients against autograd, on the objectives as the paper writes them and on their tensor forms.

use rand::{RngExt, SeedableRng};
use tch::Tensor;

use super::*;
use crate::nn::distribution::tests::{density, divergence, examples};
use crate::nn::oracle::{assert_close, doubles};

const ENTROPY_BONUS: f32 = 0.05;

#[test]
fn the_actor_gradient_is_that_of_each_objective() {
    let mut rng = Pcg64::seed_from_u64(1);
    let objectives = [(0.2, 0.0), (f32::INFINITY, 0.0), (f32::INFINITY, 3.0)];
    for ((distribution, actions), (clip_range, beta)) in
        examples().iter().flat_map(|example| objectives.map(|objective| (example, objective)))
    {
        let width = distribution.width();
        let mut clipped = 0.0;
        for _ in 0..100 {
            let [row, old_row]: [Vec<f32>; 2] =
                [(); 2].map(|()| (0..width).map(|_| rng.random_range(-1.5..1.5)).collect());
            let mut action = vec![0.0; *actions];
            let mut gradient = vec![0.0; width];
            let drawn = distribution.sample(&row, &mut rng, &mut action, &mut gradient);
            let old = drawn + rng.random_range(-0.4..0.4);
            let advantage = rng.random_range(-2.0..2.0);

            let objective = Objective {
                distribution,
                epsilon: clip_range,
                beta: (beta > 0.0).then_some(beta),
                entropy_coefficient: ENTROPY_BONUS,
            };
            let sample =
                Sample { action: &action, old_log_probability: old, advantage, old_outputs: &old_row };
            let metrics = objective.per_sample(sample, &row, &mut gradient);
            clipped += metrics[3];

            let [outputs, actions, old_outputs] =
                [&row, &action, &old_row].map(|row| Tensor::from_slice(row).unsqueeze(0));
            let [old_log_probabilities, advantages] =
                [old, advantage].map(|value| Tensor::from_slice(&[value]));
            let samples = on_policy::Samples { actions, old_log_probabilities, advantages, old_outputs };
            let (loss, on_tensors) =
                objective.on_tensors(&samples, &outputs.set_requires_grad(true)).unwrap();
            loss.backward();
            assert_close(&gradient, &outputs.grad(), "the gradient on tensors");
            assert_close(&metrics, &Tensor::hstack(&on_tensors), "the metrics on tensors");

            let [old, advantage, clip_range, beta] = [old, advantage, clip_range, beta].map(f64::from);
            let traced = doubles(&row).set_requires_grad(true);
            let (log_probability, entropy) = density(distribution, &traced, &action);
            let ratio = (&log_probability - old).exp();
            let surrogate = (&ratio * advantage)
                .minimum(&(ratio.clamp(1.0 - clip_range, 1.0 + clip_range) * advantage))
                - divergence(distribution, &doubles(&old_row), &traced) * beta;
            (-&surrogate - &entropy * f64::from(ENTROPY_BONUS)).backward();
            assert_close(&gradient, &traced.grad(), "the gradient");
            let expected = Tensor::hstack(&[log_probability, surrogate, entropy]);
            assert_close(&[drawn, -metrics[0], metrics[1]], &expected, "the figures");
        }
        assert_eq!(
            (25.0..75.0).contains(&clipped),
            clip_range.is_finite(),
            "both sides of a clip must be covered"
        );
    }
}

#[test]
fn the_penalty_halves_and_doubles_outside_its_band() {
    for (divergence, expected) in [(0.0066, 0.5), (0.0067, 1.0), (0.0149, 1.0), (0.0151, 2.0)] {
        let mut penalty = Adaptive { beta: 1.0, rate_cuts: 0 };
        penalty.adapt_beta(divergence, 0.01);
        assert_eq!(penalty.beta, expected, "after {divergence}");
    }
}
