//! The gate in a task where two nearly equal policies soon play different episodes.

use std::time::Duration;

use policy_toolchain::{Activation, FloatPolicy, Head, QuantizeOptions, Quantized, Verdict, quantize};
use simulator::{Env, Error, Field, Spec, Step};

const GAIN: f32 = 0.8;

/// Pays for an action that is in proportion to the observation. The least error changes all later observations.
#[derive(Clone, Copy)]
struct Mixer {
    /// How much the reward depends on the state alone.
    luck: f64,
    /// What an error of the size that rounding leaves costs at each step.
    fussiness: f64,
    /// Whether one episode in 50 is lost by any error at all.
    has_cliff: bool,
    seed: u64,
    state: f32,
    steps: u32,
}

const MIXER: Mixer = Mixer { luck: 1.5, fussiness: 0.0, has_cliff: false, seed: 0, state: 0.0, steps: 0 };

impl Mixer {
    fn stir(&mut self, value: f64, observation: &mut [f32]) {
        self.state = (1e7 * value).sin().asin() as f32 / std::f32::consts::FRAC_PI_2;
        observation[0] = self.state;
    }

    fn gate(self) -> Quantized {
        let policy =
            FloatPolicy::new(self.spec(), Head::Clip).dense(vec![GAIN], vec![0.0], Activation::Identity);
        let make = || -> Result<Box<dyn Env>, Error> { Ok(Box::new(self)) };
        quantize(&policy, &QuantizeOptions::with_env(&make)).unwrap()
    }
}

impl Env for Mixer {
    fn spec(&self) -> Spec {
        let field = |name| vec![Field::continuous(name, "", -1.0, 1.0)];
        Spec::new("Mixer", Duration::ZERO, field("state"), field("push"))
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        (self.seed, self.steps) = (seed, 0);
        self.stir(1.0 + (seed % 10_007) as f64 / 10_007.0, observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let error = f64::from(action[0] - GAIN * self.state).abs();
        let falls = self.has_cliff && self.seed.is_multiple_of(50) && error > 1e-6;
        let reward = self.luck * f64::from(self.state) - error - self.fussiness * (error / 2e-5).min(30.0);
        self.steps += 1;
        self.stir(f64::from(self.state + action[0]) + f64::from(self.steps), observation);
        Ok(Step::new(if falls { -0.6 } else { reward }, false, self.steps == 20))
    }
}

#[test]
fn a_loss_that_the_episodes_cannot_resolve_is_bounded_with_the_error_amplified() {
    let quantized = MIXER.gate();
    assert_eq!(quantized.verdict(), Verdict::Passed, "{quantized}");
    let report: serde_json::Value = serde_json::from_str(&quantized.report_json()).unwrap();
    let closed_loop = &report["attempts"][0]["closed_loop"];
    assert!(
        closed_loop["episodes"].as_u64().unwrap() <= 400 && closed_loop["amplified"]["factor"] == 10.0,
        "{quantized}"
    );
}

#[test]
fn a_real_loss_is_not_hidden_by_that() {
    for mixer in [Mixer { fussiness: 0.05, ..MIXER }, Mixer { luck: 0.0, has_cliff: true, ..MIXER }] {
        let quantized = mixer.gate();
        assert_ne!(quantized.verdict(), Verdict::Passed, "{quantized}");
    }
}
