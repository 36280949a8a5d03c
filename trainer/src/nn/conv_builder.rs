//! Builds the graph of a convolutional network, with zeros to train from or with the parameters to export.

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::Shape;
use policy_toolchain::{Activation, FloatPolicy, Head, Window};
use simulator::Spec;

use super::conv_net::{ConvNet, WeightInit, Weighted};
use super::mlp::LAYER_NORM_EPSILON;
use super::{NetworkSettings, OutputLayout};

/// A network with more weights than this is refused before any memory is taken for it.
const MAX_WEIGHTS: usize = 1 << 28;

/// The description of one convolutional architecture.
#[derive(Clone, Copy)]
pub(crate) struct ConvPlan {
    /// Appends the layers that read the image.
    pub encoder: fn(ConvBuilder) -> Result<ConvBuilder>,
    /// Whether transposed convolutions give the outputs for each cell of the image, in the place of dense layers.
    pub acts_per_cell: bool,
    /// Whether the pixels are counts, which are not divided by the brightest value.
    pub reads_counts: bool,
}

impl ConvPlan {
    pub(crate) const fn new(encoder: fn(ConvBuilder) -> Result<ConvBuilder>) -> Self {
        Self { encoder, acts_per_cell: false, reads_counts: false }
    }

    /// Builds the network for the spec's image.
    pub(super) fn build(
        &self,
        spec: &Spec,
        settings: &NetworkSettings,
        layout: OutputLayout,
    ) -> Result<ConvNet> {
        let image = spec.image.context("the task observes no picture")?;
        let mut net =
            self.trunk(ConvBuilder::new(FloatPolicy::new(spec.clone(), Head::Clip), settings, None))?;
        let trunk = net.policy.latest();
        let [features, constants] = layout.noise_widths(net.shape()?.size());
        let mut heads = [None; 2];
        if layout.outputs > 0 {
            net = self.policy_head(net, layout.outputs)?;
            heads[0] = Some(net.policy.latest());
        }
        if layout.has_value {
            net.policy = net.policy.branch(trunk);
            net = net.hidden(if self.acts_per_cell { &settings.hidden } else { &[] })?.dense(
                1,
                false,
                WeightInit::Value,
            )?;
            heads[1] = Some(net.policy.latest());
        }
        Ok(ConvNet {
            plan: *self,
            settings: settings.clone(),
            layout,
            image,
            graph: net.policy.graph().clone(),
            weighted: net.weighted,
            trunk,
            heads,
            features,
            constants,
        })
    }

    /// Appends the trunk and the policy head, with these parameters.
    pub(super) fn export(
        &self,
        policy: FloatPolicy,
        settings: &NetworkSettings,
        outputs: usize,
        parameters: &[f32],
    ) -> Result<FloatPolicy> {
        let trunk = self.trunk(ConvBuilder::new(policy, settings, Some(parameters)))?;
        Ok(self.policy_head(trunk, outputs)?.policy)
    }

    fn trunk<'a>(&self, net: ConvBuilder<'a>) -> Result<ConvBuilder<'a>> {
        let hidden = if self.acts_per_cell { &[][..] } else { &net.settings.hidden };
        (self.encoder)(net)?.hidden(hidden)
    }

    fn policy_head<'a>(&self, net: ConvBuilder<'a>, outputs: usize) -> Result<ConvBuilder<'a>> {
        if self.acts_per_cell { net.decoder(outputs) } else { net.dense(outputs, false, WeightInit::Policy) }
    }
}

/// Appends layers to a policy's graph, and gives each its place among the parameters.
pub(crate) struct ConvBuilder<'a> {
    policy: FloatPolicy,
    settings: &'a NetworkSettings,
    /// Without these, every weight is zero.
    parameters: Option<&'a [f32]>,
    weighted: Vec<Weighted>,
}

impl<'a> ConvBuilder<'a> {
    fn new(policy: FloatPolicy, settings: &'a NetworkSettings, parameters: Option<&'a [f32]>) -> Self {
        Self { policy, settings, parameters, weighted: Vec::new() }
    }

    /// Appends a convolution with its activation.
    pub(crate) fn convolution(self, window: Window, channels: usize) -> Result<Self> {
        self.filters(window, channels, true, WeightInit::Hidden)
    }

    pub(super) fn same_size(
        self,
        channels: usize,
        is_activated: bool,
        weight_init: WeightInit,
    ) -> Result<Self> {
        self.filters(Window::new(3, 1, 1), channels, is_activated, weight_init)
    }

    pub(super) fn residual(self) -> Result<Self> {
        let (input, channels) = (self.policy.latest(), self.shape()?.channels);
        let net = self.activation().same_size(channels, true, WeightInit::Uniform)?.same_size(
            channels,
            false,
            WeightInit::Uniform,
        )?;
        Ok(Self { policy: net.policy.add_to(input), ..net })
    }

