//! A network from vectors to vectors on libtorch, such as an [`Mlp`].

use std::any::Any;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result};
use tch::{Device, TchError, Tensor};

use super::parameters::{Parameters, gradient, part};
use super::sharded::Trace;
use super::{activate, brief, layer_norm, lock, loss_with, upload};
use crate::nn::Rows;
use crate::nn::{Mlp, Model, Network, NetworkState, OptimizerSettings};

/// The forward pass of a model that maps each input vector to an output vector.
pub(crate) trait Function: Send + 'static {
    /// Returns the length of a row of inputs.
    fn inputs(&self) -> usize;

    /// Splits the parameters, in their order, into the tensors that [`Self::through`] takes.
    fn parts(&self, parameters: &Tensor) -> Result<Vec<Tensor>, TchError>;

    fn through(&self, parts: &[Tensor], inputs: &Tensor) -> Result<Tensor, TchError>;
}

impl Function for Mlp {
    fn inputs(&self) -> usize {
        self.inputs()
    }

    fn parts(&self, parameters: &Tensor) -> Result<Vec<Tensor>, TchError> {
        parts(self, parameters)
    }

    fn through(&self, parts: &[Tensor], inputs: &Tensor) -> Result<Tensor, TchError> {
        through(self, parts, inputs)
    }
}

pub(crate) struct DenseNetwork {
    tensors: Mutex<Tensors>,
    /// The buffer that `forward` and `input_gradient` return.
    results: Vec<f32>,
}

struct Tensors {
    shape: Box<dyn Function>,
    parameters: Parameters,
    /// The weights and biases, as views of `parameters`.
    parts: Vec<Tensor>,
    /// The inputs and the outputs of the last `forward`, with the graph between them.
    traced: Option<[Tensor; 2]>,
}

impl DenseNetwork {
    pub(crate) fn boxed(
        shape: impl Function,
        state: &NetworkState,
        device: Device,
    ) -> Result<Box<dyn Network>> {
        let parameters = Parameters::new(state, device)?;
        let parts = shape.parts(&parameters.values)?;
        let tensors = Tensors { shape: Box::new(shape), parameters, parts, traced: None };
        Ok(Box::new(Self { tensors: Mutex::new(tensors), results: Vec::new() }))
    }

    fn download(&mut self, tensor: &Tensor) -> Result<&[f32]> {
        self.results.resize(tensor.numel(), 0.0);
        tensor.f_copy_data(&mut self.results, tensor.numel()).map_err(brief)?;
        Ok(&self.results)
    }
}

/// Returns each layer's weights and biases, and then any constants.
pub(crate) fn parts(shape: &Mlp, parameters: &Tensor) -> Result<Vec<Tensor>, TchError> {
    let mut parts = Vec::new();
    for layer in shape.layers() {
        let axes = [layer.outputs, layer.inputs];
        parts.push(part(parameters, layer.weights, if layer.is_norm { &axes[..1] } else { &axes })?);
        parts.push(part(parameters, layer.biases, &[layer.outputs])?);
    }
    if shape.constants > 0 {
        parts.push(part(
            parameters,
            shape.parameters() - shape.constants..shape.parameters(),
            &[shape.constants],
        )?);
    }
    Ok(parts)
}

pub(super) fn through(shape: &Mlp, parts: &[Tensor], inputs: &Tensor) -> Result<Tensor, TchError> {
    let mut values = inputs.shallow_clone();
    let (layers, constants) = parts.as_chunks::<2>();
    let mut appended = Vec::new();
    for (layer, [weights, biases]) in shape.layers().zip(layers) {
        if shape.shows_features && layer.is_last {
            appended.push(values.f_detach()?);
        }
        values = if layer.is_norm {
            layer_norm(&values, weights, biases)?
        } else {
            values.f_linear(weights, Some(biases))?
        };
        if let Some(activation) = layer.activation {
            values = activate(activation, values)?;
        }
    }
    if let [constants] = constants {
        appended.push(constants.f_expand([values.size()[0], -1], false)?);
    }
    if appended.is_empty() {
        return Ok(values);
    }
    appended.insert(0, values);
    Tensor::f_cat(&appended, 1)
}

pub(super) fn trace(shape: &Mlp, parameters: &Tensor, inputs: &[f32]) -> Result<Trace, TchError> {
    let parts = parts(shape, parameters)?;
    let inputs = upload(inputs, &[-1, shape.inputs() as i64], parameters.device())?;
    through(shape, &parts, &inputs).map(|outputs| Trace::new(parts, outputs))
}

impl Tensors {
    /// Runs the forward pass, and returns the input and output tensors.
    fn run(&self, inputs: &[f32]) -> Result<[Tensor; 2], TchError> {
        let rows = (inputs.len() / self.shape.inputs()) as i64;
        let inputs =
            upload(inputs, &[rows, -1], self.parameters.values.device())?.f_set_requires_grad(true)?;
        self.shape.through(&self.parts, &inputs).map(|outputs| [inputs, outputs])
    }

    /// Returns the last `forward`'s inputs, and a surrogate loss that has this gradient at its outputs.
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
        self.download(&outputs)
    }

    fn optimizer_step(&mut self, output_gradient: &[f32], optimizer: OptimizerSettings) -> Result<f32> {
        let mut tensors = lock(&self.tensors);
        let [_, loss] = tensors.take_loss(output_gradient)?;
        let gradient = gradient(&loss, &tensors.parts).map_err(brief)?;
        tensors.parameters.optimizer_step(vec![gradient], optimizer).map_err(brief)
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let [inputs, loss] = lock(&self.tensors).take_loss(output_gradient)?;
        let gradient = || {
            let whole = Tensor::f_run_backward(&[loss], &[inputs], false, false)?;
            whole[0].f_narrow(1, columns.start as i64, columns.len() as i64)?.f_contiguous()
        };
        self.download(&gradient().map_err(brief)?)
    }

    fn soft_update(&mut self, online: &dyn Network, tau: f32) -> Result<()> {
        let online: &Self = (online as &dyn Any)
            .downcast_ref()
            .context("a target network must be on its online network's engine")?;
        lock(&self.tensors).parameters.soft_update(&lock(&online.tensors).parameters, tau)
    }

    fn state(&self) -> Result<NetworkState> {
        lock(&self.tensors).parameters.state()
    }
}
