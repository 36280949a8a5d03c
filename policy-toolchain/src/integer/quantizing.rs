//! The state of quantizing one node.

use std::sync::Arc;

use anyhow::Result;
use policy_runtime::internal::{Kernel, Node, Operation, Width};
use rayon::prelude::*;

use super::{
    ActionNeed, Activations, Calibrated, Consumer, MAX_ACTIVATION, equalize, gate_scale, largest, per_tensor,
};
use crate::activation::Activation;
use crate::progress::Progress;
use crate::tensor::Shape;

/// The calibration set, which is empty for a mock-up.
#[derive(Clone, Copy)]
pub(crate) struct Samples<'a> {
    /// The network's inputs. The visited ones come first, and then the probes.
    pub observations: &'a [Vec<f32>],
    pub visited: usize,
    /// The float policy's hidden state before each observation.
    pub hidden_states: &'a [Vec<f32>],
    /// Whether it is worth giving up some exactness for speed.
    pub is_large: bool,
    pub progress: &'a Progress<'a>,
}

pub(crate) struct Quantizing<'a> {
    /// The integer graph so far.
    pub nodes: &'a mut Vec<Node>,
    pub samples: Samples<'a>,
    pub calibrated: &'a Calibrated,
    pub inputs: &'a [Shape],
    pub output: Shape,
    /// The size of the node's weights, or else of the latest ones before it.
    pub width: Width,
    pub next: &'a Consumer,
    /// Whether another node reads the value, and so needs its samples.
    pub is_read: bool,
    /// Where the node's part of the hidden state starts.
    pub state_start: usize,
}

impl Quantizing<'_> {
    /// Returns whether the file is only to have the size and the speed of a real one.
    pub(crate) fn is_mock_up(&self) -> bool {
        self.samples.observations.is_empty()
    }

    /// Returns whether the node's own kernel is to apply a ReLU.
    pub(crate) fn relu(&self) -> bool {
        self.calibrated.activation == Activation::Relu
    }

    /// Returns whether the outputs should all have one scale.
    pub(crate) fn wants_one_scale(&self) -> bool {
        self.calibrated.activation.needs_table() || matches!(self.next, Consumer::OneScale)
    }

    /// Returns whether each output's scale may move a little, to one that its integer factor gives exactly. A state that
    /// decays slowly would multiply a factor's rounding error by its time constant.
    pub(crate) fn has_free_scales(&self) -> bool {
        !self.calibrated.activation.needs_table()
            && matches!(self.next, Consumer::Any | Consumer::Weights { .. })
    }

    /// Chooses the scale of each output channel, no finer than `finest` gives for its index.
    pub(crate) fn output_scales(&self, finest: impl Fn(usize) -> f64) -> Vec<f64> {
        self.scales_for(self.next, finest)
    }

    /// Does what [`Self::output_scales`] does, for another consumer than the node's.
    pub(crate) fn scales_for(&self, next: &Consumer, finest: impl Fn(usize) -> f64) -> Vec<f64> {
        let has_table = self.calibrated.activation.needs_table();
        let seen = self.calibrated.output_ranges();
        let mut ranges = seen.clone();
        let mut logits = Vec::new();
        if let (Consumer::Actions(needs), false) = (next, has_table) {
            ranges.fill(0.0);
            for (need, channel) in needs.iter().zip((0..seen.len()).cycle()) {
                ranges[channel] = need.covering(seen[channel]).max(ranges[channel]);
                logits.extend((*need == ActionNeed::Logit).then_some(channel));
            }
        }
        let finest: Vec<f64> = (0..seen.len()).map(finest).collect();
        let [visited, mut scales] = [self.calibrated.visited_ranges(), ranges].map(|ranges| -> Vec<f64> {
            ranges.iter().zip(&finest).map(|(range, finest)| finest.max(range / MAX_ACTIVATION)).collect()
        });
        let logit_scale = largest(logits.iter().map(|&channel| scales[channel]));
        logits.into_iter().for_each(|channel| scales[channel] = logit_scale);
        match next {
            _ if has_table => per_tensor(scales),
            Consumer::Gates { coarsest } => {
                vec![gate_scale(&scales).min(*coarsest).max(gate_scale(&finest)); scales.len()]
            }
            Consumer::OneScale => per_tensor(scales),
            Consumer::Any | Consumer::Weights { .. } | Consumer::Actions(_) => {
                equalize(&scales, &visited, next)
            }
        }
    }

    /// Appends an operation that gives `length` values of these scales, and runs the runtime's own kernel on the samples.
    pub(crate) fn emit(
        &mut self,
        operation: Operation,
        operands: &[&Activations],
        length: usize,
        scales: Vec<f64>,
    ) -> Result<Activations> {
        let Samples { observations, progress, .. } = self.samples;
        let lengths: Vec<usize> = operands.iter().map(|operand| operand.length).collect();
        let kernel = Kernel::new(
            operation.clone(),
            &lengths,
            observations.first().map_or(u32::MAX as usize, Vec::len),
        )?;
        let count = operands.iter().map(|operand| operand.samples.len()).min().unwrap_or(observations.len());
        let run = |index: usize| {
            progress.tick()?;
            Ok(kernel.run(operands.iter().map(|operand| &operand.samples[index][..]), &observations[index]))
        };
        let samples = (0..count).into_par_iter().map(run).collect::<Result<_>>()?;
        Ok(self.push(operation, operands, length, scales, samples))
    }

    /// Appends an operation whose samples are known.
    pub(crate) fn push(
        &mut self,
        operation: Operation,
        operands: &[&Activations],
        length: usize,
        scales: Vec<f64>,
        samples: Vec<Vec<i16>>,
    ) -> Activations {
        self.nodes.push(Node { operation, inputs: operands.iter().map(|operand| operand.node).collect() });
        Activations {
            node: self.nodes.len() - 1,
            length,
            scales,
            offsets: vec![0.0],
            samples: Arc::new(samples),
        }
    }
}
