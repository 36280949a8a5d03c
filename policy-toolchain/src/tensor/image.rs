//! How a policy's inputs become the image that its first layer reads.

use simulator::Image;

use super::Shape;

/// How a network's inputs, in the order plane, row, column, channel, become the image that its first layer reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ImageInput {
    pub planes: usize,
    /// The shape of one plane, such as one frame of a stack.
    pub plane: Shape,
    /// What each value is multiplied by.
    pub gain: f64,
}

impl From<Image> for ImageInput {
    fn from(Image { planes, height, width, channels, brightest, .. }: Image) -> Self {
        Self { planes, plane: Shape { height, width, channels }, gain: f64::from(brightest).recip() }
    }
}

impl ImageInput {
    /// Returns the shape that the first layer reads, in which each pixel has the channels of every plane.
    pub(crate) fn shape(&self) -> Shape {
        Shape { channels: self.planes.saturating_mul(self.plane.channels), ..self.plane }
    }

    /// Finds the image of this shape whose values are these inputs, counted from its first.
    pub(crate) fn explaining(shape: Shape, sources: &[u32]) -> Option<Self> {
        let inputs: Vec<u32> = (0..shape.size() as u32).collect();
        let depths = (1..=shape.channels).filter(|&channels| shape.channels.is_multiple_of(channels));
        let mut images = depths.map(|channels| Self {
            planes: shape.channels / channels,
            plane: Shape { channels, ..shape },
            gain: 1.0,
        });
        images.find(|image| image.arranged(&inputs, |input| input) == sources)
    }

    /// Converts each input, and reorders the results to match [`Self::shape`].
    pub(crate) fn arranged<T: Copy, U: Copy + Default>(
        &self,
        inputs: &[T],
        convert: impl Fn(T) -> U,
    ) -> Vec<U> {
        let channels = self.plane.channels;
        let mut arranged = vec![U::default(); inputs.len()];
        for (index, plane) in inputs.chunks(self.plane.size()).enumerate() {
            for channel in 0..channels {
                let targets =
                    arranged[index * channels + channel..].iter_mut().step_by(self.planes * channels);
                for (target, &value) in targets.zip(plane[channel..].iter().step_by(channels)) {
                    *target = convert(value);
                }
            }
        }
        arranged
    }
}
