//! An [`Mlp`] on libtorch.

use std::any::Any;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result};
use tch::{Device, TchError, Tensor};

use super::parameters::{Parameters, gradient, part};
use super::{brief, lock, loss_with, upload};
use crate::config::HiddenActivation;
use crate::engine::{Descent, Mlp, Network, NetworkState};
use crate::observations::Rows;

pub(crate) struct DenseNetwork {
    tensors: Mutex<Tensors>,
    /// What was last returned.
    results: Vec<f32>,
}

struct Tensors {
    shape: Mlp,
    parameters: Parameters,
    /// Each layer's weights and biases, then any constants. They share `parameters`' storage.
    parts: Vec<Tensor>,
    /// The inputs and the outputs of the last `forward`, with the graph between them.
    traced: Option<[Tensor; 2]>,
}

impl DenseNetwork {
    pub(crate) fn new(shape: &Mlp, state: &NetworkState, device: Device) -> Result<Self> {
        let (parameters, mut parts) = (Parameters::new(state, device)?, Vec::new());
        for layer in shape.layers() {
            parts.push(part(&parameters.values, layer.weights, &[layer.outputs, layer.inputs])?);
            parts.push(part(&parameters.values, layer.biases, &[layer.outputs])?);
        }
        if shape.constants > 0 {
            let constants = shape.parameters() - shape.constants..shape.parameters();
            parts.push(part(&parameters.values, constants, &[shape.constants])?);
        }
        let tensors = Tensors { shape: shape.clone(), parameters, parts, traced: None };
        Ok(Self { tensors: Mutex::new(tensors), results: Vec::new() })
    }

    fn deliver(&mut self, tensor: &Tensor) -> Result<&[f32]> {
        self.results.resize(tensor.numel(), 0.0);
        tensor.f_copy_data(&mut self.results, tensor.numel()).map_err(brief)?;
        Ok(&self.results)
    }
}

impl Tensors {
    /// Returns the inputs and the outputs.
    fn run(&self, inputs: &[f32]) -> Result<[Tensor; 2], TchError> {
        let rows = (inputs.len() / self.shape.inputs()) as i64;
        let inputs =
            upload(inputs, &[rows, -1], self.parameters.values.device())?.f_set_requires_grad(true)?;
        let (mut values, (layers, constants)) = (inputs.shallow_clone(), self.parts.as_chunks::<2>());
        let mut appended = Vec::new();
        for (index, [weights, biases]) in layers.iter().enumerate() {
            if self.shape.shows_features && index + 1 == layers.len() {
                appended.push(values.f_detach()?);
            }
            values = values.f_linear(weights, Some(biases))?;
            values = match self.shape.activation {
                _ if index + 1 == layers.len() => values,
                HiddenActivation::Relu => values.f_relu_()?,
                HiddenActivation::Tanh => values.f_tanh_()?,
                HiddenActivation::LeakyRelu => super::leaky_relu(&values)?,
            };
        }
        if let [constants] = constants {
            appended.push(constants.f_expand([rows, -1], false)?);
        }
        if !appended.is_empty() {
            appended.insert(0, values);
            values = Tensor::f_cat(&appended, 1)?;
        }
        Ok([inputs, values])
    }

    /// The traced inputs, and a loss with this gradient at the outputs.
    fn take_loss(&mut self, output_gradient: &[f32]) -> Result<[Tensor; 2]> {
        let [inputs, outputs] = self.traced.take().context("a gradient needs a `forward` before it")?;
        Ok([inputs, loss_with(output_gradient, &outputs).map_err(brief)?])
    }
}

impl Network for DenseNetwork {
    fn infer(&self, inputs: Rows, outputs: &mut [f32]) -> Result<()> {
        let [_, computed] = tch::no_grad(|| lock(&self.tensors).run(inputs.values)).map_err(brief)?;
        computed.f_copy_data(outputs, computed.numel()).map_err(brief)
    }

    fn forward(&mut self, inputs: Rows) -> Result<&[f32]> {
        let [inputs, outputs] = lock(&self.tensors).run(inputs.values).map_err(brief)?;
        lock(&self.tensors).traced = Some([inputs, outputs.shallow_clone()]);
        self.deliver(&outputs)
    }

    fn descend(&mut self, output_gradient: &[f32], descent: Descent) -> Result<f32> {
        let mut tensors = lock(&self.tensors);
        let [_, loss] = tensors.take_loss(output_gradient)?;
        let gradient = gradient(&loss, &tensors.parts).map_err(brief)?;
        tensors.parameters.descend(vec![gradient], descent).map_err(brief)
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let [inputs, loss] = lock(&self.tensors).take_loss(output_gradient)?;
        let gradient = || {
            let whole = Tensor::f_run_backward(&[loss], &[inputs], false, false)?;
            whole[0].f_narrow(1, columns.start as i64, columns.len() as i64)?.f_contiguous()
        };
        self.deliver(&gradient().map_err(brief)?)
    }

    fn follow(&mut self, leader: &dyn Network, rate: f32) -> Result<()> {
        let leader: &Self =
            (leader as &dyn Any).downcast_ref().context("a network follows one of its own engine")?;
        lock(&self.tensors).parameters.follow(&lock(&leader.tensors).parameters, rate)
    }

    fn state(&self) -> Result<NetworkState> {
        lock(&self.tensors).parameters.state()
    }
}