    pub(super) fn pooling(self) -> Self {
        Self { policy: self.policy.max_pool(halving()), ..self }
    }

    pub(super) fn activation(self) -> Self {
        Self { policy: self.policy.activation(self.settings.activation.into()), ..self }
    }

    /// Appends the transposed convolutions that upsample to the image's size, with the same number of outputs for each cell.
    fn decoder(self, outputs: usize) -> Result<Self> {
        let Shape { height, width, .. } = self.policy.graph().shapes()?[0];
        ensure!(
            height.is_multiple_of(16) && width.is_multiple_of(16) && outputs.is_multiple_of(height * width),
            "it needs sides that are multiples of 16 and the same actions for each cell, and there are {outputs} outputs"
        );
        let net = [128, 64, 32]
            .into_iter()
            .try_fold(self, |net, channels| net.doubling(channels, true, WeightInit::Hidden))?;
        net.doubling(outputs / (height * width), false, WeightInit::Policy)
    }

    fn hidden(self, widths: &[usize]) -> Result<Self> {
        widths.iter().try_fold(self, |net, &width| match net.settings.layer_norm {
            false => net.dense(width, true, WeightInit::Hidden),
            true => net.dense(width, false, WeightInit::Hidden)?.layer(
                vec![width],
                width,
                true,
                WeightInit::Ones,
                |policy, gains, biases, activation| {
                    policy.layer_norm(gains, biases, LAYER_NORM_EPSILON, activation)
                },
            ),
        })
    }

    fn dense(self, outputs: usize, is_activated: bool, weight_init: WeightInit) -> Result<Self> {
        let axes = vec![outputs, self.shape()?.size()];
        self.layer(axes, outputs, is_activated, weight_init, FloatPolicy::dense)
    }

    fn filters(
        self,
        window: Window,
        outputs: usize,
        is_activated: bool,
        weight_init: WeightInit,
    ) -> Result<Self> {
        let Shape { height, width, channels } = self.shape()?;
        let [rows, columns] = window.kernel;
        ensure!(
            rows <= height + 2 * window.padding[0][0] && columns <= width + 2 * window.padding[1][0],
            "it needs a larger picture"
        );
        self.layer(
            vec![outputs, rows, columns, channels],
            outputs,
            is_activated,
            weight_init,
            |policy, weights, biases, activation| policy.convolution(window, weights, biases, activation),
        )
    }

    /// Appends a transposed convolution, whose output padding of 1 makes it double each side exactly.
    fn doubling(self, outputs: usize, is_activated: bool, weight_init: WeightInit) -> Result<Self> {
        let [rows, columns] = halving().kernel;
        let axes = vec![self.shape()?.channels, rows, columns, outputs];
        self.layer(axes, outputs, is_activated, weight_init, |policy, weights, biases, activation| {
            policy.transposed_convolution(halving(), 1, weights, biases, activation)
        })
    }

    fn layer(
        mut self,
        axes: Vec<usize>,
        outputs: usize,
        is_activated: bool,
        weight_init: WeightInit,
        append: impl FnOnce(FloatPolicy, Vec<f32>, Vec<f32>, Activation) -> FloatPolicy,
    ) -> Result<Self> {
        let start = self.weighted.last().map_or(0, |layer| layer.biases.end);
        let weights = start..start + axes.iter().product::<usize>();
        let biases = weights.end..weights.end + outputs;
        ensure!(
            biases.end <= MAX_WEIGHTS,
            "it would have {} weights or more, and the limit is {MAX_WEIGHTS}: lower `hidden`, or shrink the picture",
            biases.end
        );
        let (own_weights, own_biases) = match self.parameters {
            Some(parameters) => {
                (channels_first(&parameters[weights.clone()], &axes), parameters[biases.clone()].to_vec())
            }
            None => (vec![0.0; weights.len()], vec![0.0; outputs]),
        };
        let activation = if is_activated { self.settings.activation.into() } else { Activation::Identity };
        self.policy = append(self.policy, own_weights, own_biases, activation);
        self.weighted.push(Weighted { node: self.policy.latest(), axes, weights, biases, weight_init });
        Ok(self)
    }

    fn shape(&self) -> Result<Shape> {
        Ok(self.policy.graph().shapes()?[self.policy.latest()])
    }
}

fn halving() -> Window {
    Window::new(3, 2, 1)
}

/// Puts stored weights of this shape into PyTorch's order.
fn channels_first(stored: &[f32], axes: &[usize]) -> Vec<f32> {
    let channels = axes[axes.len() - 1];
    let filters = stored.chunks(axes[1..].iter().product::<usize>().max(channels));
    filters
        .flat_map(|filter| (0..channels).flat_map(move |channel| filter[channel..].iter().step_by(channels)))
        .copied()
        .collect()
}
