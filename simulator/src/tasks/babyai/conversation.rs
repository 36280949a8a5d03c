//! One episode: the world, the message in force, and whose turn it is. Speaking takes no time.

use super::{ACTIONS, Dialogue, Role, Thing, World};
use crate::spec::choice;
use crate::{Error, Step};

pub(super) struct Conversation {
    pub dialogue: Dialogue,
    pub world: World,
    /// If this is set, the mission says "a" and not "the", as several objects match it.
    pub is_ambiguous: bool,
    /// The latest message stays in force. It is all zeros before the first.
    pub message: Vec<f32>,
    pub last_action: Option<u32>,
    pub turn: Role,
    /// The transcript holds each message that was sent, end to end.
    pub transcript: Vec<u8>,
}

impl Conversation {
    pub(super) fn new(dialogue: Dialogue) -> Self {
        Self::seeded(dialogue, 0)
    }

    pub(super) fn seeded(dialogue: Dialogue, seed: u64) -> Self {
        let world = dialogue.level.generate(seed);
        Self {
            is_ambiguous: world.cells.iter().filter(|&&thing| thing == Thing::Item(world.target)).count() > 1,
            message: vec![0.0; dialogue.protocol.len_message as usize],
            last_action: None,
            turn: Role::Sender,
            transcript: Vec::new(),
            dialogue,
            world,
        }
    }

    pub(super) fn observe(&self, role: Role, observation: &mut [f32]) {
        self.dialogue.sight(role).write(self, observation);
    }

    fn is_due(&self) -> bool {
        self.world.steps.is_multiple_of(self.dialogue.protocol.n)
    }

    /// Returns whether what the sender says now would reach the receiver.
    pub(super) fn is_heard(&self) -> bool {
        self.is_due() && !self.dialogue.protocol.no_comm
    }

    /// Plays the action of the agent whose turn it is.
    pub(super) fn play(&mut self, action: &[f32]) -> Result<Step, Error> {
        let protocol = self.dialogue.protocol;
        if self.turn == Role::Receiver {
            let step = self.world.step(*self.last_action.insert(choice(action, ACTIONS)?));
            self.turn = if protocol.conventional || self.is_due() { Role::Sender } else { Role::Receiver };
            return Ok(step);
        }
        if action.len() != self.message.len()
            || action.iter().any(|&symbol| choice(&[symbol], protocol.num_symbols).is_err())
        {
            return Err(Error::InvalidAction(action.to_vec()));
        }
        if self.is_heard() {
            self.message.copy_from_slice(action);
        }
        if self.is_due() {
            self.transcript.extend(self.message.iter().map(|&symbol| symbol as u8));
        }
        self.turn = Role::Receiver;
        Ok(Step { turn: Role::Sender as u8, ..Step::default() })
    }
}
