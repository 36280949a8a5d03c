//! A task that only a policy with a history can solve.

use simulator::{Env, Error, Field, Spec, Step};
use trainer::{TrainOptions, train};

const STEPS: u32 = 12;

/// Shows a random bit at each step. It pays for the bit of two steps ago, or else for changing the answer.
#[derive(Clone, Copy, Default)]
struct Recital {
    pays_for_change: bool,
    bits: u64,
    steps: u32,
    answer: f32,
}

impl Recital {
    fn bit(&self, step: u32) -> f32 {
        (self.bits >> step & 1) as f32
    }
}

impl Env for Recital {
    fn spec(&self) -> Spec {
        Spec::new(
            "Recital",
            Default::default(),
            vec![Field::discrete("bit", 2)],
            vec![Field::discrete("answer", 2)],
        )
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        (self.bits, self.steps) = (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40, 0);
        observation[0] = self.bit(0);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let is_right = self.steps >= 2
            && if self.pays_for_change {
                action[0] != self.answer
            } else {
                action[0] == self.bit(self.steps - 2)
            };
        (self.steps, self.answer) = (self.steps + 1, action[0]);
        observation[0] = self.bit(self.steps);
        Ok(Step::new(is_right.into(), self.steps == STEPS, false))
    }
}

#[test]
fn a_policy_file_remembers_as_much_as_it_was_told_to() {
    let score = |pays_for_change, history: &str| {
        let (folder, mut options) = (tempfile::tempdir().unwrap(), TrainOptions::default());
        (options.out, options.quiet) = (Some(folder.path().into()), true);
        options.settings =
            ["steps=60000", "gamma=0.5", "hidden=16", "learning_rate=0.01", history].map(String::from).into();
        let make = || Ok(Box::new(Recital { pays_for_change, ..Recital::default() }) as _);
        train(make, &options).unwrap().mean_return
    };
    assert_eq!(score(false, "observation_history=3"), 10.0);
    assert!(score(false, "observation_history=2") < 6.0);
    assert_eq!(score(true, "action_history=1"), 10.0);
    assert!(score(true, "action_history=0") < 6.0);
}
