//! A [`ConvNet`] on libtorch. Frames stay bytes until they are on the device.
//!
//! On the CPU a batch is cut into shards, and each core takes whole ones. That is faster than sharing
//! out each kernel, and the result does not depend on how many cores there are.

use std::any::Any;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use simulator::internal::Frame;
use tch::{Device, Kind, TchError, Tensor};

use super::parameters::{Parameters, gradient, part};
use super::{brief, leaky_relu, lock, loss_with, use_one_thread};
use crate::config::HiddenActivation;
use crate::engine::conv_net::{ConvNet, Layer, OUTPUT_PADDING, POOLING, Product, Slide, Weighted};
use crate::engine::{Descent, Network, NetworkState};
use crate::observations::Rows;

/// Each has a gradient of its own to be added up, so a batch has only this many unless it is large.
const USUAL_SHARDS: usize = 4;
/// In samples.
const SHARD_SIZES: [usize; 2] = [16, 128];

pub(crate) struct ConvolutionalNetwork {
    shape: ConvNet,
    parameters: Mutex<Parameters>,
    /// Each shard of the last `forward`.
    traced: Mutex<Vec<Trace>>,
    /// What was last returned.
    results: Vec<f32>,
}

/// Outputs, with the graph that leads to them from each layer's weights and biases and from any constants.
struct Trace {
    parts: Vec<Tensor>,
    outputs: Tensor,
}

impl ConvolutionalNetwork {
    pub(crate) fn new(shape: &ConvNet, state: &NetworkState, device: Device) -> Result<Self> {
        let parameters = Mutex::new(Parameters::new(state, device)?);
        Ok(Self { shape: shape.clone(), parameters, traced: Mutex::default(), results: Vec::new() })
    }

    /// How many frames a sample has.
    fn stack(&self, frames: &[Frame]) -> usize {
        self.shape.image.size() / frames[0].len()
    }

    fn shard_size(&self, samples: usize) -> usize {
        match lock(&self.parameters).values.device() {
            Device::Cpu => samples.div_ceil(USUAL_SHARDS).clamp(SHARD_SIZES[0], SHARD_SIZES[1]),
            _ => samples,
        }
    }

    fn run(&self, frames: &[Frame], outputs: &mut [f32], is_traced: bool) -> Result<Vec<Trace>> {
        let (stack, width) = (self.stack(frames), self.shape.outputs());
        let size = self.shard_size(frames.len() / stack);
        let run = |(frames, outputs): (&[Frame], &mut [f32])| {
            use_one_thread();
            let (parameters, _untraced) =
                (lock(&self.parameters).values.shallow_clone(), (!is_traced).then(tch::no_grad_guard));
            let trace = trace(&self.shape, &parameters, frames)?;
            trace.outputs.f_copy_data(outputs, outputs.len()).map(|()| trace)
        };
        let shards = frames.par_chunks(size * stack).zip(outputs.par_chunks_mut(size * width));
        shards.with_max_len(1).map(run).collect::<Result<_, _>>().map_err(brief)
    }
}

impl Network for ConvolutionalNetwork {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        self.run(inputs.frames, outputs, false).map(drop)
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        let mut results = std::mem::take(&mut self.results);
        results.resize(inputs.frames.len() / self.stack(inputs.frames) * self.shape.outputs(), 0.0);
        self.traced = Mutex::new(self.run(inputs.frames, &mut results, true)?);
        self.results = results;
        Ok(&self.results)
    }

    fn descend(&mut self, output_gradient: &[f32], descent: Descent) -> Result<f32> {
        let traced = std::mem::take(&mut *lock(&self.traced));
        let length = traced.first().context("a gradient needs a `forward` before it")?.outputs.numel();
        ensure!(output_gradient.len() == self.results.len(), "a gradient has the wrong size");
        let shards = traced.into_par_iter().zip(output_gradient.par_chunks(length)).with_max_len(1);
        let gradients =
            shards.map(|(Trace { parts, outputs }, slopes)| gradient(&loss_with(slopes, &outputs)?, &parts));
        let gradients = gradients.collect::<Result<_, _>>().map_err(brief)?;
        lock(&self.parameters).descend(gradients, descent).map_err(brief)
    }

    fn input_gradient(&mut self, _: &[f32], _: Range<usize>) -> Result<&[f32]> {
        bail!("bytes have no gradient")
    }

    fn follow(&mut self, leader: &dyn Network, rate: f32) -> Result<()> {
        let leader: &Self =
            (leader as &dyn Any).downcast_ref().context("a network follows one of its own engine")?;
        lock(&self.parameters).follow(&lock(&leader.parameters), rate)
    }

    fn state(&self) -> Result<NetworkState> {
        lock(&self.parameters).state()
    }
}

