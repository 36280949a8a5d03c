//! The serial protocol between `policy --on` and a device. docs/reference/link.md is its specification.

use heapless::{String, Vec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::UpdateError;
use crate::format::checksum;

/// The most values of an observation or an action in one message.
pub const LINK_VALUES: usize = 256;
/// The most bytes of a file in one request. A short frame is less likely to meet noise.
pub const LINK_PART_BYTES: usize = 256;
/// The most bytes of a picture or of a mask in one request.
pub const LINK_BYTES: usize = 4 * LINK_VALUES;
/// Room for the longest message, with its sequence number, its CRC and the framing.
const FRAME_BYTES: usize = 4 * LINK_VALUES + 32;

/// An observation or an action.
pub type Values = Vec<f32, LINK_VALUES>;

/// What the host asks. A variant is sent as its position, so new ones go last.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a device has no heap")]
pub enum Request {
    /// Which policy is running?
    Hello,
    /// A new episode starts.
    Reset,
    /// What is the action for this observation?
    Act(Values),
    /// What does `act` cost on the self-test vector with this index?
    Bench(u32),
    /// Erase the spare slot.
    Erase,
    /// The next part of a new file.
    Write(Vec<u8, LINK_PART_BYTES>),
    /// The file is whole: check it and install it.
    Finish,
    /// Choose a policy as at power-up, which starts a trial or reverts one.
    Restart,
    /// Keep the policy that is on trial.
    Confirm,
    /// A part of an observation, from this index on.
    Observe(u32, Values),
    /// The same, for values that are whole numbers from 0 to 255.
    ObserveBytes(u32, Vec<u8, LINK_BYTES>),
    /// A part of a mask, from this index on. Each byte has eight choices, from its lowest bit.
    Allow(u32, Vec<u8, LINK_BYTES>),
    /// Act on the parts. The reply is the start of the action.
    Decide {
        /// Whether the mask counts.
        is_masked: bool,
    },
    /// The action, from this index on.
    Fetch(u32),
    /// Draw actions from this seed, until the next [`Self::Reset`].
    Sample(u64),
    /// What did the latest action clamp?
    Saturations,
}

/// What the device answers.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a device has no heap")]
pub enum Reply {
    /// The request failed, or the policy did at boot.
    Failed(UpdateError),
    /// The policy has passed its self-test.
    Hello(Status),
    /// The request was carried out.
    Done,
    /// The answer to [`Request::Act`], [`Request::Decide`] and [`Request::Fetch`].
    Action(Values),
    /// The answer to [`Request::Bench`], in what the device's counter counts.
    Cost {
        /// Of the fixed-point entry.
        fixed: u32,
        /// Of the `f32` entry.
        float: u32,
    },
    /// The answer to [`Request::Saturations`], counted as [`Policy::saturations`](crate::Policy::saturations) does.
    Count(u32),
}

/// What a device says about itself.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub struct Status {
    /// The CRC in the running policy's preamble.
    pub crc: u32,
    /// Whether a restart would revert that policy.
    pub is_on_trial: bool,
    /// The name of the dense kernel.
    pub kernel: String<16>,
    /// Whether [`Reply::Cost`] is in the core's cycles, and not in some timer's ticks.
    pub counts_cycles: bool,
}

/// A message as it goes over the line.
#[derive(Default, Clone)]
pub struct Frame(Vec<u8, FRAME_BYTES>);

impl Frame {
    /// A reply repeats its request's `sequence`, which tells it from a late reply to an earlier one.
    pub fn new(sequence: u32, message: &impl Serialize) -> Self {
        let mut frame = Self::default();
        frame.set(sequence, message);
        frame
    }

    /// [`Self::new`] in place, which spares a small stack.
    #[inline(never)]
    pub fn set(&mut self, sequence: u32, message: &impl Serialize) {
        let mut plain = [0; FRAME_BYTES];
        let length =
            postcard::to_slice(&(sequence, message), &mut plain).expect("a message fits a frame").len();
        let crc = checksum(&plain[..length]);
        plain[length..length + 4].copy_from_slice(&crc.to_le_bytes());

        // The leading zero ends whatever noise came before.
        self.0.clear();
        self.0.resize(FRAME_BYTES, 0).ok();
        let stuffed = cobs::encode(&plain[..length + 4], &mut self.0[1..]);
        self.0.truncate(stuffed + 2);
    }

    /// The bytes to send.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Finds the messages in a stream of bytes.
#[derive(Default)]
pub struct Receiver(Vec<u8, FRAME_BYTES>);

impl Receiver {
    /// Returns the sequence number and the message that `byte` completes. Damaged frames are dropped.
    pub fn push<T: DeserializeOwned>(&mut self, byte: u8) -> Option<(u32, T)> {
        if byte != 0 {
            // A frame that overflows fails its CRC.
            self.0.push(byte).ok();
            return None;
        }
        let message = self.decode();
        self.0.clear();
        message
    }

    fn decode<T: DeserializeOwned>(&mut self) -> Option<(u32, T)> {
        let length = cobs::decode_in_place(&mut self.0).ok()?;
        let (message, crc) = self.0.get(..length)?.split_last_chunk()?;
        (checksum(message) == u32::from_le_bytes(*crc)).then(|| postcard::from_bytes(message).ok())?
    }
}
