use core::fmt;

use serde::{Deserialize, Serialize};

/// Why a policy was refused, or gave no action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    // The link sends a variant as its position, so new ones go last.
    /// The bytes do not start as a policy file does.
    #[error("this is not a .policy file")]
    NotAPolicy,
    /// The file is of a format version that this runtime does not know.
    #[error("the file has format version {0}, which needs a newer policy-runtime")]
    UnknownVersion(u32),
    /// The file was cut short, or has grown.
    #[error("the file should have {expected} bytes but has {found}")]
    #[non_exhaustive]
    Length {
        /// The length that the file states.
        expected: u32,
        /// The number of bytes given.
        found: u32,
    },
    /// The contents do not match the file's CRC.
    #[error("the file is damaged: its CRC does not match")]
    Checksum,
    /// The bytes do not start on a multiple of four. See [`Aligned`](crate::Aligned).
    #[error("the file's bytes must start on a multiple of 4: keep them in an `Aligned`")]
    Misaligned,
    /// The header does not describe the file.
    #[error("the file's header is not valid")]
    InvalidHeader,
    /// The layer with this index reaches out of bounds, or could overflow.
    #[error("layer {0} reaches out of bounds or could overflow")]
    InvalidLayer(u32),
    /// A layer's kind is newer than this runtime, or its feature is off.
    #[error("this build of policy-runtime has no `{0}` layer: check its features and its version")]
    UnknownLayer(LayerKind),
    /// The policy has other sizes than the caller declared.
    #[error("the policy takes {inputs} inputs and gives {outputs} outputs")]
    #[non_exhaustive]
    Shape {
        /// The policy's number of inputs.
        inputs: u32,
        /// The policy's number of outputs.
        outputs: u32,
    },
    /// The policy needs this many bytes of scratch, which is more than the caller declared.
    #[error("the policy needs {0} bytes of scratch")]
    Scratch(u32),
    /// The observation at this index is NaN or infinite.
    #[error("observation {0} is NaN or infinite")]
    NotFinite(u32),
    /// The mask must have this many entries.
    #[error("the mask must have {0} entries, one for each choice")]
    MaskLength(u32),
    /// The mask forbids every choice of an action.
    #[error("the mask forbids every choice of an action")]
    NothingAllowed,
    /// The self-test vector with this index gave another result than where the file was made.
    #[error("self-test vector {0} gave a wrong result")]
    SelfTest(u32),
    /// tract could not build or run the policy's graph.
    #[error("tract cannot run this policy")]
    Tract,
}

/// The name of a kind of layer, as a file spells it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LayerKind(pub(crate) [u8; 8]);

impl LayerKind {
    fn letters(&self) -> &[u8] {
        self.0.split(|&letter| letter == 0).next().unwrap_or_default()
    }
}

impl fmt::Display for LayerKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.letters().escape_ascii().fmt(formatter)
    }
}

impl fmt::Debug for LayerKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for LayerKind {
    fn format(&self, formatter: defmt::Formatter) {
        defmt::write!(formatter, "{=[u8]:a}", self.letters());
    }
}
