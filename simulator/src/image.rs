//! The shape of an observation that is an image.

use std::sync::Arc;

use serde::Deserialize;

/// The bytes of one observed image. Every frame stack that holds the image shares them.
pub type Frame = Arc<[u8]>;

/// The shape of an observation that is an image, or any other grid of whole numbers from 0 to 255.
///
/// Its values come in the order `[plane][row][column][channel]`. A camera's RGB frame is one plane of
/// three channels, and a frame that has its channels first is three planes of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// This many whole images follow each other.
    pub planes: usize,
    /// A plane has this many rows.
    pub height: usize,
    /// A plane has this many columns.
    pub width: usize,
    /// Each pixel of a plane has this many values.
    pub channels: usize,
    /// This is the greatest value, by which a network divides.
    pub brightest: u8,
}

impl Image {
    /// Describes one plane of values from 0 to 255.
    pub fn new(height: usize, width: usize, channels: usize) -> Self {
        Self { planes: 1, height, width, channels, brightest: u8::MAX }
    }

    /// Sets the number of planes.
    pub fn with_planes(self, planes: usize) -> Self {
        Self { planes, ..self }
    }

    /// Sets the greatest value.
    pub fn with_brightest(self, brightest: u8) -> Self {
        Self { brightest, ..self }
    }

    /// Returns how many values it has.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.height * self.width * self.depth()
    }

    /// Returns the channels that a convolution sees: those of the first plane, then those of the next.
    #[doc(hidden)]
    pub fn depth(&self) -> usize {
        self.planes * self.channels
    }
}
