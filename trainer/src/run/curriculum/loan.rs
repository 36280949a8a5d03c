//! A copy of the environment that outlives whoever uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use simulator::internal::{Frame, Scene};
use simulator::{Env, Error, Info, Spec, Step};

use super::lock;

/// The training copies that nobody is using, by their numbers.
pub(super) type Idle = Arc<Mutex<BTreeMap<usize, Box<dyn Env>>>>;

/// A borrowed training copy, which goes back among the idle copies when it is dropped.
pub(super) struct Loan {
    number: usize,
    /// This is `None` only while the copy is being given back.
    env: Option<Box<dyn Env>>,
    idle: Idle,
    /// If set, each episode's seed chooses among this many copies, so that both sides of a pair get the same one.
    choices: Option<usize>,
}

impl Loan {
    pub(super) fn for_training(number: usize, env: Box<dyn Env>, idle: &Idle) -> Self {
        Self { number, env: Some(env), idle: idle.clone(), choices: None }
    }

    pub(super) fn for_evaluation(idle: &Idle, choices: usize) -> Result<Self, Error> {
        let too_few = || Error::Other("every used copy is busy: train with a larger --envs".into());
        let (number, env) = lock(idle).pop_last().ok_or_else(too_few)?;
        Ok(Self { number, env: Some(env), idle: idle.clone(), choices: Some(choices) })
    }

    /// The number of the copy that it holds.
    pub(super) fn number(&self) -> usize {
        self.number
    }

    fn env(&self) -> &dyn Env {
        self.env.as_deref().expect("the loan has not ended")
    }

    fn env_mut(&mut self) -> &mut dyn Env {
        self.env.as_deref_mut().expect("the loan has not ended")
    }

    /// Keeps its own copy if the wanted one is busy.
    fn exchange(&mut self, wanted: usize) {
        let mut idle = lock(&self.idle);
        if let Some(other) = idle.remove(&wanted) {
            idle.extend(self.env.replace(other).map(|own| (self.number, own)));
            self.number = wanted;
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        lock(&self.idle).extend(self.env.take().map(|env| (self.number, env)));
    }
}

#[warn(clippy::missing_trait_methods)]
impl Env for Loan {
    fn spec(&self) -> Spec {
        self.env().spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        if let Some(choices) = self.choices {
            self.exchange((seed % choices as u64) as usize);
            // A policy is judged at the end of any `--curriculum`.
            self.env_mut().set_progress(1.0);
        }
        self.env_mut().reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.env_mut().step(action, observation)
    }

    fn mask(&self, allowed: &mut [bool]) {
        self.env().mask(allowed);
    }

    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        self.env_mut().set_argument(name, value)
    }

    fn info(&self, info: &mut Info) {
        self.env().info(info);
    }

    fn privileged(&self) -> &[f32] {
        self.env().privileged()
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        self.env_mut().step_async(action)
    }

    fn set_progress(&mut self, progress: f64) {
        self.env_mut().set_progress(progress);
    }

    fn shaped_reward(&self, agent: usize) -> f64 {
        self.env().shaped_reward(agent)
    }

    fn is_controlled(&self, agent: usize) -> bool {
        self.env().is_controlled(agent)
    }

    fn teacher_action(&self, agent: usize) -> &[f32] {
        self.env().teacher_action(agent)
    }

    fn frames(&self) -> &[Frame] {
        self.env().frames()
    }

    fn scene(&self) -> Option<Scene> {
        self.env().scene()
    }
}
