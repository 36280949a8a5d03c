//! Builds a policy's graph layer by layer.

use policy_runtime::internal::Cell;

use super::{FloatPolicy, Graph};
use crate::activation::Activation;
use crate::operators::{
    Add, Convolution, Dense, Gather, Identity, Modulate, Norm, Operator, Pool, Pooling, Recurrent,
};
use crate::tensor::{Shape, Window};

impl FloatPolicy {
    /// Appends a layer. `weights` holds one row for each output, as PyTorch stores them.
    ///
    /// As the first layer, it reads an image in the observation's own order.
    pub fn dense(self, mut weights: Vec<f32>, bias: Vec<f32>, activation: Activation) -> Self {
        if let Some(image) = self.image().filter(|_| self.graph.output() == 0) {
            for row in weights.chunks_exact_mut(image.shape().size().max(1)) {
                row.copy_from_slice(&image.arranged(row, |weight| weight));
            }
        }
        self.then(Dense { weights, bias }, activation)
    }

    /// Appends a convolution. `weights` is by output channel, input channel, row and column, as in PyTorch.
    pub fn convolution(
        self,
        window: Window,
        weights: Vec<f32>,
        bias: Vec<f32>,
        activation: Activation,
    ) -> Self {
        self.then(Convolution { filters: Dense { weights, bias }, window, output_padding: None }, activation)
    }

    /// Appends a transposed convolution, which `output_padding` gives more rows below and columns to the right.
    /// `weights` is by input channel, output channel, row and column, as in PyTorch.
    pub fn transposed_convolution(
        self,
        window: Window,
        output_padding: usize,
        weights: Vec<f32>,
        bias: Vec<f32>,
        activation: Activation,
    ) -> Self {
        self.then(
            Convolution {
                filters: Dense { weights, bias },
                window,
                output_padding: Some([output_padding; 2]),
            },
            activation,
        )
    }

    /// Appends max pooling.
    pub fn max_pool(self, window: Window) -> Self {
        self.then(Pool { pooling: Pooling::Max, window }, Activation::Identity)
    }

    /// Appends average pooling, in which padding counts as zeros.
    pub fn average_pool(self, window: Window) -> Self {
        self.then(Pool { pooling: Pooling::Average, window }, Activation::Identity)
    }

    /// Appends a LayerNorm with a gain and a bias for each channel. In an image, it normalises each pixel on its own.
    pub fn layer_norm(self, gains: Vec<f32>, biases: Vec<f32>, epsilon: f32, activation: Activation) -> Self {
        self.then(Norm { is_centred: true, epsilon: epsilon.into(), gains, biases }, activation)
    }

    /// Appends an activation on its own.
    pub fn activation(self, activation: Activation) -> Self {
        self.then(Identity, activation)
    }

    /// Appends the layers that `block` does, and adds their input to their output.
    pub fn residual(self, block: impl FnOnce(Self) -> Self) -> Self {
        let input = self.latest();
        block(self).add_to(input)
    }

    /// Adds the latest value to an earlier one.
    #[doc(hidden)]
    pub fn add_to(mut self, value: usize) -> Self {
        self.graph.push(Add, &[value, self.latest()]);
        self
    }

    /// Returns the nodes so far, for an engine that trains them.
    #[doc(hidden)]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Continues from an earlier value.
    #[doc(hidden)]
    pub fn branch(mut self, value: usize) -> Self {
        self.graph.set_output(value);
        self
    }

    /// Appends a recurrent layer. The layer before it makes its gates' sums of the input, and these are its hidden-to-hidden
    /// weights. With `positions`, it reads a sequence of that length within each action.
    #[doc(hidden)]
    pub fn recurrent(self, cell: Cell, weights: Vec<f32>, bias: Vec<f32>, positions: Option<usize>) -> Self {
        self.then(Recurrent { cell, state: Dense { weights, bias }, positions }, Activation::Identity)
    }

    /// Returns the latest value, so that later layers can read it too.
    #[doc(hidden)]
    pub fn latest(&self) -> usize {
        self.graph.output()
    }

    /// Continues from the numbers at `start` of an earlier value, as an image with these rows, columns and channels.
    #[doc(hidden)]
    pub fn slice(mut self, value: usize, start: usize, [height, width, channels]: [usize; 3]) -> Self {
        self.graph.push(Gather::slice(start, Shape { height, width, channels }), &[value]);
        self
    }

    /// Multiplies each channel by a gain and adds a shift, which follow each other at `start` of an earlier value.
    #[doc(hidden)]
    pub fn modulate(self, controls: usize, start: usize, channels: usize) -> Self {
        let input = self.latest();
        let mut policy = self.slice(controls, start, [1, 1, 2 * channels]);
        policy.graph.push(Modulate, &[input, policy.latest()]);
        policy
    }

    fn then(mut self, operator: impl Operator, activation: Activation) -> Self {
        self.graph.then(operator, activation);
        self
    }
}
