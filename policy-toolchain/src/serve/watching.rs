//! One episode of a native environment, played by its policy.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use simulator::internal::{Scene, Task, checked_reset, checked_step};
use simulator::{Env, Spec};

use super::menu::Catalog;
use crate::agent::{Agent, OwnedAgent};
use crate::game::{LiveGame, policy_of};
use crate::tasks::{Lineup, find_team};

const MAX_PERIOD: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    agent: String,
}

pub(super) struct Watching {
    name: String,
    seed: u64,
    spec: Spec,
    period: Duration,
    env: Box<dyn Env>,
    agent: OwnedAgent,
    /// There is an observation for the start, and one after each step.
    observations: Vec<Vec<f32>>,
    actions: Vec<Vec<f32>>,
    rewards: Vec<f64>,
    is_terminated: bool,
}

impl Watching {
    pub(super) fn start(Request { agent: name }: Request, catalog: &Catalog, seed: u64) -> Result<Self> {
        let agents = catalog.agents()?;
        let start = || -> Result<_> {
            let named = policy_of(&agents, &name)?;
            let team = find_team(named, None)?;
            let file = team.as_ref().map_or(named, |team| team.lead());
            let mut task = Task::native(&file.spec().id, file.setup()?)?;
            if let Some(team) = &team {
                team.join(&mut task, &Lineup::default())?;
            }
            for kind in &catalog.kinds {
                kind.check_can_be_watched(&task)?;
            }
            let spec = task.spec().clone();
            file.spec().check_interface(&spec)?;
            let mut env = task.make()?;
            let mut agent = OwnedAgent::set_up(Arc::new(file.clone()), task.setup());
            let mut first = vec![0.0; spec.observations.len()];
            agent.reset(seed)?;
            checked_reset(env.as_mut(), seed, &mut first)?;
            Ok(Self {
                name: name.clone(),
                seed,
                period: env.scene().map_or(MAX_PERIOD, |scene| scene.time(spec.period, MAX_PERIOD)),
                spec,
                env,
                agent,
                observations: vec![first],
                actions: Vec::new(),
                rewards: Vec::new(),
                is_terminated: false,
            })
        };
        start().with_context(|| format!("`{name}` cannot be shown"))
    }

    fn score(&self) -> f64 {
        self.rewards.iter().fold(0.0, |sum, reward| sum + reward)
    }
}

impl LiveGame for Watching {
    fn period(&self) -> Duration {
        self.period
    }

    fn is_terminated(&self) -> bool {
        self.is_terminated
    }

    fn status(&self) -> Value {
        json!({"step": self.actions.len(), "score": self.score()})
    }

    fn scene(&self) -> Option<Scene> {
        self.env.scene()
    }

    fn step(&mut self) -> Result<bool> {
        let mut observation = self.observations.last().expect("there is the first").clone();
        let action = self.actions.push_mut(vec![0.0; self.spec.actions.len()]);
        self.agent.act(&observation, None, action)?;
        let step = checked_step(self.env.as_mut(), action, &mut observation)?;
        self.observations.push(observation);
        self.rewards.push(step.reward);
        self.is_terminated = step.terminated;
        Ok(!step.is_last())
    }

    fn record(&self) -> Value {
        json!({
            "env": self.spec.id,
            "agent": self.name,
            "seed": self.seed,
            "score": self.score(),
            "observations": self.observations,
            "actions": self.actions,
            "rewards": self.rewards,
        })
    }
}
