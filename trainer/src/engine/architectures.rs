//! The convolutional networks that `--network` names.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use simulator::tasks::babyai::Level;
use simulator::tasks::overcooked;
use simulator::{Image, Spec};

use super::conv_net::{ConvGeometry, ConvNet, Layer, POOLING, Product, Start, Weighted};
use crate::config::{Learning, name_of};

/// The least that the Nature network's three convolutions leave anything of.
const MIN_SIDE_FOR_NATURE: usize = 36;
const SAME_SIZE: ConvGeometry = ConvGeometry { kernel: 3, stride: 1, padding: 1 };

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Architecture {
    Auto,
    Mlp,
    // Mnih and others, 2015.
    Nature,
    // Mnih and others, 2013.
    Small,
    // Espeholt and others, 2018.
    Impala,
    // This and the next: Huang and others, 2021.
    Microrts,
    Gridnet,
    // Carroll and others, 2019.
    Overcooked,
    // Unger and Bruni, 2020.
    Film,
}

impl Architecture {
    /// What it comes to for this task, which is never `auto`.
    pub(crate) fn for_task(self, spec: &Spec) -> Result<Self> {
        Ok(match (self, spec.image) {
            (Self::Auto | Self::Mlp, None) => Self::Mlp,
            (Self::Film, _) if Level::named(&spec.id).is_some() => self,
            (Self::Film, _) => bail!("`network` cannot be film, which is for BabyAI"),
            (Self::Auto, Some(_)) if spec.id.starts_with(overcooked::PREFIX) => Self::Overcooked,
            (Self::Auto, Some(image)) if image.height.min(image.width) < MIN_SIDE_FOR_NATURE => {
                Self::Microrts
            }
            (Self::Auto, Some(_)) => Self::Nature,
            (_, Some(_)) => self,
            (_, None) => {
                bail!("`network` cannot be {}, as {} does not observe a picture", name_of(&self), spec.id)
            }
        })
    }

    /// With `outputs` for a policy, which may be none, and perhaps one for a value.
    pub(super) fn build(
        self,
        image: Image,
        learning: &Learning,
        outputs: usize,
        has_value: bool,
    ) -> Result<ConvNet> {
        let mut builder =
            Builder { size: [image.height, image.width, image.depth()], weights: 0, activations: 0 };
        let mut trunk = builder.encoder(self);
        ensure!(
            builder.width() > 0,
            "`network` cannot be {}, which needs a larger picture than {} by {}",
            name_of(&self),
            image.height,
            image.width
        );
        if self != Self::Gridnet {
            trunk.extend(builder.hidden(&learning.hidden));
        }
        let (fork, features) = (builder.size, builder.width());
        let policy = match self {
            _ if outputs == 0 => Vec::new(),
            Self::Gridnet => builder.decoder(image, outputs)?,
            _ => vec![builder.layer(Product::Dense, outputs, false, Start::Policy)],
        };
        builder.size = fork;
        let mut value = Vec::new();
        if has_value {
            value = builder.hidden(if self == Self::Gridnet { &learning.hidden } else { &[] });
            value.push(builder.layer(Product::Dense, 1, false, Start::Value));
        }
        Ok(ConvNet {
            image,
            // It reads counts as they are. Most are 0 or 1, and would vanish beside a timer's 20.
            pixel_range: if self == Self::Overcooked { image.brightest.into() } else { 1.0 },
            contrast: learning.contrast.map(|gain| gain as f32),
            activation: learning.activation,
            trunk,
            policy,
            value,
            widths: [features, outputs],
            shows_features: false,
            constants: 0,
            weights: builder.weights,
            activations: builder.activations + image.size(),
        })
    }
}

/// Makes layers, each of which reads what the one before it gave.
struct Builder {
    /// Rows, columns and channels.
    size: [usize; 3],
    weights: usize,
    activations: usize,
}

