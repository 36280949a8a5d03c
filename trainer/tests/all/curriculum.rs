//! An environment in Rust that hardens with use is judged as training left it.

use std::time::Duration;

use simulator::{Env, Error, Field, Spec, Step};
use trainer::{TrainOptions, train};

/// An episode is one step, which costs as many points as the copy has played episodes, up to 100.
struct Hardening(u32);

impl Env for Hardening {
    fn spec(&self) -> Spec {
        let observations = vec![Field::continuous("level", "", 0.0, 100.0)];
        Spec::new("Hardening", Duration::ZERO, observations, vec![Field::discrete("choice", 2)])
    }

    fn reset(&mut self, _: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.0 = (self.0 + 1).min(100);
        observation[0] = self.0 as f32;
        Ok(())
    }

    fn step(&mut self, _: &[f32], _: &mut [f32]) -> Result<Step, Error> {
        Ok(Step::new(-f64::from(self.0), true, false))
    }
}

#[test]
fn the_reported_score_is_that_of_the_trained_level() {
    let (folder, mut options) = (tempfile::tempdir().unwrap(), TrainOptions::default());
    (options.out, options.quiet) = (Some(folder.path().into()), true);
    options.settings =
        ["steps=512", "envs=2", "rollout_steps=64", "gate_steps=500", "force=true"].map(Into::into).into();
    assert_eq!(train(|| Ok(Box::new(Hardening(0))), &options).unwrap().mean_return, -100.0);
    options.resume = options.out.take();
    assert_eq!(train(|| Ok(Box::new(Hardening(0))), &options).unwrap().mean_return, -100.0);
}
