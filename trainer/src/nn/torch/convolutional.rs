//! A [`ConvNet`] on libtorch. Frames stay bytes until they are on the device.

use policy_toolchain::Activation;
use policy_toolchain::Window;
use policy_toolchain::internal::{Add, Convolution, Dense, Identity, Node, Norm, Pool};
use simulator::internal::Frame;
use tch::{Device, Kind, TchError, Tensor};

use super::parameters::part;
use super::sharded::Trace;
use super::{ShardedModel, activate, activated, layer_norm};
use crate::nn::conv_net::{ConvNet, Weighted};
use crate::nn::{Model, Rows};

impl ShardedModel for ConvNet {
    fn samples(&self, inputs: Rows) -> usize {
        inputs.frames.len() * inputs.frames[0].len() / self.image.size()
    }

    fn trace(&self, parameters: &Tensor, inputs: Rows) -> Result<Trace, TchError> {
        trace(self, parameters, inputs.frames)
    }
}

fn trace(shape: &ConvNet, parameters: &Tensor, frames: &[Frame]) -> Result<Trace, TchError> {
    let mut values = vec![images(shape, frames, parameters.device())?];
    let mut parts = Vec::new();
    for (index, node) in shape.graph.nodes().iter().enumerate().skip(1) {
        let inputs: Vec<&Tensor> = node.inputs.iter().map(|&input| &values[input]).collect();
        let value = match shape.weighted.iter().find(|layer| layer.node == index) {
            Some(layer) => {
                let stored = part(parameters, layer.weights.clone(), &layer.axes)?;
                let biases = part(parameters, layer.biases.clone(), &[layer.biases.len()])?;
                let sums = weighted(node, inputs[0], &effective_weights(shape, layer, &stored)?, &biases)?;
                parts.extend([stored, biases]);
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
    let [policy, value] = shape.heads.map(|head| head.map(|head| flat(&values[head])));
    let mut columns = Vec::from_iter(policy.transpose()?);
    if shape.features > 0 {
        columns.push(flat(&values[shape.trunk].f_detach()?)?);
    }
    if shape.constants > 0 {
        let constants = part(parameters, shape.weights()..shape.parameters(), &[shape.constants])?;
        columns.push(constants.f_expand([values[0].size()[0], -1], false)?);
        parts.push(constants);
    }
    columns.extend(value.transpose()?);
    Ok(Trace::new(parts, Tensor::f_cat(&columns, 1)?))
}

/// Returns the images as floats from 0 to the brightest value, in the shape NCHW but stored channels last.
fn images(shape: &ConvNet, frames: &[Frame], device: Device) -> Result<Tensor, TchError> {
    let image = shape.image;
    let [planes, height, width, channels] =
        [image.planes, image.height, image.width, image.channels].map(|size| size as i64);
    let bytes = if (planes, frames[0].len()) == (4, image.height * image.width) {
        // The common stack of four grey frames is interleaved here, as libtorch takes ten times as long to do it.
        let mut interleaved: Vec<u32> = Vec::with_capacity(frames.len() / 4 * frames[0].len());
        for [a, b, c, d] in frames.as_chunks().0 {
            let pixels = a.iter().zip(&**b).zip(&**c).zip(&**d);
            interleaved.extend(pixels.map(|(((&a, &b), &c), &d)| u32::from_ne_bytes([a, b, c, d])));
        }
        Tensor::f_from_slice::<u8>(bytemuck::cast_slice(&interleaved))?.f_to_device(device)?
    } else {
        let planar = Tensor::f_from_slice(&frames.concat())?.f_to_device(device)?;
        planar.f_view([-1, planes, height, width, channels])?.f_permute([0, 2, 3, 1, 4])?.f_contiguous()?
    };
    bytes.f_view([-1, height, width, planes * channels])?.f_to_kind(Kind::Float)?.f_permute([0, 3, 1, 2])
}

/// Flattens each sample into a row, by row, column and channel.
fn flat(values: &Tensor) -> Result<Tensor, TchError> {
    if values.dim() == 2 {
        Ok(values.shallow_clone())
    } else {
        values.f_permute([0, 2, 3, 1])?.f_flatten(1, 3)
    }
}

/// The first layer scales its few weights, instead of the many pixels.
fn effective_weights(shape: &ConvNet, layer: &Weighted, stored: &Tensor) -> Result<Tensor, TchError> {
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

fn weighted(node: &Node, values: &Tensor, weights: &Tensor, biases: &Tensor) -> Result<Tensor, TchError> {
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

fn unweighted(shape: &ConvNet, node: &Node, inputs: &[&Tensor]) -> Result<Tensor, TchError> {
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
