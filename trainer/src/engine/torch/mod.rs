//! Networks on libtorch, on the CPU or on CUDA.

mod convolutional;
mod dense;
mod device;
mod film;
mod graph;
mod parameters;
mod recurrent;
mod sharded;

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use tch::{Device, Kind, TchError, Tensor};

pub(super) use dense::DenseNetwork;
pub(super) use device::resolve;
pub(super) use sharded::ShardedNetwork;

/// A tensor cannot be shared between threads.
fn lock<T>(tensors: &Mutex<T>) -> MutexGuard<'_, T> {
    tensors.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A sum that has the given gradient at `outputs`, so that autograd does the rest.
fn loss_with(output_gradient: &[f32], outputs: &Tensor) -> Result<Tensor, TchError> {
    outputs.f_mul(&upload(output_gradient, &outputs.size(), outputs.device())?)?.f_sum(Kind::Float)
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

/// tch's own has a fixed slope.
fn leaky_relu(values: &Tensor) -> Result<Tensor, TchError> {
    values.f_maximum(&values.f_mul_scalar(f64::from(crate::config::LEAKY_RELU_SLOPE))?)
}
