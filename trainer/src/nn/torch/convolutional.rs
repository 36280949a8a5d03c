//! A [`ConvNet`] on libtorch. Frames stay bytes until they are on the device.

use simulator::internal::Frame;
use tch::{Device, Kind, TchError, Tensor};

use super::parameters::part;
use super::sharded::Trace;
use super::{ShardedModel, activate, activated};
use crate::nn::conv_net::{ConvGeometry, ConvNet, Layer, OUTPUT_PADDING, POOLING, Product, Weighted};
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
    let mut pass = Pass { shape, parameters, parts: Vec::new() };
    let features = pass.through(&shape.trunk, &images(shape, frames, parameters.device())?)?;
    let [policy, value] = [&shape.policy, &shape.value]
        .map(|head| (!head.is_empty()).then(|| flat(&pass.through(head, &features)?)));
    let mut columns = Vec::from_iter(policy.transpose()?);
    if shape.shows_features {
        columns.push(flat(&features.f_detach()?)?);
    }
    if shape.constants > 0 {
        let constants = part(parameters, shape.weights..shape.parameters(), &[shape.constants])?;
        columns.push(constants.f_expand([features.size()[0], -1], false)?);
        pass.parts.push(constants);
    }
    columns.extend(value.transpose()?);
    Ok(Trace::new(pass.parts, Tensor::f_cat(&columns, 1)?))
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

struct Pass<'a> {
    shape: &'a ConvNet,
    parameters: &'a Tensor,
    /// The parameters that have been used so far.
    parts: Vec<Tensor>,
}

impl Pass<'_> {
    fn through(&mut self, layers: &[Layer], inputs: &Tensor) -> Result<Tensor, TchError> {
        let activation = self.shape.activation;
        layers.iter().try_fold(inputs.shallow_clone(), |values, layer| match layer {
            Layer::Weighted(layer) if layer.is_activated => {
                activate(activation, self.product(layer, &values)?)
            }
            Layer::Weighted(layer) => self.product(layer, &values),
            // A residual block adds these values back later, so they must stay as they are.
            Layer::Activation => activated(activation, &values),
            Layer::Pooling => {
                let [kernel, stride, padding] = pairs(POOLING);
                values.f_max_pool2d(kernel, stride, padding, [1, 1], false)
            }
            Layer::Residual(block) => self.through(block, &values)?.f_add_(&values),
        })
    }

    fn product(&mut self, layer: &Weighted, values: &Tensor) -> Result<Tensor, TchError> {
        let is_dense = matches!(layer.product, Product::Dense);
        let axes = if is_dense { &[layer.outputs, layer.inputs][..] } else { &layer.axes() };
        let stored = part(self.parameters, layer.weights(), axes)?;
        let biases = part(self.parameters, layer.biases(), &[layer.outputs])?;
        // The first layer scales its few weights, instead of the many pixels.
        let brightest = f64::from(self.shape.image.brightest) / f64::from(self.shape.pixel_range);
        let weights = match self.shape.contrast {
            _ if !self.parts.is_empty() => stored.shallow_clone(),
            None => stored.f_div_scalar(brightest)?,
            Some(gain) => {
                let means = stored.f_mean_dim(&[1, 2, 3][..], true, Kind::Float)?;
                stored.f_sub(&means)?.f_mul_scalar(f64::from(gain) / brightest)?
            }
        };
        let filters = || weights.f_permute([0, 3, 1, 2]);
        let results = match layer.product {
            Product::Dense => flat(values)?.f_linear(&weights, Some(&biases)),
            Product::Convolution(geometry) => {
                let [_, stride, padding] = pairs(geometry);
                values.f_conv2d(&filters()?, Some(&biases), stride, padding, [1, 1], 1)
            }
            Product::Transposed(geometry) => {
                let [_, stride, padding] = pairs(geometry);
                let extra = [OUTPUT_PADDING as i64; 2];
                values.f_conv_transpose2d(&filters()?, Some(&biases), stride, padding, extra, 1, [1, 1])
            }
        };
        self.parts.extend([stored, biases]);
        results
    }
}

fn pairs(ConvGeometry { kernel, stride, padding }: ConvGeometry) -> [[i64; 2]; 3] {
    [kernel, stride, padding].map(|size| [size as i64; 2])
}
