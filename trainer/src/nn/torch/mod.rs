//! The torch engine: networks, their inputs and their optimisers as tensors, on the CPU or on CUDA.
//!
//! A GPU runs behind the host, which only queues its work. So nothing here reads a tensor but [`transfer`].

mod convolutional;
mod dense;
mod device;
mod failure;
mod forward;
mod frames;
mod inputs;
mod network;
mod parameters;
pub(crate) mod recurrent;
#[allow(unsafe_code)]
pub(crate) mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

use tch::{Kind, TchError, Tensor};

pub(crate) use device::release_cached_memory;
pub(super) use device::resolve;
pub(crate) use failure::{OutOfMemory, brief, naming};
pub(crate) use forward::{Forward, Trace};
pub(crate) use frames::Slot;
pub(crate) use inputs::Inputs;
pub(crate) use network::{Loss, Stepped, TorchNetwork};
pub(crate) use parameters::Parameters;

use super::HiddenActivation;
use super::activation::LEAKY_RELU_SLOPE;
use super::mlp::LAYER_NORM_EPSILON;

/// The result of a computation on tensors.
pub(crate) type Computed<T = Tensor> = Result<T, TchError>;

/// Locks tensors, which are behind a mutex because they cannot be shared between threads.
fn lock<T>(tensors: &Mutex<T>) -> MutexGuard<'_, T> {
    tensors.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Limits libtorch to the calling thread, as its sums would otherwise depend on the number of threads. Each
/// thread must call this.
fn use_one_thread() {
    thread_local!(static SINGLE_THREADED: () = tch::set_num_threads(1));
    SINGLE_THREADED.with(|()| {});
}

/// Returns the sum of each row.
pub(crate) fn row_sums(rows: &Tensor) -> Computed {
    rows.f_sum_dim_intlist(1, false, Kind::Float)
}

/// Returns what `rows_of` takes from each of these tensors.
pub(crate) fn map_columns<const COLUMNS: usize>(
    columns: [&Tensor; COLUMNS],
    rows_of: impl Fn(&Tensor) -> Computed,
) -> Computed<[Tensor; COLUMNS]> {
    let mut mapped = columns.map(Tensor::shallow_clone);
    for column in &mut mapped {
        *column = rows_of(column)?;
    }
    Ok(mapped)
}

/// Returns the values after an activation function.
fn activated(activation: HiddenActivation, values: &Tensor) -> Computed {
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
fn activate(activation: HiddenActivation, mut values: Tensor) -> Computed {
    match activation {
        HiddenActivation::Relu => values.f_relu_(),
        HiddenActivation::Tanh => values.f_tanh_(),
        other => activated(other, &values),
    }
}

fn layer_norm(values: &Tensor, gains: &Tensor, biases: &Tensor) -> Computed {
    values.f_layer_norm(gains.size(), Some(gains), Some(biases), LAYER_NORM_EPSILON.into(), false)
}
