//! The layers of the float graph, and the shapes that they make.

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
use policy_runtime::internal::{ConvGeometry, StoredSlice};

use super::{Recurrent, Window, finite};
use crate::activation::Activation;

/// A layer may have at most this many outputs, which is what the runtime's scratch can hold.
const MAX_VALUES: usize = 1 << 24;

/// The shape of a tensor whose values are in the order row, column, channel. A vector is one pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    pub(crate) fn vector(channels: usize) -> Self {
        Self { height: 1, width: 1, channels }
    }

    pub(crate) fn pixels(&self) -> usize {
        self.height.saturating_mul(self.width)
    }

    pub(crate) fn size(&self) -> usize {
        self.pixels().saturating_mul(self.channels)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}x{}x{}", self.height, self.width, self.channels)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Layer {
    Dense(Dense),
    /// The weights are in PyTorch's order. Only a transposed one has an `output_padding`.
    Convolution {
        filters: Dense,
        window: Window,
        output_padding: Option<[usize; 2]>,
    },
    Pool(Pooling, Window),
    Activation(Activation),
    /// Opens a residual block.
    Keep,
    /// Closes a residual block, by adding the block's input to its output.
    Add,
    Recurrent(Recurrent),
    /// Keeps its input for later layers. Tensor ids count these layers, from zero.
    Store,
    /// Continues from a slice of a stored tensor, as an image of this shape.
    Fetch(StoredSlice, Shape),
    /// Applies FiLM: multiplies each channel by a gain, and adds a shift. The slice holds the gains, and then the
    /// shifts.
    Modulate(StoredSlice),
}

#[derive(Clone, Debug)]
pub(crate) struct Dense {
    /// The weights, with one row for each output.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
    pub activation: Activation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pooling {
    Max,
    /// The mean of the window, in which padding counts as zeros.
    Average,
}

impl Layer {
    pub(crate) fn weighted(&self) -> Option<&Dense> {
        match self {
            Self::Dense(dense) | Self::Convolution { filters: dense, .. } => Some(dense),
            Self::Recurrent(recurrent) => Some(&recurrent.state),
            _ => None,
        }
    }

    /// Returns how many numbers it keeps from one action to the next.
    pub(crate) fn hidden_state_len(&self) -> usize {
        match self {
            Self::Recurrent(recurrent @ Recurrent { positions: None, .. }) => recurrent.state_length(),
            _ => 0,
        }
    }

    /// Returns the weights that make its outputs directly.
    pub(crate) fn weighted_mut(&mut self) -> Option<&mut Dense> {
        match self {
            Self::Dense(dense) | Self::Convolution { filters: dense, .. } => Some(dense),
            _ => None,
        }
    }

    /// Returns the function that it ends with.
    pub(crate) fn activation(&self) -> Activation {
        match self {
            Self::Activation(activation) => *activation,
            _ => self.weighted().map_or(Activation::Identity, |dense| dense.activation),
        }
    }

    pub(crate) fn is_transposed(&self) -> bool {
        matches!(self, Self::Convolution { output_padding: Some(_), .. })
    }

    /// Returns the geometry of a convolution or a pooling on this input. Panics for any other layer.
    pub(crate) fn geometry(&self, input: Shape) -> Result<ConvGeometry> {
        match self {
            Self::Convolution { window, output_padding, .. } => window.geometry(input, *output_padding),
            Self::Pool(_, window) => window.geometry(input, None),
            _ => unreachable!("this layer has no window"),
        }
    }

    /// Returns the output shape for this input. An error's text continues a sentence that starts with the layer's name.
    pub(crate) fn output(&self, input: Shape) -> Result<Shape> {
        let windowed = |channels| -> Result<_> {
            let geometry = self.geometry(input).map_err(|error| anyhow!("is not valid: {error}"))?;
            Ok(Shape { height: geometry.rows.output.into(), width: geometry.columns.output.into(), channels })
        };
        let (output, inputs) = match self {
            Self::Dense(dense) => (Shape::vector(dense.bias.len()), input.size()),
            Self::Convolution { filters, window, .. } => {
                (windowed(filters.bias.len())?, window.taps() * input.channels)
            }
            Self::Pool(_, Window { kernel, padding, .. }) => {
                let is_met = (0..2).all(|side| padding[side].iter().all(|&padding| padding < kernel[side]));
                ensure!(is_met, "has windows that hold only padding");
                (windowed(input.channels)?, 0)
            }
            Self::Recurrent(recurrent) => (recurrent.output(input)?, recurrent.units()),
            Self::Fetch(_, shape) => (*shape, 0),
            Self::Modulate(controls) => {
                ensure!(controls.count == 2 * input.channels, "needs a gain and a shift for each channel");
                (input, 0)
            }
            Self::Activation(_) | Self::Keep | Self::Add | Self::Store => (input, 0),
        };
        if let Some(Dense { weights, bias, .. }) = self.weighted() {
            ensure!(
                !bias.is_empty() && Some(weights.len()) == inputs.checked_mul(bias.len()),
                "has {} weights, but {inputs} inputs and {} outputs",
                weights.len(),
                bias.len()
            );
        }
        ensure!(output.size() <= MAX_VALUES, "makes {output} values, and the limit is {MAX_VALUES}");
        Ok(output)
    }

    pub(super) fn is_finite(&self) -> bool {
        self.weighted().is_none_or(|dense| finite(&dense.weights) && finite(&dense.bias))
            && self.activation().apply(-1.0).is_finite()
    }
}

/// Returns what each layer reads, and then what the last one writes.
pub(crate) fn shapes(layers: &[Layer], mut shape: Shape) -> Result<Vec<Shape>> {
    let mut shapes = vec![shape];
    let mut kept = Vec::new();
    let mut stored = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        if let Layer::Fetch(values, _) | Layer::Modulate(values) = layer {
            let is_stored =
                stored.get(values.tensor_id).is_some_and(|&size| values.start + values.count <= size);
            ensure!(is_stored, "layer {index} reads values that were not stored");
        }
        match layer {
            Layer::Store => stored.push(shape.size()),
            Layer::Keep => kept.push(shape),
            Layer::Add => {
                let input = kept.pop().context("a residual block was never opened")?;
                ensure!(input == shape, "a residual block takes {input} values, and gives {shape}");
            }
            _ => shape = layer.output(shape).map_err(|error| anyhow!("layer {index} {error}"))?,
        }
        shapes.push(shape);
    }
    Ok(shapes)
}
