//! Checks the distributions against the textbook formulas, which the algorithms' tests also use.

use std::f64::consts::{E, TAU};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tch::{Kind, Tensor};

use super::*;
use crate::nn::oracle::doubles;

/// Returns a distribution of each kind, with its number of actions.
pub(crate) fn examples() -> [(Distribution, usize); 4] {
    [
        (Distribution::Categorical(Categorical { choices: vec![4] }), 1),
        (Distribution::Categorical(Categorical { choices: vec![3, 2, 5] }), 3),
        (Distribution::Gaussian(Gaussian { actions: 3, features: 0 }), 3),
        (Distribution::Gaussian(Gaussian { actions: 2, features: 5 }), 2),
    ]
}

fn log_probabilities(categorical: &Categorical, row: &Tensor) -> Vec<Tensor> {
    let widths: Vec<i64> = categorical.choices.iter().map(|&width| width as i64).collect();
    row.split_with_sizes(widths, 0).iter().map(|logits| logits.log_softmax(0, Kind::Double)).collect()
}

fn mean_and_variance(gaussian: &Gaussian, row: &Tensor) -> (Tensor, Tensor) {
    let widths = [gaussian.actions, gaussian.features, gaussian.log_stds()].map(|width| width as i64);
    let [mean, features, log_stds] = row.split_with_sizes(widths, 0).try_into().unwrap();
    let variances = Tensor::exp(&log_stds).square();
    match gaussian.features {
        0 => (mean, variances),
        _ => (mean, variances.view([widths[0], -1]).matmul(&features.detach().square()) + 1e-6),
    }
}

/// Returns an action's log-probability, and the entropy.
pub(crate) fn density(distribution: &Distribution, row: &Tensor, action: &[f32]) -> (Tensor, Tensor) {
    match distribution {
        Distribution::Categorical(categorical) => {
            let logs = log_probabilities(categorical, row);
            let chosen = logs.iter().zip(action).map(|(logs, &choice)| logs.get(choice as i64));
            (chosen.sum(), logs.iter().map(|logs| -(logs.exp() * logs).sum(Kind::Double)).sum())
        }
        Distribution::Gaussian(gaussian) => {
            let (mean, variance) = mean_and_variance(gaussian, row);
            let spread = &variance * TAU;
            let likelihood = (-(doubles(action) - mean).square() / (variance * 2.0)).exp() / spread.sqrt();
            (likelihood.log().sum(Kind::Double), (spread * E).log().sum(Kind::Double) / 2.0)
        }
    }
}

pub(crate) fn divergence(distribution: &Distribution, old: &Tensor, row: &Tensor) -> Tensor {
    match distribution {
        Distribution::Categorical(categorical) => {
            let [old, new] = [old, row].map(|row| Tensor::hstack(&log_probabilities(categorical, row)));
            (old.exp() * (old - new)).sum(Kind::Double)
        }
        Distribution::Gaussian(gaussian) => {
            let [(old_mean, old_variance), (mean, variance)] =
                [old, row].map(|row| mean_and_variance(gaussian, row));
            let terms = (&variance / &old_variance).sqrt().log()
                + (old_variance + (old_mean - mean).square()) / (variance * 2.0);
            (terms - 0.5).sum(Kind::Double)
        }
    }
}

#[test]
fn the_divergence_of_two_gaussians_is_the_closed_form() {
    // KL(N(0, 1) ‖ N(1, 4)) is ln 2 + (1 + 1) / 8 - 1/2. Standard deviations in place of variances would give ln 2.
    let distribution = Distribution::Gaussian(Gaussian { actions: 1, features: 0 });
    let found = distribution.divergence(&[0.0, 0.0], &[1.0, 2f32.ln()], 0.0, &mut [0.0; 2]);
    assert!((found - (2f32.ln() - 0.25)).abs() < 1e-6, "{found}");
}

#[test]
fn draws_have_the_entropy_and_the_divergence_that_are_claimed() {
    const DRAWS: usize = 100_000;
    let mut rng = Pcg64::seed_from_u64(2);
    for (distribution, actions) in examples() {
        let [old, new, mut scratch]: [Vec<f32>; 3] =
            [(); 3].map(|()| (0..distribution.width()).map(|_| rng.random_range(-0.7..0.7)).collect());
        let mut action = vec![0.0; actions];
        let mut errors = [0.0; 2];
        let claimed = distribution.divergence(&old, &new, 0.0, &mut scratch);
        for _ in 0..DRAWS {
            let drawn = distribution.sample(&old, &mut rng, &mut action, &mut scratch);
            let [before, after] = [&old, &new].map(|row| {
                let mut found = Density::default();
                distribution.differentiate(row, &action, &mut scratch, |density| {
                    std::mem::replace(&mut found, density)
                });
                found
            });
            errors[0] += (drawn + before.entropy) / DRAWS as f32;
            errors[1] += (drawn - after.log_probability - claimed) / DRAWS as f32;
        }
        assert!(errors.iter().all(|error| error.abs() < 0.03), "{errors:?} beside a divergence of {claimed}");
    }
}

#[test]
fn a_forbidden_choice_adds_nothing_to_a_divergence() {
    let kinds = [4, 3].map(|choices| Distribution::Categorical(Categorical { choices: vec![choices] }));
    let mut old = [0.3, 9.0, -1.0, 0.5];
    let mut new = [-0.2, -7.0, 0.4, 0.1];
    let mut gradient = [0.0; 4];
    [&mut old, &mut new].into_iter().for_each(|row| mask_logits(row, &[true, false, true, true]));
    let found = kinds[0].divergence(&old, &new, 1.0, &mut gradient);
    let mut expected = [0.0; 3];
    assert_eq!(found, kinds[1].divergence(&[0.3, -1.0, 0.5], &[-0.2, 0.4, 0.1], 1.0, &mut expected));
    assert_eq!(gradient, [expected[0], 0.0, expected[1], expected[2]]);
}
