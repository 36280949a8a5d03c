//! Tests of the wrappers, on tiny environments with known answers.

use std::time::Duration;

use super::conditions::Conditions;
use super::jerk_penalty::with_jerk_penalty;
use super::time_limit::TimeLimit;
use super::varied::Varied;
use crate::image::Frame;
use crate::scene::{PAPER, Scene};
use crate::{Env, Error, Field, Info, Spec, Step};

/// This overrides every default method. Its teacher action echoes the progress and the action of `step_async`,
/// and its privileged value the latest argument.
struct Probe {
    teacher_action: [f32; 2],
    privileged: [f32; 1],
    frames: [Frame; 1],
}

#[warn(clippy::missing_trait_methods)]
impl Env for Probe {
    fn spec(&self) -> Spec {
        Spec::new("Probe", Duration::ZERO, vec![Field::discrete("x", 2)], vec![Field::discrete("u", 2)])
    }

    fn reset(&mut self, _: u64, _: &mut [f32]) -> Result<(), Error> {
        Ok(())
    }

    fn step(&mut self, _: &[f32], _: &mut [f32]) -> Result<Step, Error> {
        Ok(Step::default())
    }

    fn mask(&self, allowed: &mut [bool]) {
        allowed.copy_from_slice(&[false, true]);
    }

    fn set_argument(&mut self, _: &str, value: f64) -> Result<(), Error> {
        self.privileged = [value as f32];
        Ok(())
    }

    fn info(&self, info: &mut Info) {
        info.add("steps", 1);
    }

    fn privileged(&self) -> &[f32] {
        &self.privileged
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        self.teacher_action[1] = action[0];
        Ok(())
    }

    fn set_progress(&mut self, progress: f64) {
        self.teacher_action[0] = progress as f32;
    }

    fn shaped_reward(&self, _: usize) -> f64 {
        3.0
    }

    fn is_controlled(&self, _: usize) -> bool {
        false
    }

    fn teacher_action(&self, _: usize) -> &[f32] {
        &self.teacher_action
    }

    fn frames(&self) -> &[Frame] {
        &self.frames
    }

    fn scene(&self) -> Option<Scene> {
        Some(Scene::new([[0.0; 2], [1.0; 2]], PAPER))
    }
}

#[test]
fn wrappers_forward_every_method() {
    let probe = || Probe { teacher_action: [0.0; 2], privileged: [0.0], frames: [[7].into_iter().collect()] };
    let repeating = Conditions { action_repeat: Some(2), ..Conditions::default() };
    for (name, mut env, shaped_reward) in [
        ("time limit", TimeLimit::boxed(probe(), 10), 3.0),
        ("jerk penalty", with_jerk_penalty(Box::new(probe()), 1.0), 3.0),
        ("action repeat", repeating.wrap(Box::new(probe()), &probe().spec()), 6.0),
        ("variation", Varied::boxed(Box::new(probe()), Default::default(), Default::default()), 3.0),
    ] {
        let mut allowed = [true; 2];
        env.set_progress(0.5);
        env.reset(0, &mut [0.0]).unwrap();
        env.mask(&mut allowed);
        env.step_async(&[1.0]).unwrap();
        env.step(&[1.0], &mut [0.0]).unwrap();
        env.set_argument("mass", 7.0).unwrap();
        let mut info = Info::default();
        env.info(&mut info);
        assert_eq!(3.0 * info.iter().map(|(_, tally)| tally.sum).sum::<f64>(), shaped_reward, "{name}");
        assert_eq!(env.privileged(), [7.0], "{name}");
        assert_eq!(allowed, [false, true], "{name}");
        assert_eq!(env.teacher_action(0), [0.5, 1.0], "{name}");
        assert_eq!(env.shaped_reward(0), shaped_reward, "{name}");
        assert!(!env.is_controlled(0) && env.frames().len() == 1 && env.scene().is_some(), "{name}");
    }
}

