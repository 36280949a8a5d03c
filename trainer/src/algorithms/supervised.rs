//! Fits a network to examples that come with their right answers, on either engine.

use anyhow::Result;
#[cfg(feature = "torch")]
use tch::Tensor;

#[cfg(feature = "torch")]
use super::device_steps::DeviceSteps;
use super::gradient_steps::GradientSteps;
#[cfg(feature = "torch")]
use crate::divergence::check_finite;
use crate::nn::distribution::Distribution;
#[cfg(feature = "torch")]
use crate::nn::torch::transfer::{download, upload, upload_indices};
#[cfg(feature = "torch")]
use crate::nn::torch::{Computed, Inputs, Loss, naming, row_sums};
use crate::nn::{Module, Observations, OptimizerSettings};

/// How far a row of outputs is from its target.
#[derive(Clone)]
pub(crate) enum Criterion {
    /// The target is an action.
    CrossEntropy(Distribution),
    /// The target is a row of outputs, and the loss is the sum of the squared errors.
    SquaredError,
}

impl Criterion {
    /// Returns the loss, and writes its gradient.
    fn per_sample(&self, outputs: &[f32], target: &[f32], gradient: &mut [f32]) -> f32 {
        match self {
            Self::CrossEntropy(distribution) => distribution.cross_entropy(outputs, target, gradient),
            Self::SquaredError => {
                let errors = outputs.iter().zip(target).map(|(output, target)| output - target);
                gradient.iter_mut().zip(errors.clone()).for_each(|(grad, error)| *grad = 2.0 * error);
                errors.map(|error| error * error).sum()
            }
        }
    }

    #[cfg(feature = "torch")]
    fn on_tensors(&self, outputs: &Tensor, targets: &Tensor) -> Computed {
        match self {
            Self::CrossEntropy(distribution) => distribution.cross_entropies(outputs, targets),
            Self::SquaredError => row_sums(&outputs.f_sub(targets)?.f_square()?),
        }
    }
}

/// Examples, kept where the network that learns from them can read them.
pub(crate) struct Dataset {
    observations: Observations,
    targets: Vec<f32>,
    criterion: Criterion,
    #[cfg(feature = "torch")]
    on_device: Option<(Inputs, Tensor)>,
}

impl Dataset {
    /// `targets` has a row for each observation.
    #[cfg_attr(not(feature = "torch"), allow(unused_variables))]
    pub(crate) fn new(
        observations: Observations,
        targets: Vec<f32>,
        criterion: Criterion,
        network: &Module,
    ) -> Result<Self> {
        #[cfg(feature = "torch")]
        let upload_all = || -> Computed<_> {
            let (network, count) = (network.torch(), observations.len());
            let targets = upload(&targets, &[count, targets.len() / count], network.device())?;
            Ok((network.upload(observations.all(), count)?, targets))
        };
        Ok(Self {
            #[cfg(feature = "torch")]
            on_device: (!network.engine().is_native())
                .then(upload_all)
                .transpose()
                .map_err(naming("`hidden`"))?,
            observations,
            targets,
            criterion,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.observations.len()
    }

    fn target(&self, example: u32) -> &[f32] {
        let width = self.targets.len() / self.len();
        &self.targets[example as usize * width..][..width]
    }

    /// Takes a step for each minibatch of these examples, and returns their mean loss.
    pub(crate) fn fit(
        &self,
        network: &mut Module,
        epoch: &[u32],
        batch_size: usize,
        optimizer: OptimizerSettings,
    ) -> Result<f32> {
        let criterion = &self.criterion;
        #[cfg(feature = "torch")]
        if let Some((inputs, targets)) = &self.on_device {
            let mut fit = || {
                let stepped = DeviceSteps::new(inputs, [targets], batch_size, optimizer)?.take(
                    network,
                    [epoch],
                    |outputs, _, [targets]| criterion.on_tensors(outputs, &targets).map(Loss::reported),
                )?;
                download(&Tensor::f_hstack(&[stepped.metrics, stepped.norm])?)
            };
            let loss_and_norm = fit().map_err(naming("`batch_size`"))?;
            return check_finite(&loss_and_norm, "a gradient").map(|()| loss_and_norm[0]);
        }
        let mut steps = GradientSteps::new(&self.observations, network, optimizer);
        for batch in epoch.chunks(batch_size) {
            steps.take(batch, |place, row, gradient| {
                [criterion.per_sample(row, self.target(batch[place]), gradient)]
            })?;
        }
        Ok(steps.means()[0])
    }

    /// Returns the sum of these examples' losses.
    pub(crate) fn total_loss(&self, network: &Module, examples: &[u32]) -> Result<f32> {
        #[cfg(feature = "torch")]
        if let Some((inputs, targets)) = &self.on_device {
            let total = || {
                let indices =
                    upload_indices(examples.iter().map(|&example| example as usize), targets.device())?;
                let outputs = network.torch().infer(&inputs.select(examples, &indices)?)?;
                let losses = self.criterion.on_tensors(&outputs, &targets.f_index_select(0, &indices)?)?;
                download(&losses.f_sum(tch::Kind::Float)?)
            };
            return Ok(total().map_err(naming("`hidden`"))?[0]);
        }
        let mut inputs = Observations::like(&self.observations, examples.len());
        examples.iter().for_each(|&example| inputs.push(self.observations.row(example as usize)));
        let width = network.model().outputs();
        let mut rows = vec![0.0; examples.len() * width];
        let mut unused = vec![0.0; width];
        network.infer(inputs.all(), &mut rows)?;
        let each = examples.iter().zip(rows.chunks(width));
        Ok(each
            .map(|(&example, row)| self.criterion.per_sample(row, self.target(example), &mut unused))
            .sum())
    }
}
