//! A game of Overcooked between people, agents or both.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use simulator::internal::Scene;
use simulator::tasks::overcooked::{Action, Game, Layout, Plan, Player, Rules, STEPS_PER_SECOND};

use super::Partner;
use crate::game::{LiveGame, Offered, parse_request, policy_of};

const MAX_SECONDS: u32 = 120;
/// A quick turn and grab both count, and a burst of keys does not leave the cook lagging.
const MAX_WAITING_KEYS: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    layout: String,
    seats: [Seat; 2],
    seconds: u32,
    /// Without rules, the game has those that the agents were trained for.
    rules: Option<Rules>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Seat {
    Keyboard,
    Stay,
    Random,
    Agent(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyPress {
    seat: usize,
    action: Action,
}

enum Occupant {
    Person(VecDeque<Action>),
    Program(Box<dyn Player>),
}

pub(super) struct Cooking {
    seats: [Seat; 2],
    occupants: Vec<Occupant>,
    rules: Rules,
    seed: u64,
    /// There is a state for the start, and one after each step.
    states: Vec<Game>,
    actions: Vec<[Action; 2]>,
    rewards: Vec<u32>,
}

impl Cooking {
    pub(super) fn start(
        Request { layout, seats, seconds, mut rules }: Request,
        layouts: &[Plan],
        agents: &[Offered],
        seed: u64,
    ) -> Result<Self> {
        ensure!((1..=MAX_SECONDS).contains(&seconds), "a game lasts from 1 to {MAX_SECONDS} seconds");
        let plan = layouts.iter().find(|plan| plan.name == layout);
        let plan = plan.with_context(|| format!("there is no layout named `{layout}`"))?;
        let mut occupants = Vec::new();
        for (seat, seed) in seats.iter().zip([seed, !seed]) {
            let cook = match seat {
                Seat::Keyboard => None,
                Seat::Stay => Some(Partner::Stay),
                Seat::Random => Some(Partner::Random),
                Seat::Agent(name) => {
                    let cook = policy_of(agents, name).cloned().and_then(Partner::trained).and_then(|cook| {
                        rules = rules.or(cook.kitchen().map(|(_, own)| own));
                        cook.check_fits(plan, rules.unwrap_or_default()).map(|()| cook)
                    });
                    Some(cook.with_context(|| format!("`{name}` cannot play here"))?)
                }
            };
            occupants.push(match cook.map(|cook| cook.player()) {
                Some(mut player) => player.reset(seed).map(|()| Occupant::Program(player))?,
                None => Occupant::Person(VecDeque::new()),
            });
        }
        let rules = rules.unwrap_or_default();
        let states = vec![Game::new(Arc::new(Layout::new(plan.clone())?), rules, seconds * STEPS_PER_SECOND)];
        Ok(Self { seats, occupants, rules, seed, states, actions: Vec::new(), rewards: Vec::new() })
    }

    fn game(&self) -> &Game {
        self.states.last().expect("there is the first")
    }

    fn score(&self) -> u32 {
        self.rewards.iter().sum()
    }
}

fn described(game: &Game) -> Value {
    let layout = game.layout();
    let cooks = game.cooks.map(
        |cook| json!({"position": layout.position(cook.cell), "facing": cook.facing, "holds": cook.held}),
    );
    let lying = game.items.iter().enumerate().filter(|(_, item)| item.is_some());
    let tiles: Vec<_> =
        lying.map(|(cell, item)| json!({"position": layout.position(cell), "holds": item})).collect();
    json!({"cooks": cooks, "tiles": tiles})
}

impl LiveGame for Cooking {
    fn period(&self) -> Duration {
        Duration::from_secs(1) / STEPS_PER_SECOND
    }

    fn has_person(&self) -> bool {
        self.seats.iter().any(|seat| matches!(seat, Seat::Keyboard))
    }

    fn status(&self) -> Value {
        json!({
            "cells": self.game().layout().size(),
            "step": self.actions.len(),
            "seconds_left": self.game().steps_left.div_ceil(STEPS_PER_SECOND),
            "score": self.score(),
            "rules": self.rules,
            "state": described(self.game()),
        })
    }

    fn scene(&self) -> Option<Scene> {
        Some(self.game().scene())
    }

    fn input(&mut self, message: Value) -> Result<()> {
        let KeyPress { seat, action } = parse_request(message)?;
        let Some(Occupant::Person(keys)) = self.occupants.get_mut(seat) else {
            bail!("no person has seat {seat}")
        };
        keys.extend((keys.len() < MAX_WAITING_KEYS).then_some(action));
        Ok(())
    }

    fn step(&mut self) -> Result<bool> {
        let mut game = self.game().clone();
        let mut actions = [Action::Stay; 2];
        for (seat, occupant) in self.occupants.iter_mut().enumerate() {
            actions[seat] = match occupant {
                Occupant::Person(keys) => keys.pop_front().unwrap_or(Action::Stay),
                Occupant::Program(player) => player.act(&game, seat)?,
            };
        }
        self.rewards.push(game.step(actions).score);
        self.actions.push(actions);
        Ok(self.states.push_mut(game).steps_left > 0)
    }

    fn record(&self) -> Value {
        json!({
            "layout": self.game().layout().plan(),
            "rules": self.rules,
            "seats": self.seats,
            "seed": self.seed,
            "score": self.score(),
            "states": self.states.iter().map(described).collect::<Vec<_>>(),
            "actions": self.actions,
            "rewards": self.rewards,
        })
    }
}
