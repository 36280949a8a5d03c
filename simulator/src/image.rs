use std::sync::Arc;

use serde::Deserialize;

/// One observed picture. Every stack that it is a part of shares these bytes.
pub type Frame = Arc<[u8]>;

/// The shape of an observation that is a picture, or any other grid of whole numbers from 0 to 255.
///
/// Its values come in the order `[plane][row][column][channel]`. A camera's RGB frame is one plane of
/// three channels, and a frame that has its channels first is three planes of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// How many whole pictures follow each other.
    pub planes: usize,
    /// The number of rows.
    pub height: usize,
    /// The number of columns.
    pub width: usize,
    /// The number of values for each pixel of a plane.
    pub channels: usize,
    /// The greatest value, by which a network divides.
    pub brightest: u8,
}

impl Image {
    /// One plane of values from 0 to 255.
    pub fn new(height: usize, width: usize, channels: usize) -> Self {
        Self { planes: 1, height, width, channels, brightest: u8::MAX }
    }

    /// With this many planes.
    pub fn with_planes(self, planes: usize) -> Self {
        Self { planes, ..self }
    }

    /// With values from 0 to `brightest`.
    pub fn with_brightest(self, brightest: u8) -> Self {
        Self { brightest, ..self }
    }

    /// How many values it has.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.height * self.width * self.depth()
    }

    /// The channels that a convolution sees: those of the first plane, then those of the next.
    #[doc(hidden)]
    pub fn depth(&self) -> usize {
        self.planes * self.channels
    }
}
