//! The layouts of the parameters that both the layers and their kernels read.

use bytemuck::{Pod, Zeroable};

use crate::fixed::Scale;

/// The size of a layer's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// One byte each.
    Int8,
    /// Two bytes each, of which the lower counts as a fraction.
    Int16,
}

impl Width {
    /// How much a unit of weight can add to a row's sum.
    pub const fn reach(self) -> u32 {
        match self {
            Self::Int8 => 1 << 15,
            Self::Int16 => 1 << 7,
        }
    }

    pub(crate) const fn tile_words(self) -> usize {
        match self {
            Self::Int8 => 4,
            Self::Int16 => 8,
        }
    }

    /// The length of the block that holds four rows of `quads` times four weights.
    pub(crate) const fn block_words(self, quads: usize) -> usize {
        8 + quads * self.tile_words()
    }
}

/// Where an 8-bit tile keeps each of a row's four weights. Arm's SXTB16 unpacks alternate bytes.
pub(crate) const BYTE_ORDER: [usize; 4] = [0, 2, 1, 3];

/// How one observed value becomes an activation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct InputScaling {
    /// The least fixed-point value that does not saturate.
    pub low: i32,
    /// The greatest one.
    pub high: i32,
    /// Applied last.
    pub scale: Scale,
    /// A left shift that keeps the precision of a narrow range, as a scale can only shrink.
    pub left_shift: u16,
    /// The scale that the interface declares.
    pub fraction_bits: u16,
}

/// How one activation becomes an action.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ActionScaling {
    /// The least fixed-point action.
    pub low: i32,
    /// The greatest one.
    pub high: i32,
    /// The action for an activation of zero.
    pub offset: i32,
    /// What one step of activation adds, times 2^`shift`.
    pub multiplier: i32,
    /// See `multiplier`.
    pub shift: u16,
    /// The scale that the interface declares.
    pub fraction_bits: u16,
}
