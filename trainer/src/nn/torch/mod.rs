//! Networks on libtorch, on the CPU or on CUDA.

mod convolutional;
pub(crate) mod dense;
mod device;
pub(crate) mod parameters;
pub(crate) mod recurrent;
mod sharded;

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use tch::{Device, Kind, TchError, Tensor};

pub(crate) use dense::{DenseNetwork, Function};
pub(super) use device::resolve;
pub(crate) use sharded::{ShardedModel, ShardedNetwork, Trace};

use super::HiddenActivation;
use super::activation::LEAKY_RELU_SLOPE;
use super::mlp::LAYER_NORM_EPSILON;

/// Locks tensors, which are behind a mutex because they cannot be shared between threads.
fn lock<T>(tensors: &Mutex<T>) -> MutexGuard<'_, T> {
    tensors.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns a surrogate loss whose gradient at `outputs` is the given one, so that autograd does the rest.
fn loss_with(output_gradient: &[f32], outputs: &Tensor) -> Result<Tensor, TchError> {
    outputs.f_mul(&upload(output_gradient, &outputs.size(), outputs.device())?)?.f_sum(Kind::Float)
}

/// Limits libtorch to the calling thread, as its sums would otherwise depend on the number of threads. Each
/// thread must call this.
fn use_one_thread() {
    thread_local!(static SINGLE_THREADED: () = tch::set_num_threads(1));
    SINGLE_THREADED.with(|()| {});
}

/// Makes a tensor of this shape on the device.
pub(crate) fn upload(values: &[f32], size: &[i64], device: Device) -> Result<Tensor, TchError> {
    use_one_thread();
    Tensor::f_from_slice(values)?.f_view(size)?.f_to_device(device)
}

/// Keeps the first line of an error, as libtorch follows it with a long C++ backtrace.
fn brief(error: TchError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// Returns the values after an activation function.
fn activated(activation: HiddenActivation, values: &Tensor) -> Result<Tensor, TchError> {
    match activation {
        HiddenActivation::Relu => values.f_relu(),
        HiddenActivation::Tanh => values.f_tanh(),
        HiddenActivation::Elu => values.f_elu(),
        HiddenActivation::Silu => values.f_silu(),
        // tch's own leaky ReLU has a fixed slope.
        HiddenActivation::LeakyRelu => values.f_maximum(&values.f_mul_scalar(f64::from(LEAKY_RELU_SLOPE))?),
    }
}

/// Does what [`activated`] does, but in place for ReLU and tanh, whose gradients need only the result.
fn activate(activation: HiddenActivation, mut values: Tensor) -> Result<Tensor, TchError> {
    match activation {
        HiddenActivation::Relu => values.f_relu_(),
        HiddenActivation::Tanh => values.f_tanh_(),
        other => activated(other, &values),
    }
}

fn layer_norm(values: &Tensor, gains: &Tensor, biases: &Tensor) -> Result<Tensor, TchError> {
    values.f_layer_norm(gains.size(), Some(gains), Some(biases), LAYER_NORM_EPSILON.into(), false)
}
