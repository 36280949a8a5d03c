//! A policy with a larger quantization error than the file has, whose loss of return stands out from the noise.

use anyhow::Result;
use simulator::Field;

use crate::agent::{Agent, FloatAgent, HostAgent};

/// The amplified policy has this many times the quantized file's error.
pub(super) const AMPLIFICATION: f64 = 10.0;

#[derive(Clone)]
pub(super) struct Amplified<'a> {
    float: FloatAgent<'a>,
    quantized: HostAgent<'a>,
    fields: &'a [Field],
}

impl<'a> Amplified<'a> {
    /// Returns `None` if an action is discrete or a whole number, as such an error cannot be multiplied.
    pub(super) fn new(float: FloatAgent<'a>, quantized: HostAgent<'a>, fields: &'a [Field]) -> Option<Self> {
        fields
            .iter()
            .all(|field| field.domain.choices().is_none() && field.fraction_bits > 0)
            .then_some(Self { float, quantized, fields })
    }
}

impl Agent for Amplified<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.float.reset(seed).and(self.quantized.reset(seed))
    }

    fn select_agent(&mut self, index: usize) -> Result<()> {
        self.float.select_agent(index).and(self.quantized.select_agent(index))
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        let mut quantized = vec![0.0; action.len()];
        self.quantized.act(observation, mask, &mut quantized)?;
        self.float.act(observation, mask, action)?;
        for ((action, quantized), field) in action.iter_mut().zip(quantized).zip(self.fields) {
            let (low, high) = field.domain.bounds();
            *action = (*action + AMPLIFICATION as f32 * (quantized - *action)).clamp(low, high);
        }
        Ok(())
    }
}
