//! Calibration: the ranges and the statistics that are gathered once, whatever sizes the weights then get.

use std::borrow::Cow;

use anyhow::Result;

use super::probes::{self, Draw, Probes};
use super::{InputRange, Quantizer, clips, fixed_point, head, network, ranges};
use crate::graph::FloatPolicy;
use crate::graph::Forward;
use crate::progress::Progress;

/// Each way of drawing probes gives one for this many of the states that calibration may keep.
const STATES_PER_PROBE: usize = 16;

/// Each set of probes has a seed of its own, so that the gate sees none that shaped the file.
enum Seed {
    Corner,
    Uniform,
    Nearby,
    HeldOutUniform,
    HeldOutNearby,
}

impl<'a> Quantizer<'a> {
    /// Calibrates on the visited inputs, each with the hidden state before it, and on probes drawn from the whole
    /// accepted range.
    pub(crate) fn new(
        policy: &FloatPolicy,
        (mut observations, mut hidden_states): (Vec<Vec<f32>>, Vec<Vec<f32>>),
        mut ranges: Vec<InputRange>,
        max_states: usize,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        ranges::check_holds_padding(policy, &ranges)?;
        let mut scaled = policy.clone();
        let mut coarse_fields = fixed_point::fit_observations(&mut scaled, &mut ranges)?;
        let mut scaled = head::with_own_output(head::with_halves(clips::spell_out(scaled, &ranges)));
        let forward = Forward::new(Cow::Owned(scaled.clone()))?;
        clamp(&mut observations, &ranges);

        let visited = observations.len();
        let count = max_states.div_ceil(STATES_PER_PROBE);
        let drawer = Probes::new(&forward, &ranges, &observations);
        let corners = drawer.draw(Draw::Corner, count, Seed::Corner as u64);
        let steepest = drawer.steepest_corners(&forward, &corners, progress)?;
        let spacing = steepest.len().div_ceil(2 * count).max(1);
        let mut probes = [
            drawer.draw(Draw::Uniform, 2 * count, Seed::Uniform as u64),
            drawer.draw(Draw::Nearby, count, Seed::Nearby as u64),
            corners,
        ]
        .concat();
        let starts = [visited, visited + probes.len()];
        probes.extend(steepest.into_iter().step_by(spacing));
        hidden_states.extend(probes::hidden_states(&forward, &probes));
        observations.extend(probes);

        let (calibrated, outputs) =
            network::calibrate(&forward, &observations, &hidden_states, starts, progress)?;
        let reach = head::reach(&scaled, &outputs);
        coarse_fields.extend(fixed_point::fit_actions(&mut scaled, &mut ranges, &outputs.visited, &reach)?);
        clamp(&mut observations, &ranges);
        Ok(Self {
            policy: scaled,
            forward,
            ranges,
            coarse_fields,
            observations,
            visited,
            hidden_states,
            calibrated,
            progress,
        })
    }

    /// Draws probes that it did not calibrate on: uniform ones, and ones near the visited states.
    pub(crate) fn held_out_probes(&self, count: usize) -> [Vec<Vec<f32>>; 2] {
        let drawer = Probes::new(&self.forward, &self.ranges, &self.observations[..self.visited]);
        [(Draw::Uniform, Seed::HeldOutUniform), (Draw::Nearby, Seed::HeldOutNearby)]
            .map(|(draw, seed)| drawer.draw(draw, count, seed as u64))
    }
}

fn clamp(observations: &mut [Vec<f32>], ranges: &[InputRange]) {
    for (value, range) in observations.iter_mut().flat_map(|row| row.iter_mut().zip(ranges.iter().cycle())) {
        *value = value.clamp(range.low, range.high);
    }
}
