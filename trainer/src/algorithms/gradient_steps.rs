//! Takes one network's gradient steps on the native engine, and sums the metrics of their losses.

use anyhow::Result;

use crate::divergence::check_finite;
use crate::nn::{Module, Observations, OptimizerSettings, follows_among};

/// Each sample gives `METRICS` numbers, such as its loss, whose means are kept.
pub(super) struct GradientSteps<'a, const METRICS: usize> {
    observations: &'a Observations,
    network: &'a mut Module,
    optimizer: OptimizerSettings,
    batch: Observations,
    gradient: Vec<f32>,
    totals: [f64; METRICS],
    samples: usize,
}

impl<'a, const METRICS: usize> GradientSteps<'a, METRICS> {
    pub(super) fn new(
        observations: &'a Observations,
        network: &'a mut Module,
        optimizer: OptimizerSettings,
    ) -> Self {
        let (batch, gradient) = Default::default();
        Self { observations, network, optimizer, batch, gradient, totals: [0.0; METRICS], samples: 0 }
    }

    /// Takes one step on the mean loss of the samples with these indices.
    ///
    /// `loss` is given a sample's place in the batch and its outputs. It writes its gradient, and returns the metrics.
    pub(super) fn take(
        &mut self,
        batch: &[u32],
        mut loss: impl FnMut(usize, &[f32], &mut [f32]) -> [f32; METRICS],
    ) -> Result<()> {
        self.batch.clear_for(self.observations);
        batch.iter().for_each(|&index| self.batch.push(self.observations.row(index as usize)));
        self.batch.follows.extend(follows_among(&self.observations.follows, batch));
        let rows = self.network.forward(self.batch.all())?;
        let width = rows.len() / batch.len();
        self.gradient.resize(rows.len(), 0.0);
        for (place, (row, gradient)) in rows.chunks(width).zip(self.gradient.chunks_mut(width)).enumerate() {
            let metrics = loss(place, row, gradient);
            self.totals.iter_mut().zip(metrics).for_each(|(total, figure)| *total += f64::from(figure));
        }
        self.gradient.iter_mut().for_each(|gradient| *gradient /= batch.len() as f32);
        self.samples += batch.len();
        check_finite(&[self.network.optimizer_step(&self.gradient, self.optimizer)?], "a gradient")
    }

    /// Divides a total by the number of samples so far.
    pub(super) fn mean(&self, total: f64) -> f32 {
        (total / self.samples as f64) as f32
    }

    pub(super) fn means(&self) -> [f32; METRICS] {
        self.totals.map(|total| self.mean(total))
    }
}
