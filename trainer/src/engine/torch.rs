//! Networks on libtorch, on the CPU or on CUDA.

use std::any::Any;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use tch::{Cuda, Device, Kind, TchError, Tensor};

use super::optimizer::DescentStep;
use super::{Descent, DeviceChoice, Mlp, Network, NetworkState};
use crate::config::HiddenActivation;

pub(super) struct TorchNetwork {
    /// A tensor cannot be shared between threads.
    tensors: Mutex<Tensors>,
    /// What was last returned.
    results: Vec<f32>,
}

struct Tensors {
    shape: Mlp,
    /// All in one tensor, as every call into libtorch costs microseconds.
    parameters: Tensor,
    /// Each layer's weights and biases, then any constants. They share `parameters`' storage.
    parts: Vec<Tensor>,
    moments: [Tensor; 2],
    steps: u64,
    /// The inputs and the outputs of the last `forward`, with the graph between them.
    traced: Option<[Tensor; 2]>,
}

impl TorchNetwork {
    pub(super) fn new(shape: &Mlp, state: &NetworkState, device: Device) -> Result<Self> {
        let upload = |values: &[f32]| upload(values, &[-1], device).map_err(brief);
        let parameters = upload(&state.parameters)?;
        let part = |start: usize, size: &[usize]| {
            let size: Vec<i64> = size.iter().map(|&length| length as i64).collect();
            parameters
                .narrow(0, start as i64, size.iter().product())
                .view(&size[..])
                .detach()
                .set_requires_grad(true)
        };
        let mut parts = Vec::new();
        for layer in shape.layers() {
            parts.push(part(layer.weights.start, &[layer.outputs, layer.inputs]));
            parts.push(part(layer.biases.start, &[layer.outputs]));
        }
        parts.extend(
            (shape.constants > 0).then(|| part(shape.parameters() - shape.constants, &[shape.constants])),
        );
        let moments = [upload(&state.moments[0])?, upload(&state.moments[1])?];
        let tensors =
            Tensors { shape: shape.clone(), parameters, parts, moments, steps: state.steps, traced: None };
        Ok(Self { tensors: Mutex::new(tensors), results: Vec::new() })
    }

    fn tensors(&self) -> MutexGuard<'_, Tensors> {
        self.tensors.lock().unwrap_or_else(PoisonError::into_inner)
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
        let inputs = upload(inputs, &[rows, -1], self.parameters.device())?.f_set_requires_grad(true)?;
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

    /// The traced inputs, and a sum that has the given gradient at the outputs, so autograd does the rest.
    fn take_loss(&mut self, output_gradient: &[f32]) -> Result<[Tensor; 2]> {
        let [inputs, outputs] = self.traced.take().context("a gradient needs a `forward` before it")?;
        let loss = || {
            outputs.f_mul(&upload(output_gradient, &outputs.size(), outputs.device())?)?.f_sum(Kind::Float)
        };
        Ok([inputs, loss().map_err(brief)?])
    }

    fn descend(&mut self, loss: &Tensor, descent: Descent) -> Result<f32, TchError> {
        let gradients = Tensor::f_run_backward(&[loss], &self.parts, false, false)?;
        let _untraced = tch::no_grad_guard();
        let flat: Result<Vec<_>, _> = gradients.iter().map(|gradient| gradient.f_reshape([-1])).collect();
        let mut gradient = Tensor::f_cat(&flat?, 0)?;
        let norm = gradient.f_norm()?.f_double_value(&[])? as f32;
        self.steps += 1;
        let DescentStep { rate, epsilon, shrink, renewals } = descent.step(self.steps, norm);
        if shrink < 1.0 {
            gradient = gradient.f_mul_scalar_(f64::from(shrink))?;
        }

        let [mean, square] = &mut self.moments;
        let mean = mean.f_lerp_(&gradient, f64::from(renewals[0]))?;
        let square = square.f_lerp_(&gradient.f_square()?, f64::from(renewals[1]))?;
        let spread = square.f_sqrt()?.f_add_scalar_(f64::from(epsilon))?;
        self.parameters = self.parameters.f_sub_(&mean.f_div(&spread)?.f_mul_scalar_(f64::from(rate))?)?;
        Ok(norm)
    }
}

impl Network for TorchNetwork {
    fn infer(&self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        let [_, computed] = tch::no_grad(|| self.tensors().run(inputs)).map_err(brief)?;
        computed.f_copy_data(outputs, computed.numel()).map_err(brief)
    }

    fn forward(&mut self, inputs: &[f32]) -> Result<&[f32]> {
        let [inputs, outputs] = self.tensors().run(inputs).map_err(brief)?;
        self.tensors().traced = Some([inputs, outputs.shallow_clone()]);
        self.deliver(&outputs)
    }

    fn descend(&mut self, output_gradient: &[f32], descent: Descent) -> Result<f32> {
        let mut tensors = self.tensors();
        let [_, loss] = tensors.take_loss(output_gradient)?;
        tensors.descend(&loss, descent).map_err(brief)
    }

    fn input_gradient(&mut self, output_gradient: &[f32], columns: Range<usize>) -> Result<&[f32]> {
        let [inputs, loss] = self.tensors().take_loss(output_gradient)?;
        let gradient = || {
            let whole = Tensor::f_run_backward(&[loss], &[inputs], false, false)?;
            whole[0].f_narrow(1, columns.start as i64, columns.len() as i64)?.f_contiguous()
        };
        self.deliver(&gradient().map_err(brief)?)
    }

    fn follow(&mut self, leader: &dyn Network, rate: f32) -> Result<()> {
        let leader: &Self =
            (leader as &dyn Any).downcast_ref().context("a network follows one of its own engine")?;
        use_one_thread();
        self.tensors()
            .parameters
            .f_lerp_(&leader.tensors().parameters, f64::from(rate))
            .map(drop)
            .map_err(brief)
    }

    fn state(&self) -> Result<NetworkState> {
        let (tensors, download) = (self.tensors(), |tensor: &Tensor| Vec::try_from(tensor).map_err(brief));
        let moments = [download(&tensors.moments[0])?, download(&tensors.moments[1])?];
        Ok(NetworkState { parameters: download(&tensors.parameters)?, moments, steps: tensors.steps })
    }
}

/// libtorch's own threads would make sums depend on their number. Its setting is per thread.
fn use_one_thread() {
    thread_local!(static SINGLE_THREADED: () = tch::set_num_threads(1));
    SINGLE_THREADED.with(|()| {});
}

fn upload(values: &[f32], size: &[i64], device: Device) -> Result<Tensor, TchError> {
    use_one_thread();
    Tensor::f_from_slice(values)?.f_view(size)?.f_to_device(device)
}

/// libtorch follows its message with a long C++ backtrace.
fn brief(error: TchError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

pub(super) fn resolve(choice: DeviceChoice, parameters: usize) -> Result<Device> {
    /// Below this many parameters, launching a GPU's kernels costs more than they save.
    const SMALLEST_NETWORK_FOR_CUDA: usize = 200_000;
    match choice {
        DeviceChoice::Auto if parameters >= SMALLEST_NETWORK_FOR_CUDA => Ok(Device::cuda_if_available()),
        DeviceChoice::Auto | DeviceChoice::Cpu => Ok(Device::Cpu),
        DeviceChoice::Cuda(index) => {
            let found = Cuda::device_count() as usize;
            ensure!(
                index < found,
                "there is no CUDA device {index}, as libtorch finds {found}: check `nvidia-smi`, or use --device cpu"
            );
            Ok(Device::Cuda(index))
        }
    }
}