/// Observes its action, pays it, and ends after five steps.
struct Mirror(u32);

impl Env for Mirror {
    fn spec(&self) -> Spec {
        let fields = vec![Field::continuous("push", "", -4.0, 4.0)];
        Spec::new("", Duration::from_secs(1), fields.clone(), fields)
    }

    fn reset(&mut self, _: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.0 = 0;
        observation[0] = 0.0;
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.0 += 1;
        observation[0] = action[0];
        Ok(Step::new(action[0].into(), false, self.0 == 5))
    }
}

/// Returns the rewards of an episode, after checking that a second one has the same.
fn rewards(mut env: Box<dyn Env>, actions: [f32; 3]) -> [f64; 3] {
    let [first, second] = [(); 2].map(|()| {
        env.reset(0, &mut [0.0]).unwrap();
        actions.map(|action| env.step(&[action], &mut [0.0]).unwrap().reward)
    });
    assert_eq!(first, second);
    first
}

#[test]
fn a_delay_counts_the_steps_within_a_repeat_and_a_repeat_ends_with_its_episode() {
    let conditions = Conditions { action_delay: Some(1), action_repeat: Some(2), ..Conditions::default() };
    assert_eq!(rewards(mirror(conditions), [1.0, 2.0, 4.0]), [0.0 + 1.0, 1.0 + 2.0, 2.0]);
}

fn mirror(conditions: Conditions) -> Box<dyn Env> {
    conditions.wrap(Box::new(Mirror(0)), &Mirror(0).spec())
}

#[test]
fn a_lag_closes_the_same_share_of_the_gap_in_each_step_and_a_gain_keeps_to_the_bounds() {
    let halving = Conditions { action_lag: Some(std::f64::consts::LOG2_E), ..Conditions::default() };
    assert_eq!(rewards(mirror(halving.clone()), [4.0; 3]), [2.0, 3.0, 3.5]);
    assert_eq!(
        rewards(mirror(Conditions { action_gain: vec![1.25], ..halving }), [4.0; 3]),
        [2.5, 3.75, 4.0]
    );
}

#[test]
fn an_encoder_rounds_what_a_biased_sensor_reads() {
    let mut env = mirror(Conditions {
        observation_bias: vec![0.3],
        observation_resolution: vec![0.5],
        ..Conditions::default()
    });
    let mut observation = [0.0];
    env.reset(0, &mut observation).unwrap();
    assert_eq!(observation, [0.5]);
    env.step(&[-1.0], &mut observation).unwrap();
    assert_eq!(observation, [-0.5]);
}

#[test]
fn a_dropped_reading_repeats_the_one_before_it() {
    let mut env = mirror(Conditions { observation_dropout: Some(0.25), ..Conditions::default() });
    let mut observation = [9.0];
    let mut dropped = 0;
    for seed in 0..2000 {
        env.reset(seed, &mut observation).unwrap();
        assert_eq!(observation, [0.0]);
        env.step(&[1.0], &mut observation).unwrap();
        dropped += u32::from(observation == [0.0]);
    }
    assert!((440..560).contains(&dropped), "{dropped}");
}

#[test]
fn a_jerk_costs_its_square_in_halves_of_the_range() {
    assert_eq!(rewards(with_jerk_penalty(Box::new(Mirror(0)), 8.0), [4.0, 2.0, 2.0]), [4.0, 2.0 - 2.0, 2.0]);
}

#[test]
fn noise_has_its_deviation_and_follows_the_seed() {
    let mut env = mirror(Conditions { observation_noise: vec![3.0], ..Conditions::default() });
    let mut first = |seed| {
        let mut observation = [0.0];
        env.reset(seed, &mut observation).unwrap();
        observation[0]
    };
    assert_eq!(first(7), first(7));
    let std = ((0..4000).map(|seed| first(seed).powi(2)).sum::<f32>() / 4000.0).sqrt();
    assert!((std - 3.0).abs() < 0.1, "{std}");
}
