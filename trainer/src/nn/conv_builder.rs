//! Lays out the layers of a convolutional network.

use anyhow::{Result, ensure};
use simulator::Image;

use super::conv_net::{ConvGeometry, ConvNet, Layer, POOLING, Product, WeightInit, Weighted};
use super::{NetworkSettings, OutputLayout};

const SAME_SIZE: ConvGeometry = ConvGeometry { kernel: 3, stride: 1, padding: 1 };

/// The description of one convolutional architecture.
#[derive(Clone, Copy)]
pub(crate) struct ConvPlan {
    /// Returns the layers that read the image.
    pub encoder: fn(&mut ConvBuilder) -> Vec<Layer>,
    /// Whether transposed convolutions give the outputs for each cell of the image, in the place of dense layers.
    pub acts_per_cell: bool,
    /// Whether the pixels are counts, which are not divided by the brightest value.
    pub reads_counts: bool,
}

impl ConvPlan {
    pub(crate) const fn new(encoder: fn(&mut ConvBuilder) -> Vec<Layer>) -> Self {
        Self { encoder, acts_per_cell: false, reads_counts: false }
    }

    /// Builds the network for this image. `name` is the architecture's name, for error messages.
    pub(super) fn build(
        &self,
        name: &str,
        image: Image,
        settings: &NetworkSettings,
        layout: OutputLayout,
    ) -> Result<ConvNet> {
        let mut builder =
            ConvBuilder { size: [image.height, image.width, image.depth()], weights: 0, activations: 0 };
        let mut trunk = (self.encoder)(&mut builder);
        ensure!(
            builder.width() > 0,
            "`network` cannot be {name}, which needs a larger picture than {} by {}",
            image.height,
            image.width
        );
        if !self.acts_per_cell {
            trunk.extend(builder.hidden(&settings.hidden));
        }
        let trunk_size = builder.size;
        let trunk_width = builder.width();
        let policy = match layout.outputs {
            0 => Vec::new(),
            outputs if self.acts_per_cell => builder.decoder(image, outputs)?,
            outputs => vec![builder.layer(Product::Dense, outputs, false, WeightInit::Policy)],
        };
        builder.size = trunk_size;
        let mut value = Vec::new();
        if layout.has_value {
            value = builder.hidden(if self.acts_per_cell { &settings.hidden } else { &[] });
            value.push(builder.layer(Product::Dense, 1, false, WeightInit::Value));
        }
        let [features, constants] = layout.noise_widths(trunk_width);
        Ok(ConvNet {
            image,
            pixel_range: if self.reads_counts { image.brightest.into() } else { 1.0 },
            contrast: settings.contrast.map(|gain| gain as f32),
            activation: settings.activation,
            trunk,
            policy,
            value,
            widths: [trunk_width, layout.outputs],
            shows_features: features > 0,
            constants,
            weights: builder.weights,
            activations: builder.activations + image.size(),
        })
    }
}

/// Makes layers in sequence, and tracks the output's shape and the numbers of weights and activations.
pub(crate) struct ConvBuilder {
    /// The rows, columns and channels of the latest layer's output.
    size: [usize; 3],
    weights: usize,
    activations: usize,
}

impl ConvBuilder {
    /// Adds a convolution with its activation.
    pub(crate) fn convolution(&mut self, geometry: ConvGeometry, channels: usize) -> Layer {
        self.layer(Product::Convolution(geometry), channels, true, WeightInit::Hidden)
    }

    /// Adds the transposed convolutions that upsample to the image's size, with the same number of outputs for each cell.
    fn decoder(&mut self, Image { height, width, .. }: Image, outputs: usize) -> Result<Vec<Layer>> {
        let mut layers: Vec<_> = [128, 64, 32]
            .map(|channels| self.layer(Product::Transposed(POOLING), channels, true, WeightInit::Hidden))
            .into();
        layers.push(self.layer(
            Product::Transposed(POOLING),
            outputs / (height * width),
            false,
            WeightInit::Policy,
        ));
        ensure!(
            self.size[..2] == [height, width] && self.width() == outputs,
            "`network` cannot be gridnet, which needs sides that are multiples of 16 and the same actions for each cell: \
             here {height} by {width} cells have {outputs} outputs"
        );
        Ok(layers)
    }

    fn hidden(&mut self, widths: &[usize]) -> Vec<Layer> {
        widths.iter().map(|&width| self.layer(Product::Dense, width, true, WeightInit::Hidden)).collect()
    }

    pub(super) fn residual(&mut self) -> Layer {
        let [first, second] =
            [true, false].map(|is_activated| self.same_size(self.size[2], is_activated, WeightInit::Uniform));
        self.activations += 2 * self.width();
        Layer::Residual(vec![Layer::Activation, first, second])
    }

    pub(super) fn same_size(
        &mut self,
        channels: usize,
        is_activated: bool,
        weight_init: WeightInit,
    ) -> Layer {
        self.layer(Product::Convolution(SAME_SIZE), channels, is_activated, weight_init)
    }

    pub(super) fn pooling(&mut self) -> Layer {
        self.size = [shrunk(self.size[0], POOLING), shrunk(self.size[1], POOLING), self.size[2]];
        // libtorch also keeps the index of each maximum, in 64 bits.
        self.activations += 3 * self.width();
        Layer::Pooling
    }

    fn layer(
        &mut self,
        product: Product,
        outputs: usize,
        is_activated: bool,
        weight_init: WeightInit,
    ) -> Layer {
        let [rows, columns, channels] = self.size;
        let (inputs, size) = match product {
            Product::Dense => (self.width(), [1, 1, outputs]),
            Product::Convolution(geometry) => {
                (channels, [shrunk(rows, geometry), shrunk(columns, geometry), outputs])
            }
            Product::Transposed(geometry) => {
                (channels, [rows * geometry.stride, columns * geometry.stride, outputs])
            }
        };
        let layer = Weighted { product, inputs, outputs, is_activated, weight_init, offset: self.weights };
        (self.size, self.weights) = (size, layer.biases().end);
        self.activations += self.width();
        Layer::Weighted(layer)
    }

    fn width(&self) -> usize {
        self.size.iter().product()
    }
}

/// Returns the length of an output's side, which is zero if the kernel does not fit.
fn shrunk(side: usize, ConvGeometry { kernel, stride, padding }: ConvGeometry) -> usize {
    (side + 2 * padding + stride).saturating_sub(kernel) / stride
}
