use simulator::Image;

use super::Shape;

/// How a network's inputs, in the order plane, row, column, channel, become the image that its first layer reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ImageInput {
    pub planes: usize,
    /// Of one plane.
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
    /// Each pixel has the channels of every plane.
    pub(crate) fn shape(&self) -> Shape {
        Shape { channels: self.planes.saturating_mul(self.plane.channels), ..self.plane }
    }

    /// Puts something for each input in the order of [`Self::shape`].
    pub(crate) fn arranged<T: Copy, U: Copy + Default>(
        &self,
        inputs: &[T],
        convert: impl Fn(T) -> U,
    ) -> Vec<U> {
        let (channels, mut arranged) = (self.plane.channels, vec![U::default(); inputs.len()]);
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