fn trace(shape: &ConvNet, parameters: &Tensor, frames: &[Frame]) -> Result<Trace, TchError> {
    let mut pass = Pass { shape, parameters, parts: Vec::new() };
    let features = pass.through(&shape.trunk, &pictures(shape, frames, parameters.device())?)?;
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
    Ok(Trace { parts: pass.parts, outputs: Tensor::f_cat(&columns, 1)? })
}

/// As floats from 0 to the brightest, in PyTorch's axes but with the channels last in memory.
fn pictures(shape: &ConvNet, frames: &[Frame], device: Device) -> Result<Tensor, TchError> {
    let image = shape.image;
    let [planes, height, width, channels] =
        [image.planes, image.height, image.width, image.channels].map(|size| size as i64);
    let bytes = if (planes, frames[0].len()) == (4, image.height * image.width) {
        // The usual stack is woven here, as libtorch takes ten times as long over it.
        let mut woven: Vec<u32> = Vec::with_capacity(frames.len() / 4 * frames[0].len());
        for [a, b, c, d] in frames.as_chunks().0 {
            let pixels = a.iter().zip(&**b).zip(&**c).zip(&**d);
            woven.extend(pixels.map(|(((&a, &b), &c), &d)| u32::from_ne_bytes([a, b, c, d])));
        }
        Tensor::f_from_slice::<u8>(bytemuck::cast_slice(&woven))?.f_to_device(device)?
    } else {
        let planar = Tensor::f_from_slice(&frames.concat())?.f_to_device(device)?;
        planar.f_view([-1, planes, height, width, channels])?.f_permute([0, 2, 3, 1, 4])?.f_contiguous()?
    };
    bytes.f_view([-1, height, width, planes * channels])?.f_to_kind(Kind::Float)?.f_permute([0, 3, 1, 2])
}

/// A row for each sample, by row, column and channel.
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
    /// Those that have been used so far.
    parts: Vec<Tensor>,
}

impl Pass<'_> {
    fn through(&mut self, layers: &[Layer], inputs: &Tensor) -> Result<Tensor, TchError> {
        layers.iter().try_fold(inputs.shallow_clone(), |values, layer| match (layer, self.shape.activation) {
            (Layer::Weighted(layer), _) if !layer.is_activated => self.product(layer, &values),
            (Layer::Weighted(layer), HiddenActivation::Relu) => self.product(layer, &values)?.f_relu_(),
            (Layer::Weighted(layer), HiddenActivation::Tanh) => self.product(layer, &values)?.f_tanh_(),
            (Layer::Weighted(layer), HiddenActivation::LeakyRelu) => {
                leaky_relu(&self.product(layer, &values)?)
            }
            (Layer::Activation, HiddenActivation::LeakyRelu) => leaky_relu(&values),
            (Layer::Activation, HiddenActivation::Relu) => values.f_relu(),
            (Layer::Activation, HiddenActivation::Tanh) => values.f_tanh(),
            (Layer::Pooling, _) => {
                let [kernel, stride, padding] = pairs(POOLING);
                values.f_max_pool2d(kernel, stride, padding, [1, 1], false)
            }
            (Layer::Residual(block), _) => self.through(block, &values)?.f_add_(&values),
        })
    }

    fn product(&mut self, layer: &Weighted, values: &Tensor) -> Result<Tensor, TchError> {
        let is_dense = matches!(layer.product, Product::Dense);
        let axes = if is_dense { &[layer.outputs, layer.inputs][..] } else { &layer.axes() };
        let stored = part(self.parameters, layer.weights(), axes)?;
        let biases = part(self.parameters, layer.biases(), &[layer.outputs])?;
        // The first layer divides its few weights, and not the many pixels.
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
            Product::Convolution(slide) => {
                let [_, stride, padding] = pairs(slide);
                values.f_conv2d(&filters()?, Some(&biases), stride, padding, [1, 1], 1)
            }
            Product::Transposed(slide) => {
                let ([_, stride, padding], extra) = (pairs(slide), [OUTPUT_PADDING as i64; 2]);
                values.f_conv_transpose2d(&filters()?, Some(&biases), stride, padding, extra, 1, [1, 1])
            }
        };
        self.parts.extend([stored, biases]);
        results
    }
}

fn pairs(Slide { kernel, stride, padding }: Slide) -> [[i64; 2]; 3] {
    [kernel, stride, padding].map(|size| [size as i64; 2])
}
