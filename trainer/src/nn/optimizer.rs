//! Adam (Kingma and Ba, 2015) and RMSprop, as every engine applies them.

use serde::{Deserialize, Serialize};

#[cfg(feature = "torch")]
use super::NetworkState;

/// A moment that decays below this is set to zero, as subnormal floats are many times slower.
const NEGLIGIBLE: f32 = 1e-30;
pub(crate) const DEFAULT_EPSILON: f64 = 1e-5;

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Optimizer {
    Adam,
    Rmsprop,
}

/// The settings for one optimiser step.
#[derive(Clone, Copy)]
pub(crate) struct OptimizerSettings {
    pub optimizer: Optimizer,
    pub learning_rate: f32,
    pub epsilon: f64,
    /// The gradient is first clipped to this norm.
    pub max_norm: f32,
}

impl OptimizerSettings {
    #[cfg(feature = "torch")]
    pub(crate) const fn adam(learning_rate: f32, max_norm: f32) -> Self {
        Self { optimizer: Optimizer::Adam, learning_rate, epsilon: DEFAULT_EPSILON, max_norm }
    }

    /// Returns the constants for one step. `steps` includes this step, and `norm` is the gradient's norm.
    pub(super) fn step(self, steps: u64, norm: f32) -> OptimizerStep {
        // RMSprop is Adam with no momentum, and no correction for the moments having started at zero.
        let (betas, age) = match self.optimizer {
            Optimizer::Adam => ([0.9, 0.999], steps as f64),
            Optimizer::Rmsprop => ([0.0, 0.99], f64::INFINITY),
        };
        let [first, second] = betas.map(|beta| 1.0 - libm::pow(beta, age));
        OptimizerStep {
            rate: (f64::from(self.learning_rate) * second.sqrt() / first) as f32,
            epsilon: (self.epsilon * second.sqrt()) as f32,
            shrink: if norm > self.max_norm { self.max_norm / norm } else { 1.0 },
            one_minus_betas: betas.map(|beta| (1.0 - beta) as f32),
        }
    }
}

/// One step's constants, with Adam's bias corrections folded in.
#[derive(Clone, Copy)]
pub(super) struct OptimizerStep {
    pub rate: f32,
    pub epsilon: f32,
    /// The factor that clips the gradient to its maximum norm.
    pub shrink: f32,
    /// The weight of the new gradient in each moment's running mean.
    pub one_minus_betas: [f32; 2],
}

impl OptimizerStep {
    #[inline(always)]
    pub(super) fn apply(self, parameter: &mut f32, gradient: f32, [mean, square]: [&mut f32; 2]) {
        let gradient = gradient * self.shrink;
        *mean = blend(*mean, gradient, self.one_minus_betas[0]);
        *square = blend(*square, gradient * gradient, self.one_minus_betas[1]);
        *parameter -= self.rate * *mean / (square.sqrt() + self.epsilon);
    }
}

#[inline(always)]
fn blend(old: f32, new: f32, one_minus_beta: f32) -> f32 {
    let blended = old + one_minus_beta * (new - old);
    if blended.abs() < NEGLIGIBLE { 0.0 } else { blended }
}

/// One learned number with its optimiser, which is too small to be worth an engine.
#[derive(Serialize, Deserialize)]
pub(crate) struct Scalar {
    pub value: f32,
    moments: [f32; 2],
    steps: u64,
}

impl Scalar {
    pub(crate) fn new(value: f32) -> Self {
        Self { value, moments: [0.0; 2], steps: 0 }
    }

    pub(crate) fn optimizer_step(&mut self, gradient: f32, optimizer: OptimizerSettings) {
        self.steps += 1;
        optimizer.step(self.steps, gradient.abs()).apply(&mut self.value, gradient, self.moments.each_mut());
    }
}

#[cfg(feature = "torch")]
impl From<&Scalar> for NetworkState {
    fn from(&Scalar { value, moments, steps }: &Scalar) -> Self {
        Self { parameters: vec![value], moments: moments.map(|moment| vec![moment]), steps }
    }
}

#[cfg(feature = "torch")]
impl From<NetworkState> for Scalar {
    fn from(NetworkState { parameters, moments, steps }: NetworkState) -> Self {
        Self { value: parameters[0], moments: moments.map(|moment| moment[0]), steps }
    }
}
