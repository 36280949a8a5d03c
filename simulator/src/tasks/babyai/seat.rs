//! One agent's environment, with the other inside it. The sender's step lasts until its next turn.

use std::sync::Arc;

use super::Role;
use super::conversation::Conversation;
use crate::scene::Scene;
use crate::{Env, Error, Spec, Step};

/// Whatever plays the other agent. It is given nothing but that agent's own observations.
pub trait Partner: Send {
    /// Starts an episode. All of the partner's randomness must come from this seed.
    fn reset(&mut self, seed: u64) -> Result<(), Error>;

    /// Writes its action, or its message.
    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<(), Error>;
}

/// A function that makes a partner for each copy of an environment.
pub type PartnerFactory = Arc<dyn Fn() -> Result<Box<dyn Partner>, Error> + Send + Sync>;

/// The environment of one role, in which a partner plays the other.
pub struct Seat {
    conversation: Conversation,
    role: Role,
    partner: Box<dyn Partner>,
    /// The partner's observation and action.
    buffers: [Vec<f32>; 2],
}

impl Seat {
    pub(super) fn new(conversation: Conversation, role: Role, partner: Box<dyn Partner>) -> Self {
        let Spec { observations, actions, .. } = conversation.dialogue.spec_of(role.other());
        Self {
            conversation,
            role,
            partner,
            buffers: [observations, actions].map(|fields| vec![0.0; fields.len()]),
        }
    }

    /// Returns this episode's messages, end to end.
    pub fn transcript(&self) -> &[u8] {
        &self.conversation.transcript
    }

    /// Has the partner play until this role's turn. Only an episode's last step has a reward, so the latest is returned.
    fn await_turn(&mut self, mut step: Step, observation: &mut [f32]) -> Result<Step, Error> {
        let [seen, done] = &mut self.buffers;
        while !step.is_last() && self.conversation.turn != self.role {
            self.conversation.observe(self.role.other(), seen);
            self.partner.act(seen, done)?;
            step = self.conversation.play(done)?;
        }
        self.conversation.observe(self.role, observation);
        Ok(Step { turn: 0, ..step })
    }
}

impl Env for Seat {
    fn spec(&self) -> Spec {
        self.conversation.dialogue.spec_of(self.role)
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.conversation = Conversation::seeded(self.conversation.dialogue, seed);
        self.partner.reset(!seed)?;
        self.await_turn(Step::default(), observation).map(drop)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let step = self.conversation.play(action)?;
        self.await_turn(step, observation)
    }

    fn scene(&self) -> Option<Scene> {
        Some(self.conversation.scene())
    }
}
