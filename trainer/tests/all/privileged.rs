//! A Rust environment with a privileged field, an argument and an info, on a task with a known answer.

use std::time::Duration;

use policy_toolchain::{Environment, EvaluateOptions, PolicyFile, evaluate};
use simulator::{Env, Error, Field, Info, Spec, Step};
use tempfile::TempDir;
use trainer::{Outcome, TrainOptions, train};

/// Pays for following a cue, and then adds a stake that is won or lost by luck. Only a critic that sees the luck can
/// predict the reward.
struct Lottery {
    action: Field,
    shows_luck: bool,
    stake: f64,
    cue: f32,
    luck: f32,
    is_right: bool,
}

impl Lottery {
    fn boxed(action: &Field, shows_luck: bool) -> Result<Box<dyn Env>, Error> {
        Ok(Box::new(Self {
            action: action.clone(),
            shows_luck,
            stake: 1.0,
            cue: 0.0,
            luck: 0.0,
            is_right: false,
        }))
    }
}

impl Env for Lottery {
    fn spec(&self) -> Spec {
        // The privileged field comes first, so that an actor which read the first value would learn nothing.
        let [luck, cue] = ["luck", "cue"].map(|name| Field::continuous(name, "", -1.0, 1.0));
        Spec::new("Lottery", Duration::ZERO, vec![luck.privileged(), cue], vec![self.action.clone()])
            .with_argument("stake", 1.0)
    }

    fn set_argument(&mut self, _: &str, value: f64) -> Result<(), Error> {
        self.stake = value;
        Ok(())
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        [self.cue, self.luck] = [seed & 1, seed & 2].map(|bit| if bit == 0 { -1.0 } else { 1.0 });
        observation.copy_from_slice(&[if self.shows_luck { self.luck } else { 0.0 }, self.cue]);
        Ok(())
    }

    fn step(&mut self, action: &[f32], _: &mut [f32]) -> Result<Step, Error> {
        let push = if self.action.domain.choices().is_some() { 2.0 * action[0] - 1.0 } else { action[0] };
        self.is_right = push * self.cue > 0.0;
        Ok(Step::new(f64::from(0.2 * push * self.cue) + self.stake * f64::from(self.luck), true, false))
    }

    fn info(&self, info: &mut Info) {
        info.add("stake", self.stake);
        info.add("is_success", self.is_right);
    }
}

fn trained(settings: &str, action: &Field, shows_luck: bool) -> (Outcome, TempDir) {
    let folder = TempDir::new().unwrap();
    let mut options = TrainOptions::default();
    options.out = Some(folder.path().join("run"));
    options.quiet = true;
    options.settings =
        format!("hidden=16 gate_steps=500 force=true {settings}").split(' ').map(Into::into).collect();
    (train(|| Lottery::boxed(action, shows_luck), &options).unwrap(), folder)
}

fn last_value_loss(outcome: &Outcome) -> f64 {
    let log = std::fs::read_to_string(outcome.run_dir.join("log.csv")).unwrap();
    let column = log.lines().next().unwrap().split(',').position(|name| name == "value_loss").unwrap();
    log.lines().last().unwrap().split(',').nth(column).unwrap().parse().unwrap()
}

fn field_names(outcome: &Outcome) -> Vec<String> {
    PolicyFile::read(&outcome.policy)
        .unwrap()
        .spec()
        .observations
        .into_iter()
        .map(|field| field.name)
        .collect()
}

fn push() -> Field {
    Field::continuous("push", "", -1.0, 1.0)
}

#[test]
fn every_critic_predicts_the_luck_and_no_policy_reads_it() {
    let off_policy = "steps=3000 envs=4 warmup_steps=200 batch_size=64 learning_rate=3e-3";
    for (settings, action) in [
        ("algo=ppo steps=30000 learning_rate=5e-3".into(), push()),
        ("algo=ppo steps=30000 learning_rate=5e-3 engine=torch".into(), Field::discrete("side", 2)),
        ("algo=ppo steps=30000 learning_rate=5e-3 memory=gru memory_size=4".into(), push()),
        ("algo=a2c steps=60000 envs=8 rollout_steps=8".into(), push()),
        ("algo=vpg steps=60000 envs=8 rollout_steps=32 value_steps=5 learning_rate=0.02".into(), push()),
        (format!("algo=sac {off_policy}"), push()),
        (format!("algo=sac {off_policy}"), Field::discrete("side", 2)),
        (format!("algo=td3 {off_policy}"), push()),
    ] {
        let [(seeing, _kept), (blind, _also_kept)] =
            [true, false].map(|shows| trained(&settings, &action, shows));
        let losses = [&seeing, &blind].map(last_value_loss);
        assert!(losses[0] < 0.1 * losses[1], "{settings}: {losses:?}");
        assert_eq!(field_names(&seeing), ["cue"], "{settings}");
        assert_eq!(seeing.success_rate, Some(1.0), "{settings}");
    }
}

#[test]
fn an_algorithm_without_a_critic_does_without_and_a_teacher_reads_everything() {
    let (outcome, _kept) = trained("algo=dqn steps=600 warmup_steps=100", &Field::discrete("side", 2), true);
    assert_eq!(field_names(&outcome), ["cue"]);
    let (outcome, _kept) = trained("steps=2048 reveal_privileged=true", &push(), true);
    assert_eq!(field_names(&outcome), ["luck", "cue"]);
}

#[test]
fn a_rust_environments_argument_is_drawn_wherever_its_policy_plays() {
    let (outcome, _kept) = trained("steps=2048 randomize=stake=2..4", &push(), true);
    assert!((outcome.info["stake"].mean - 3.0).abs() < 0.2, "{:?}", outcome.info);
    let make = || Lottery::boxed(&push(), true);
    let mut options = EvaluateOptions::default();
    options.env = Some(Environment::Factory(&make));
    let stake = |options: &EvaluateOptions| {
        evaluate(&PolicyFile::read(&outcome.policy).unwrap(), options).unwrap().info["stake"].mean
    };
    assert!((stake(&options) - 3.0).abs() < 0.2);
    options.env_options.env_arg.push("stake=7".into());
    assert_eq!(stake(&options), 7.0);
}
