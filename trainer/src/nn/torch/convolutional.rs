//! A [`ConvNet`] on libtorch.

use policy_toolchain::Activation;
use policy_toolchain::Window;
use policy_toolchain::internal::{Add, Convolution, Dense, Identity, Node, Norm, Pool};
use tch::{Kind, TchError, Tensor};

use super::{Computed, Forward, Inputs, Trace, activate, activated, layer_norm};
use crate::nn::conv_net::{ConvNet, Weighted};

impl Forward for ConvNet {
    /// The parts are each layer's weights and biases, and then any constants.
    fn shapes(&self) -> Vec<Vec<usize>> {
        let layers = self.weighted.iter().flat_map(|layer| [layer.axes.clone(), vec![layer.biases.len()]]);
        layers.chain((self.constants > 0).then(|| vec![self.constants])).collect()
    }

    fn forward(&self, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
        let values = values_of(self, self.graph.nodes().len(), parts, inputs)?;
        let [policy, value] = self.heads.map(|head| head.map(|head| flat(&values[head])));
        let mut columns = Vec::from_iter(policy.transpose()?);
        if self.features > 0 {
            columns.push(flat(&values[self.trunk].f_detach()?)?);
        }
        if let [constants] = parts.as_chunks::<2>().1 {
            columns.push(constants.f_expand([inputs.len() as i64, -1], false)?);
        }
        columns.extend(value.transpose()?);
        Tensor::f_cat(&columns, 1).map(Trace::from)
    }
}

/// Returns the values that the heads read, with a row for each sample.
pub(super) fn trunk(shape: &ConvNet, parts: &[Tensor], inputs: &Inputs) -> Computed {
    flat(&values_of(shape, shape.trunk + 1, parts, inputs)?[shape.trunk])
}

/// Returns the value of each of the graph's first `nodes`.
fn values_of(shape: &ConvNet, nodes: usize, parts: &[Tensor], inputs: &Inputs) -> Computed<Vec<Tensor>> {
    let mut values = vec![images(shape, inputs)?];
    for (index, node) in shape.graph.nodes()[..nodes].iter().enumerate().skip(1) {
        let inputs: Vec<&Tensor> = node.inputs.iter().map(|&input| &values[input]).collect();
        let value =
            match shape.weighted.iter().zip(parts.as_chunks().0).find(|(layer, _)| layer.node == index) {
                Some((layer, [stored, biases])) => {
                    let sums = weighted(node, inputs[0], &effective_weights(shape, layer, stored)?, biases)?;
                    if node.activation == Activation::Identity {
                        sums
                    } else {
                        activate(shape.settings.activation, sums)?
                    }
                }
                None => unweighted(shape, node, &inputs)?,
            };
        values.push(value);
    }
    Ok(values)
}

/// Returns the images as floats from 0 to the brightest value, in the shape NCHW but stored channels last.
fn images(shape: &ConvNet, inputs: &Inputs) -> Computed {
    let image = shape.image;
    let [planes, height, width, channels] =
        [image.planes, image.height, image.width, image.channels].map(|size| size as i64);
    let planar = inputs.frames.as_ref().expect("a convolutional network's rows have frames").bytes()?;
    let bytes = if channels == 1 && planes > 1 && !planar.device().is_cuda() {
        // A shuffle of channels interleaves grey frames too, and on the CPU it alone does so with SIMD.
        planar
            .f_view([-1, 1, 1, planes * height * width])?
            .f_permute([0, 3, 1, 2])?
            .f_channel_shuffle(planes)?
    } else {
        planar.f_view([-1, planes, height, width, channels])?.f_permute([0, 2, 3, 1, 4])?.f_contiguous()?
    };
    bytes.f_view([-1, height, width, planes * channels])?.f_to_kind(Kind::Float)?.f_permute([0, 3, 1, 2])
}

/// Flattens each sample into a row, by row, column and channel.
fn flat(values: &Tensor) -> Computed {
    if values.dim() == 2 {
        Ok(values.shallow_clone())
    } else {
        values.f_permute([0, 2, 3, 1])?.f_flatten(1, 3)
    }
}

/// The first layer scales its few weights, instead of the many pixels.
fn effective_weights(shape: &ConvNet, layer: &Weighted, stored: &Tensor) -> Computed {
    let brightest = f64::from(shape.image.brightest) / f64::from(shape.pixel_range());
    match shape.contrast() {
        _ if layer.weights.start > 0 => Ok(stored.shallow_clone()),
        None => stored.f_div_scalar(brightest),
        Some(gain) => {
            let means = stored.f_mean_dim(&[1, 2, 3][..], true, Kind::Float)?;
            stored.f_sub(&means)?.f_mul_scalar(f64::from(gain) / brightest)
        }
    }
}

fn weighted(node: &Node, values: &Tensor, weights: &Tensor, biases: &Tensor) -> Computed {
    if let Some(Convolution { window, output_padding, .. }) = node.downcast() {
        let [_, stride, padding] = pairs(window);
        let filters = weights.f_permute([0, 3, 1, 2])?;
        match output_padding {
            None => values.f_conv2d(&filters, Some(biases), stride, padding, [1, 1], 1),
            Some(extra) => values.f_conv_transpose2d(
                &filters,
                Some(biases),
                stride,
                padding,
                extra.map(|size| size as i64),
                1,
                [1, 1],
            ),
        }
    } else if node.downcast::<Dense>().is_some() {
        flat(values)?.f_linear(weights, Some(biases))
    } else if node.downcast::<Norm>().is_some() {
        layer_norm(values, weights, biases)
    } else {
        Err(untrainable())
    }
}

fn unweighted(shape: &ConvNet, node: &Node, inputs: &[&Tensor]) -> Computed {
    if let Some(Pool { window, .. }) = node.downcast() {
        let [kernel, stride, padding] = pairs(window);
        inputs[0].f_max_pool2d(kernel, stride, padding, [1, 1], false)
    } else if node.downcast::<Add>().is_some() {
        inputs[1].f_add(inputs[0])
    } else if node.downcast::<Identity>().is_some() {
        // A later node may read the same values, so they must stay as they are.
        activated(shape.settings.activation, inputs[0])
    } else {
        Err(untrainable())
    }
}

fn untrainable() -> TchError {
    TchError::Kind("the network has an operator that this engine cannot train".into())
}

fn pairs(window: &Window) -> [[i64; 2]; 3] {
    [window.kernel, window.stride, window.padding.map(|[before, _]| before)]
        .map(|sizes| sizes.map(|size| size as i64))
}
