//! Tiny environments with known answers.

use std::time::Duration;

use policy_toolchain::Verdict;
use simulator::{Env, Error, Field, Spec, Step};
use trainer::{Outcome, TrainOptions, train};

/// Shows a number for one step, and pays for the answer. It fails on an action out of bounds.
#[derive(Clone)]
struct Quiz {
    actions: Vec<Field>,
    reward: fn(f32, &[f32]) -> f32,
    question: f32,
}

impl Env for Quiz {
    fn spec(&self) -> Spec {
        // Far from zero, so that an export without its normaliser would be lost.
        Spec::new(
            "Quiz",
            Duration::ZERO,
            vec![Field::continuous("question", "", 990.0, 1010.0)],
            self.actions.clone(),
        )
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.question = (seed % 20) as f32 / 10.0 - 0.95;
        observation[0] = 1000.0 + 10.0 * self.question;
        Ok(())
    }

    fn step(&mut self, action: &[f32], _: &mut [f32]) -> Result<Step, Error> {
        let is_within = |(value, field): (&f32, &Field)| {
            (field.domain.bounds().0..=field.domain.bounds().1).contains(value)
        };
        if !action.iter().zip(&self.actions).all(is_within) {
            return Err(Error::InvalidAction(action.to_vec()));
        }
        Ok(Step::new((self.reward)(self.question, action).into(), true, false))
    }
}

/// Pays 1 for each step, or 1.5 for ending the episode. A time limit ends it after one step anyway, so
/// only a learner that looks past the limit sees that going on is worth more.
struct Patience(Field);

impl Env for Patience {
    fn spec(&self) -> Spec {
        Spec::new(
            "Patience",
            Duration::ZERO,
            vec![Field::continuous("nothing", "", 0.0, 1.0)],
            vec![self.0.clone()],
        )
    }

    fn reset(&mut self, _: u64, observation: &mut [f32]) -> Result<(), Error> {
        observation[0] = 0.0;
        Ok(())
    }

    fn step(&mut self, action: &[f32], _: &mut [f32]) -> Result<Step, Error> {
        Ok(if action[0] > 0.0 { Step::new(1.5, true, false) } else { Step::new(1.0, false, true) })
    }
}

/// Pays only at its third step, and only if the first action was the one that it showed.
#[derive(Default)]
struct Errand {
    wanted: f32,
    time: u8,
}

impl Env for Errand {
    fn spec(&self) -> Spec {
        let observations = ["wanted", "time", "was_right"].map(|name| Field::continuous(name, "", -3.0, 3.0));
        Spec::new("Errand", Duration::ZERO, observations.into(), vec![Field::discrete("way", 2)])
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        *self = Self { wanted: (seed % 2) as f32, time: 0 };
        observation.copy_from_slice(&[self.wanted, 0.0, 0.0]);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.time += 1;
        if self.time == 1 {
            self.wanted = f32::from(action[0] == self.wanted);
        }
        observation.copy_from_slice(&[0.0, self.time.into(), self.wanted]);
        Ok(Step::new(if self.time == 3 { self.wanted.into() } else { 0.0 }, self.time == 3, false))
    }
}

const PPO: &str = "algo=ppo steps=40000 envs=8 rollout_steps=64";
const A2C: &str = "algo=a2c steps=60000 envs=8 rollout_steps=8";
const VPG: &str = "algo=vpg steps=60000 envs=8 rollout_steps=32 value_steps=5 learning_rate=0.02";
const DQN: &str = "algo=dqn steps=4000 warmup_steps=200 target_every=100 batch_size=64";
const SAC: &str = "algo=sac steps=4000 envs=4 warmup_steps=200 updates_per_step=0.5 batch_size=64 target_entropy=-3 tau=0.05";
const TD3: &str = "algo=td3 steps=6000 envs=4 warmup_steps=400 batch_size=64 tau=0.05";
const DISCRETE_SAC: &str =
    "algo=sac steps=4000 envs=4 warmup_steps=200 updates_per_step=0.5 batch_size=64 tau=0.05";

fn on_both_engines(algorithms: &[&str]) -> Vec<String> {
    let both = |settings| ["native", "torch"].map(|engine| format!("{settings} engine={engine}"));
    algorithms.iter().flat_map(both).collect()
}

fn learn<E: Env + 'static>(make: impl Fn() -> E + Sync, settings: &str) -> trainer::Result<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    let mut options = TrainOptions::default();
    (options.out, options.quiet) = (Some(folder.path().into()), true);
    let common = "hidden=16,16 learning_rate=0.005 learning_rate_schedule=linear export=last";
    options.settings = format!("{common} {settings}").split_whitespace().map(Into::into).collect();
    train(|| Ok(Box::new(make())), &options)
}

fn quiz(actions: Vec<Field>, reward: fn(f32, &[f32]) -> f32, settings: &str) -> trainer::Result<Outcome> {
    let quiz = Quiz { actions, reward, question: 0.0 };
    learn(|| quiz.clone(), settings)
}

