//! Takes one network's gradient steps on samples that are on the device, and keeps their metrics there.

use tch::{Kind, Tensor};

use crate::nn::torch::transfer::{upload, upload_indices};
use crate::nn::torch::{Computed, Inputs, Loss, Stepped, map_columns};
use crate::nn::{Module, OptimizerSettings};

/// Some samples, and how to step on them. Each of the `COLUMNS` is a tensor with a row for each sample.
pub(super) struct DeviceSteps<const COLUMNS: usize> {
    inputs: Inputs,
    columns: [Tensor; COLUMNS],
    minibatch_size: usize,
    optimizer: OptimizerSettings,
    /// Changes the columns of each minibatch, before it is cut into shards.
    pub prepare: fn(&mut [Tensor; COLUMNS]) -> Computed<()>,
}

impl<const COLUMNS: usize> DeviceSteps<COLUMNS> {
    pub(super) fn new(
        inputs: &Inputs,
        columns: [&Tensor; COLUMNS],
        minibatch_size: usize,
        optimizer: OptimizerSettings,
    ) -> Computed<Self> {
        let columns = columns.map(Tensor::shallow_clone);
        Ok(Self { inputs: inputs.view()?, columns, minibatch_size, optimizer, prepare: |_| Ok(()) })
    }

    /// Takes a step for each minibatch of each epoch, and returns the means over all their samples.
    pub(super) fn take(
        self,
        network: &mut Module,
        epochs: impl IntoIterator<Item = impl AsRef<[u32]>>,
        loss: impl Fn(&Tensor, &Inputs, [Tensor; COLUMNS]) -> Computed<Loss> + Sync,
    ) -> Computed<Stepped> {
        let network = network.torch_mut();
        let (mut metrics, mut norms, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        for epoch in epochs {
            let epoch = epoch.as_ref();
            let size = self.minibatch_size.min(epoch.len());
            let order = upload_indices(epoch.iter().map(|&index| index as usize), network.device())?;
            for (indices, on_device) in epoch.chunks(size).zip(order.f_split(size as i64, 0)?) {
                let mut columns =
                    map_columns(self.columns.each_ref(), |column| column.f_index_select(0, &on_device))?;
                (self.prepare)(&mut columns)?;
                let inputs = self.inputs.select(indices, &on_device)?;
                let stepped = network.step(&inputs, columns.each_ref(), self.optimizer, &loss)?;
                metrics.push(stepped.metrics);
                norms.push(stepped.norm);
                sizes.push(indices.len() as f32);
            }
        }
        let total: f32 = sizes.iter().sum();
        let shares = upload(&sizes, &[sizes.len()], network.device())?.f_div_scalar_(f64::from(total))?;
        Ok(Stepped {
            metrics: Tensor::f_stack(&metrics, 1)?.f_mv(&shares)?,
            norm: Tensor::f_stack(&norms, 0)?.f_mean(Kind::Float)?,
        })
    }
}
