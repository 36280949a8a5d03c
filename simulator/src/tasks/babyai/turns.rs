//! Both agents as one, for training. A step is one agent's turn, which the original calls a frame.
//!
//! An observation is the number of the role whose turn it is, and then that agent's own. An action is the receiver's
//! and then the sender's, and the mask leaves a choice only in the part that counts.

use super::conversation::Conversation;
use super::{ACTIONS, Door, Kind, Role, Thing, World};
use crate::scene::Scene;
use crate::{Env, Error, Field, Spec, Step};

/// The original learns from rewards that are this many times the level's.
const REWARD_SCALE: f64 = 20.0;
/// The receiver earns this for each stage that it gains, and pays it for each that it loses. A success earns up to 1.
const STAGE_REWARD: f64 = 0.1;

pub(super) struct Turns {
    conversation: Conversation,
    /// The share of a run by which the rewards for stages have faded to nothing.
    shaping_horizon: f64,
    /// The rewards for stages are multiplied by this in the current episode.
    shaping: f64,
    /// The latest step gained this many stages.
    stages_gained: i8,
}

impl Turns {
    pub(super) fn new(conversation: Conversation, shaping_horizon: f64) -> Self {
        Self { conversation, shaping_horizon, shaping: 0.0, stages_gained: 0 }
    }

    fn observe(&self, observation: &mut [f32]) {
        observation.fill(0.0);
        observation[0] = f32::from(self.conversation.turn as u8);
        self.conversation.observe(self.conversation.turn, &mut observation[1..]);
    }
}

impl Env for Turns {
    fn spec(&self) -> Spec {
        let [receiver, sender] = Role::BOTH.map(|role| self.conversation.dialogue.spec_of(role));
        let values = 0..=receiver.observations.len().max(sender.observations.len());
        let field = |index| Field::continuous(&format!("observation_{index}"), "", 0.0, u8::MAX.into());
        Spec {
            observations: values.map(field).collect(),
            actions: [receiver.actions, sender.actions].concat(),
            ..receiver
        }
        .masked()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.conversation = Conversation::seeded(self.conversation.dialogue, seed);
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let (movement, message) = action.split_at(action.len().min(1));
        let before = stage(&self.conversation.world);
        let step = self.conversation.play(if self.conversation.turn == Role::Receiver {
            movement
        } else {
            message
        })?;
        self.stages_gained = stage(&self.conversation.world) - before;
        self.observe(observation);
        // No reward follows the cut-off. Were it valued as a fresh episode is, stalling would beat a late success.
        Ok(Step { terminated: step.is_last(), truncated: false, ..step })
    }

    fn mask(&self, allowed: &mut [bool]) {
        let (movements, symbols) = allowed.split_at_mut(ACTIONS as usize);
        movements.fill(self.conversation.turn == Role::Receiver);
        movements[0] = true;
        symbols.fill(self.conversation.turn == Role::Sender && self.conversation.is_heard());
        symbols
            .iter_mut()
            .step_by(self.conversation.dialogue.protocol.num_symbols as usize)
            .for_each(|first| *first = true);
    }

    fn set_progress(&mut self, progress: f64) {
        self.shaping =
            if progress < self.shaping_horizon { 1.0 - progress / self.shaping_horizon } else { 0.0 };
    }

    fn shaped_reward(&self, _: usize) -> f64 {
        let earned = self.conversation.world.reward().unwrap_or(0.0);
        REWARD_SCALE * (earned + self.shaping * STAGE_REWARD * f64::from(self.stages_gained)) - earned
    }

    fn scene(&self) -> Option<Scene> {
        Some(self.conversation.scene())
    }
}

/// Returns 2 while a door is open, and 1 while it could be opened. Random play almost never gets through a locked one.
fn stage(world: &World) -> i8 {
    let has_key = world.carried.is_some_and(|item| item.kind == Kind::Key);
    let of_door = |thing: &Thing| match thing {
        Thing::Door(Door::Open, _) => Some(2),
        Thing::Door(state, _) => Some((has_key || *state == Door::Closed).into()),
        _ => None,
    };
    world.cells.iter().find_map(of_door).unwrap_or(0)
}