#[test]
fn two_discrete_actions_are_learned_together() {
    let reward = |question: f32, action: &[f32]| f32::from(action == [f32::from(question > 0.0), 2.0]);
    for settings in on_both_engines(&[PPO, A2C, VPG, DISCRETE_SAC]) {
        let outcome =
            quiz(vec![Field::discrete("sign", 2), Field::discrete("other", 3)], reward, &settings).unwrap();
        assert_eq!((outcome.float_mean_return, outcome.mean_return), (1.0, 1.0), "{settings}");
    }
}

#[test]
fn a_late_reward_is_credited_to_the_action_that_earned_it() {
    let plain = format!("{DQN} double_q=false n_step=1");
    let penalized = format!("{PPO} surrogate_objective=kl-penalty");
    for settings in on_both_engines(&[PPO, &penalized, A2C, VPG, DQN, &plain, DISCRETE_SAC]) {
        assert_eq!(learn(Errand::default, &settings).unwrap().mean_return, 1.0, "{settings}");
    }
}

#[test]
fn continuous_actions_are_learned_within_their_bounds() {
    let actions = vec![Field::continuous("echo", "", -1.0, 1.0), Field::continuous("most", "", 0.0, 0.5)];
    let reward = |question: f32, action: &[f32]| action[1] - (action[0] - question).abs();
    let state_dependent = format!("{PPO} activation=tanh gsde=true initial_deviation=0.2");
    for settings in on_both_engines(&[PPO, &state_dependent, A2C, VPG, SAC, TD3]) {
        let outcome = quiz(actions.clone(), reward, &settings).unwrap();
        assert!(
            outcome.mean_return > 0.45 && (outcome.mean_return - outcome.float_mean_return).abs() < 0.01,
            "{settings}: {outcome}"
        );
    }
}

#[test]
fn a_network_with_elu_silu_or_layer_norm_learns_and_passes_the_gate() {
    let reward = |question: f32, action: &[f32]| -(action[0] - question).abs();
    let networks = [
        (PPO, "activation=elu"),
        (TD3, "activation=silu"),
        (PPO, "layer_norm=true"),
        (SAC, "layer_norm=true"),
    ];
    let networks = networks.map(|(algorithm, network)| format!("{algorithm} {network}"));
    for settings in on_both_engines(&networks.each_ref().map(String::as_str)) {
        let outcome = quiz(vec![Field::continuous("echo", "", -1.0, 1.0)], reward, &settings).unwrap();
        assert!(outcome.mean_return > -0.05 && outcome.gate == Verdict::Passed, "{settings}: {outcome}");
    }
}

#[test]
fn a_time_limit_is_not_taken_for_the_end_of_the_task() {
    for settings in on_both_engines(&[PPO, A2C, VPG, DQN, SAC, TD3, DISCRETE_SAC]) {
        let stop = if settings.starts_with(SAC) || settings.starts_with(TD3) {
            Field::continuous("stop", "", -1.0, 1.0)
        } else {
            Field::discrete("stop", 2)
        };
        for (gamma, best) in [(0.9, 1.0), (0.0, 1.5)] {
            let outcome =
                learn(|| Patience(stop.clone()), &format!("{settings} gamma={gamma} activation=tanh"));
            assert_eq!(outcome.unwrap().mean_return, best, "{settings} with a discount of {gamma}");
        }
    }
}

#[test]
fn a_minibatch_of_one_and_a_constant_reward_make_no_nan() {
    for over in ["rollout", "minibatch"] {
        let settings = format!("steps=3 envs=1 rollout_steps=1 batch_size=1 normalize_advantages={over}");
        let outcome = quiz(vec![Field::discrete("any", 2)], |_, _| 0.0, &settings).unwrap();
        assert_eq!((outcome.steps, outcome.mean_return), (3, 0.0));
    }
}

#[test]
fn an_algorithm_that_does_not_suit_is_refused_with_those_that_do() {
    let (choice, unbounded) = (Field::discrete("any", 2), Field::continuous("any", "", 0.0, f32::INFINITY));
    for (actions, settings, advice) in [
        (vec![choice.clone(); 2], DQN, "with --algo: ppo, a2c, vpg, sac"),
        (vec![unbounded.clone()], SAC, "with --algo: ppo, a2c, vpg"),
        (vec![choice.clone()], TD3, "with --algo: ppo, a2c, dqn, vpg, sac"),
        (vec![choice, unbounded], PPO, "No other algorithm does"),
    ] {
        let error = quiz(actions, |_, _| 0.0, settings).unwrap_err().to_string();
        assert!(error.ends_with(advice), "{error}");
    }
}

#[test]
fn a_nan_from_the_environment_is_blamed_on_it() {
    let error = quiz(vec![Field::discrete("any", 2)], |_, _| f32::NAN, "").unwrap_err();
    assert!(format!("{error:#}").contains("the environment returned a NaN or infinite reward"), "{error:#}");
}
