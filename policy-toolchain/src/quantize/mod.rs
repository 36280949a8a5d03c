//! The quantizer: a float policy and some observations in, integer layers out.
//!
//! docs/reference/quantization.md gives the reasons for each step.

mod calibration;
mod clips;
mod files;
mod fixed_point;
mod head;
mod lowering;
mod network;
mod probes;
mod ranges;
mod sources;

use anyhow::Result;
use policy_runtime::internal::Width;

use crate::file::PolicyFile;
use crate::graph::{FloatPolicy, Forward};
use crate::integer::{Calibrated, Samples};
use crate::progress::Progress;
pub(crate) use files::Files;
use files::test_vectors;
pub(crate) use fixed_point::refined;
use lowering::Lowering;
pub(crate) use probes::EPISODE_STEPS;
pub(crate) use ranges::{InputRange, Source, choose_ranges, narrowed};

/// A calibrated policy.
pub(crate) struct Quantizer<'a> {
    /// The policy to quantize. It acts as the original does within the ranges, and each of its fields has a fixed-point
    /// scale.
    pub policy: FloatPolicy,
    forward: Forward<'a>,
    pub ranges: Vec<InputRange>,
    /// The names of the fields whose fixed-point scales are too coarse for them.
    pub coarse_fields: Vec<String>,
    /// The calibration inputs, clamped to the ranges. The visited ones come first, and then the probes.
    observations: Vec<Vec<f32>>,
    visited: usize,
    /// The float policy's hidden state before each observation.
    hidden_states: Vec<Vec<f32>>,
    calibrated: Vec<Calibrated>,
    progress: &'a Progress<'a>,
}

impl Quantizer<'_> {
    /// Quantizes the policy with these sizes of weight, one for each layer that has weights.
    pub(crate) fn quantize(&self, widths: &[Width]) -> Result<Files> {
        let Self { policy, observations, hidden_states, calibrated, ranges, .. } = self;
        let samples = Samples {
            observations,
            visited: self.visited,
            hidden_states,
            is_large: policy.is_large(),
            progress: self.progress,
        };
        let nodes = Lowering { policy, calibrated, ranges, samples }.run(widths)?;
        let spacing = self.visited.div_ceil(test_vectors(policy));
        let tests: Vec<_> = observations[..self.visited].iter().step_by(spacing).cloned().collect();
        Files::encode(policy, nodes, &tests)
    }
}

/// Returns a file with the size and the speed that the policy's will have, but with every weight zero. It may lack a layer
/// that only calibration shows to be needed, so it is never the slower of the two.
pub(crate) fn mock_up(policy: &FloatPolicy, widths: &[Width]) -> Result<PolicyFile> {
    let policy = &head::with_own_output(policy.clone());
    let progress = &Progress::default();
    let samples = Samples { observations: &[], visited: 0, hidden_states: &[], is_large: true, progress };
    let nodes =
        Lowering { policy, calibrated: &network::made_up(policy)?, ranges: &[], samples }.run(widths)?;
    Ok(Files::encode(policy, nodes, &vec![vec![0.0; policy.spec.observations.len()]; test_vectors(policy)])?
        .whole)
}