impl Builder {
    fn encoder(&mut self, architecture: Architecture) -> Vec<Layer> {
        let plain = |builder: &mut Self, layers: &[[usize; 3]]| {
            let each = |&[channels, kernel, stride]: &[usize; 3]| {
                builder.layer(
                    Product::Convolution(ConvGeometry { kernel, stride, padding: 0 }),
                    channels,
                    true,
                    Start::Hidden,
                )
            };
            layers.iter().map(each).collect()
        };
        match architecture {
            Architecture::Auto | Architecture::Mlp | Architecture::Film => Vec::new(),
            Architecture::Nature => plain(self, &[[32, 8, 4], [64, 4, 2], [64, 3, 1]]),
            Architecture::Small => plain(self, &[[16, 8, 4], [32, 4, 2]]),
            Architecture::Microrts => plain(self, &[[16, 3, 2], [32, 2, 1]]),
            Architecture::Overcooked => {
                let geometries = [(5, 2), (3, 1), (3, 0)].map(|(kernel, padding)| ConvGeometry {
                    kernel,
                    stride: 1,
                    padding,
                });
                geometries
                    .map(|geometry| self.layer(Product::Convolution(geometry), 25, true, Start::Hidden))
                    .into()
            }
            Architecture::Impala => {
                let stage = |channels| {
                    [
                        self.same_size(channels, false, Start::Uniform),
                        self.pooling(),
                        self.block(),
                        self.block(),
                    ]
                };
                [16, 32, 32].into_iter().flat_map(stage).chain([Layer::Activation]).collect()
            }
            Architecture::Gridnet => {
                let stage = |channels| {
                    [self.same_size(channels, false, Start::Hidden), self.pooling(), Layer::Activation]
                };
                [32, 64, 128, 256].into_iter().flat_map(stage).collect()
            }
        }
    }

    /// Back up to the picture's size, with the same number of outputs for each cell.
    fn decoder(&mut self, Image { height, width, .. }: Image, outputs: usize) -> Result<Vec<Layer>> {
        let mut layers: Vec<_> = [128, 64, 32]
            .map(|channels| self.layer(Product::Transposed(POOLING), channels, true, Start::Hidden))
            .into();
        layers.push(self.layer(
            Product::Transposed(POOLING),
            outputs / (height * width),
            false,
            Start::Policy,
        ));
        ensure!(
            self.size[..2] == [height, width] && self.width() == outputs,
            "`network` cannot be gridnet, which needs sides that are multiples of 16 and the same actions for each cell: \
             here {height} by {width} cells have {outputs} outputs"
        );
        Ok(layers)
    }

    fn hidden(&mut self, widths: &[usize]) -> Vec<Layer> {
        widths.iter().map(|&width| self.layer(Product::Dense, width, true, Start::Hidden)).collect()
    }

    fn block(&mut self) -> Layer {
        let [first, second] =
            [true, false].map(|is_activated| self.same_size(self.size[2], is_activated, Start::Uniform));
        self.activations += 2 * self.width();
        Layer::Residual(vec![Layer::Activation, first, second])
    }

    fn same_size(&mut self, channels: usize, is_activated: bool, start: Start) -> Layer {
        self.layer(Product::Convolution(SAME_SIZE), channels, is_activated, start)
    }

    fn pooling(&mut self) -> Layer {
        self.size = [shrunk(self.size[0], POOLING), shrunk(self.size[1], POOLING), self.size[2]];
        // It also keeps where each greatest value was, in 64 bits.
        self.activations += 3 * self.width();
        Layer::Pooling
    }

    fn layer(&mut self, product: Product, outputs: usize, is_activated: bool, start: Start) -> Layer {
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
        let layer = Weighted { product, inputs, outputs, is_activated, start, offset: self.weights };
        (self.size, self.weights) = (size, layer.biases().end);
        self.activations += self.width();
        Layer::Weighted(layer)
    }

    fn width(&self) -> usize {
        self.size.iter().product()
    }
}

/// Zero if the window does not fit.
fn shrunk(side: usize, ConvGeometry { kernel, stride, padding }: ConvGeometry) -> usize {
    (side + 2 * padding + stride).saturating_sub(kernel) / stride
}
