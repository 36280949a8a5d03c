//! Masks and sampling.

mod support;

use policy_runtime::internal::{ActionScaling, Operation};
use policy_runtime::{ActOptions, Error, Policy, Sampler};
use support::{blueprint, bytes, plain_inputs};

const DRAWS: usize = 40_000;

/// Two actions, of three and two choices, whose logits are the observation in thousandths.
fn two_actions() -> Vec<u32> {
    let heads = [3, 2].map(|choices| Operation::Argmax { choices, logit_scale: 1e-3 });
    blueprint([&[plain_inputs(5)], &heads[..]].concat()).encode().unwrap()
}

#[test]
fn the_first_best_allowed_choice_wins() {
    let file = two_actions();
    let mut policy = Policy::<5, 2, 16>::load(bytes(&file)).unwrap();
    let mut choose = |mask: &[bool]| policy.act_fixed_with(&[5, 9, 9, -7, -3], ActOptions::new().mask(mask));
    assert_eq!(choose(&[true; 5]), Ok([1, 1]));
    assert_eq!(choose(&[true, false, true, true, false]), Ok([2, 0]));
    assert_eq!(choose(&[true, true, true, false, false]), Err(Error::NothingAllowed));
    assert_eq!(choose(&[true; 4]), Err(Error::MaskLength(5)));
}

#[test]
fn samples_follow_the_softmax_of_the_allowed_logits() {
    let file = two_actions();
    let mut policy = Policy::<5, 2, 16>::load(bytes(&file)).unwrap();
    let (mut sampler, mut shares) = (Sampler::new(1), [0.0; 5]);
    for _ in 0..DRAWS {
        let options = ActOptions::new().mask(&[true, false, true, true, true]).sample(&mut sampler);
        let [first, second] = policy.act_fixed_with(&[0, 30_000, 1099, -2197, 0], options).unwrap();
        shares[first as usize] += 1.0 / DRAWS as f64;
        shares[3 + second as usize] += 1.0 / DRAWS as f64;
    }
    assert_eq!(shares[1], 0.0);
    assert!(
        shares
            .iter()
            .zip([0.25, 0.0, 0.75, 0.1, 0.9])
            .all(|(found, expected)| (found - expected).abs() < 0.01),
        "{shares:?}"
    );
}

#[test]
fn continuous_samples_are_gaussian_and_repeat_with_their_seed() {
    let scaling = ActionScaling {
        low: i32::MIN,
        high: i32::MAX,
        offset: 0,
        multiplier: 1,
        shift: 0,
        fraction_bits: 16,
    };
    let file =
        blueprint(vec![plain_inputs(1), Operation::Noise(vec![1000.0]), Operation::Output(vec![scaling])])
            .encode()
            .unwrap();
    let mut policy = Policy::<1, 1, 8>::load(bytes(&file)).unwrap();
    assert_eq!(policy.act_fixed(&[500]), Ok([500]));

    let mut scores = |seed| -> Vec<f64> {
        let mut sampler = Sampler::new(seed);
        let mut draw = || policy.act_fixed_with(&[500], ActOptions::new().sample(&mut sampler)).unwrap()[0];
        (0..DRAWS).map(|_| f64::from(draw() - 500) / 1000.0).collect()
    };
    let drawn = scores(7);
    for (power, expected, tolerance) in [(1, 0.0, 0.02), (2, 1.0, 0.03), (4, 3.0, 0.2)] {
        let moment = drawn.iter().map(|score| score.powi(power)).sum::<f64>() / DRAWS as f64;
        assert!((moment - expected).abs() < tolerance, "moment {power} is {moment}");
    }
    assert!(drawn == scores(7) && drawn != scores(8));
}
