//! A network's parameters and its optimiser's moments. Each is one flat tensor, as every call into libtorch costs
//! microseconds.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;
use tch::{Device, TchError, Tensor};

use super::{brief, upload, use_one_thread};
use crate::nn::optimizer::OptimizerStep;
use crate::nn::{NetworkState, OptimizerSettings};

/// A core updates this many parameters at a time, which stay in its cache between the passes.
const CPU_CHUNK: i64 = 1 << 15;

pub(super) struct Parameters {
    pub values: Tensor,
    moments: [Tensor; 2],
    steps: u64,
}

impl Parameters {
    pub(super) fn new(state: &NetworkState, device: Device) -> Result<Self> {
        let upload = |values: &[f32]| upload(values, &[-1], device).map_err(brief);
        let moments = [upload(&state.moments[0])?, upload(&state.moments[1])?];
        Ok(Self { values: upload(&state.parameters)?, moments, steps: state.steps })
    }

    pub(super) fn state(&self) -> Result<NetworkState> {
        let download = |tensor: &Tensor| Vec::try_from(tensor).map_err(brief);
        let moments = [download(&self.moments[0])?, download(&self.moments[1])?];
        Ok(NetworkState { parameters: download(&self.values)?, moments, steps: self.steps })
    }

    pub(super) fn soft_update(&mut self, online: &Self, tau: f32) -> Result<()> {
        use_one_thread();
        self.values.f_lerp_(&online.values, f64::from(tau)).map(drop).map_err(brief)
    }

    /// Takes one optimiser step on the sum of these gradients, and returns that sum's norm before clipping.
    pub(super) fn optimizer_step(
        &mut self,
        gradients: Vec<Tensor>,
        optimizer: OptimizerSettings,
    ) -> Result<f32, TchError> {
        let chunk = if self.values.device() == Device::Cpu { CPU_CHUNK } else { self.values.size1()? };
        let side_by_side = |tensors: &[&Tensor]| -> Result<Vec<Vec<Tensor>>, TchError> {
            let mut chunks: Vec<Vec<_>> = Vec::new();
            for tensor in tensors {
                let parts = tensor.f_split(chunk, 0)?;
                chunks.resize_with(parts.len(), Vec::new);
                chunks.iter_mut().zip(parts).for_each(|(chunk, part)| chunk.push(part));
            }
            Ok(chunks)
        };
        let add_up = |mut terms: Vec<Tensor>| {
            use_one_thread();
            let mut sum = terms.remove(0);
            terms.iter().try_for_each(|term| sum.f_add_(term).map(drop))?;
            sum.f_dot(&sum)?.f_double_value(&[])
        };
        let chunks = side_by_side(&gradients.iter().collect::<Vec<_>>())?;
        let squares: Vec<f64> = chunks.into_par_iter().map(add_up).collect::<Result<_, _>>()?;
        let norm = squares.iter().sum::<f64>().sqrt() as f32;

        self.steps += 1;
        let step = optimizer.step(self.steps, norm);
        let chunks = side_by_side(&[&self.values, &gradients[0], &self.moments[0], &self.moments[1]])?;
        chunks.into_par_iter().try_for_each(|mut chunk| apply(step, &mut chunk)).map(|()| norm)
    }
}

fn apply(
    OptimizerStep { rate, epsilon, shrink, one_minus_betas }: OptimizerStep,
    chunk: &mut [Tensor],
) -> Result<(), TchError> {
    let [values, gradient, mean, square] = chunk else { unreachable!("these four were put side by side") };
    use_one_thread();
    let mut gradient = gradient.f_mul_scalar_(f64::from(shrink))?;
    let mean = mean.f_lerp_(&gradient, f64::from(one_minus_betas[0]))?;
    let square = square.f_lerp_(&gradient.f_square_()?, f64::from(one_minus_betas[1]))?;
    let denominator = square.f_sqrt()?.f_add_scalar_(f64::from(epsilon))?.f_div_scalar_(-f64::from(rate))?;
    values.f_addcdiv_(&mean, &denominator).map(drop)
}

/// Returns a view of a `span` of `values` in this shape, as a leaf tensor for autograd.
pub(crate) fn part(values: &Tensor, span: Range<usize>, size: &[usize]) -> Result<Tensor, TchError> {
    let size: Vec<i64> = size.iter().map(|&length| length as i64).collect();
    values
        .f_narrow(0, span.start as i64, span.len() as i64)?
        .f_view(&size[..])?
        .f_detach()?
        .f_set_requires_grad(true)
}

/// Returns the gradient of `loss` at `parts`, in one tensor.
pub(super) fn gradient(loss: &Tensor, parts: &[Tensor]) -> Result<Tensor, TchError> {
    let gradients = Tensor::f_run_backward(&[loss], parts, false, false)?;
    Tensor::f_cat(
        &gradients.iter().map(|gradient| gradient.f_reshape([-1])).collect::<Result<Vec<_>, _>>()?,
        0,
    )
}
