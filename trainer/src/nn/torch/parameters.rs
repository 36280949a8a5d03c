//! A network's parameters and its optimiser's moments. Each is one flat tensor, as every call into libtorch costs
//! microseconds.

use rayon::prelude::*;
use tch::{Device, Kind, Tensor};

use super::transfer::{download, upload};
use super::{Computed, use_one_thread};
use crate::nn::optimizer::OptimizerStep;
use crate::nn::{NetworkState, OptimizerSettings};

/// A core updates this many parameters at a time, which stay in its cache between the passes.
const CPU_CHUNK: i64 = 1 << 15;

pub(crate) struct Parameters {
    pub values: Tensor,
    moments: [Tensor; 2],
    steps: u64,
}

impl Parameters {
    pub(crate) fn new(state: &NetworkState, device: Device) -> Computed<Self> {
        let upload = |values: &[f32]| upload(values, &[values.len()], device);
        let moments = [upload(&state.moments[0])?, upload(&state.moments[1])?];
        Ok(Self { values: upload(&state.parameters)?, moments, steps: state.steps })
    }

    pub(crate) fn state(&self) -> Computed<NetworkState> {
        let moments = [download(&self.moments[0])?, download(&self.moments[1])?];
        Ok(NetworkState { parameters: download(&self.values)?, moments, steps: self.steps })
    }

    /// Returns views of the parameters in these shapes, as leaf tensors for autograd.
    pub(super) fn parts(&self, shapes: &[Vec<usize>]) -> Computed<Vec<Tensor>> {
        let shapes = shapes.iter().map(|shape| Vec::from_iter(shape.iter().map(|&length| length as i64)));
        let sizes: Vec<i64> = shapes.clone().map(|shape| shape.iter().product()).collect();
        let leaf = |(part, shape): (Tensor, Vec<i64>)| {
            part.f_view(&shape[..])?.f_detach()?.f_set_requires_grad(true)
        };
        self.values.f_split_with_sizes(sizes, 0)?.into_iter().zip(shapes).map(leaf).collect()
    }

    pub(super) fn soft_update(&mut self, online: &Self, tau: f32) -> Computed<()> {
        use_one_thread();
        self.values.f_lerp_(&online.values, f64::from(tau)).map(drop)
    }

    /// Takes one optimiser step on the sum of these gradients, and returns that sum's norm before clipping.
    ///
    /// The parameters between two `boundaries` are clipped by their own norm.
    pub(crate) fn optimizer_step(
        &mut self,
        gradients: &[Tensor],
        boundaries: &[usize],
        optimizer: OptimizerSettings,
    ) -> Computed {
        self.steps += 1;
        let boundaries: Vec<i64> = boundaries.iter().map(|&place| place as i64).collect();
        let tensors: Vec<&Tensor> =
            [&self.values].into_iter().chain(&self.moments).chain(gradients).collect();
        let mut agents = side_by_side(&tensors, |tensor| tensor.f_tensor_split_indices(&boundaries, 0))?
            .into_iter()
            .map(|tensors| step_agent(&tensors, self.steps, optimizer));
        let first = agents.next().expect("there is one more agent than there are boundaries");
        agents.try_fold(first?, |norm, other| norm.f_hypot(&other?))
    }
}

/// Cuts each tensor in the same way, and returns the first pieces together, then the second, and so on.
fn side_by_side(
    tensors: &[&Tensor],
    cut: impl Fn(&Tensor) -> Computed<Vec<Tensor>>,
) -> Computed<Vec<Vec<Tensor>>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    for tensor in tensors {
        let pieces = cut(tensor)?;
        groups.resize_with(pieces.len(), Vec::new);
        groups.iter_mut().zip(pieces).for_each(|(group, piece)| group.push(piece));
    }
    Ok(groups)
}

/// Steps on tensors that are the parameters, the two moments, and then the terms of the gradient. Returns its norm.
fn step_agent(tensors: &[Tensor], steps: u64, optimizer: OptimizerSettings) -> Computed {
    let size = if tensors[0].device() == Device::Cpu { CPU_CHUNK } else { tensors[0].size1()? };
    let mut chunks = side_by_side(&Vec::from_iter(tensors), |tensor| tensor.f_split(size, 0))?;
    let add_up = |chunk: &mut Vec<Tensor>| {
        use_one_thread();
        let (sum, terms) = chunk[3..].split_first_mut().expect("there is a gradient");
        terms.iter().try_for_each(|term| sum.f_add_(term).map(drop))?;
        sum.f_dot(sum)
    };
    let norm = match &chunks.par_iter_mut().map(add_up).collect::<Computed<Vec<_>>>()?[..] {
        [square] => square.f_sqrt()?,
        squares => Tensor::f_stack(squares, 0)?.f_sum(Kind::Float)?.f_sqrt()?,
    };
    // The host does not know the norm, so the gradient is clipped by a tensor.
    let step = optimizer.step(steps, 0.0);
    let excess = norm.f_div_scalar(f64::from(optimizer.max_norm))?.f_clamp_min_(1.0)?;
    let jobs: Vec<_> = chunks.into_iter().map(|chunk| (chunk, excess.shallow_clone())).collect();
    jobs.into_par_iter().try_for_each(|(mut chunk, excess)| apply(step, &mut chunk, &excess)).map(|()| norm)
}

/// Updates a chunk, whose gradient is first divided by `excess`.
fn apply(
    OptimizerStep { rate, epsilon, one_minus_betas, .. }: OptimizerStep,
    chunk: &mut [Tensor],
    excess: &Tensor,
) -> Computed<()> {
    let [values, mean, square, gradient, ..] = chunk else { unreachable!("these were put side by side") };
    use_one_thread();
    _ = gradient.f_div_(excess)?;
    let mean = mean.f_lerp_(gradient, f64::from(one_minus_betas[0]))?;
    let square = square.f_lerp_(&gradient.f_square_()?, f64::from(one_minus_betas[1]))?;
    let denominator = square.f_sqrt()?.f_add_scalar_(f64::from(epsilon))?.f_div_scalar_(-f64::from(rate))?;
    values.f_addcdiv_(&mean, &denominator).map(drop)
}

/// Returns the gradient of `loss` at `parts`, in one tensor. It is zero at a part that the loss does not depend on.
pub(super) fn gradient(loss: &Tensor, parts: &[Tensor]) -> Computed {
    let flat = |(gradient, part): (Tensor, &Tensor)| match gradient.defined() {
        true => gradient.f_reshape([-1]),
        false => part.f_zeros_like()?.f_view([-1]),
    };
    let gradients = Tensor::f_run_backward(&[loss], parts, false, false)?;
    Tensor::f_cat(&gradients.into_iter().zip(parts).map(flat).collect::<Computed<Vec<_>>>()?, 0)
}
