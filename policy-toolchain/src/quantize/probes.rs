//! Draws probes: synthetic inputs from the whole range that a policy accepts, far wider than the states that it visits.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::InputRange;
use super::fixed_point::resolution;
use crate::graph::Forward;
use crate::progress::Progress;

/// A recurrent policy is given its probes in episodes of this many steps.
pub(crate) const EPISODE_STEPS: usize = 32;
/// The search for the steepest corners is skipped if it would take more than this many multiplications.
const MAX_SEARCH_PRODUCTS: usize = 1 << 31;

/// A way to draw inputs.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    /// Every value lies anywhere in its range.
    Uniform,
    /// A visited state has some of its values moved some of the way there.
    Nearby,
    /// Every value is at an end of its range.
    Corner,
}

/// The inputs that one field has in one frame of a history.
enum Part {
    /// A continuous field's column, and its fixed-point resolution, which is zero if it may take any value.
    Continuous(usize, f64),
    OneHot(Range<usize>),
}

pub(super) struct Probes<'a> {
    parts: Vec<Part>,
    ranges: &'a [InputRange],
    visited: &'a [Vec<f32>],
}

impl<'a> Probes<'a> {
    pub(super) fn new(forward: &Forward, ranges: &'a [InputRange], visited: &'a [Vec<f32>]) -> Self {
        let encoding = &forward.policy().encoding;
        let observations = (0..encoding.observations).flat_map(|_| &encoding.spec.observations);
        let actions = (0..encoding.actions).flat_map(|_| &encoding.spec.actions);
        let mut end = 0;
        let part = |field: &simulator::Field| {
            let start = end;
            end += field.domain.width();
            match field.domain.choices() {
                Some(_) => Part::OneHot(start..end),
                None if field.is_scale_declared => Part::Continuous(start, resolution(field.fraction_bits)),
                None => Part::Continuous(start, 0.0),
            }
        };
        Self { parts: observations.chain(actions).map(part).collect(), ranges, visited }
    }

    fn ends(&self, column: usize) -> [f32; 2] {
        let range = &self.ranges[column % self.ranges.len()];
        [range.low, range.high]
    }

    pub(super) fn draw(&self, draw: Draw, count: usize, seed: u64) -> Vec<Vec<f32>> {
        let mut rng = Pcg64::seed_from_u64(seed);
        (0..count).map(|_| self.draw_one(draw, &mut rng)).collect()
    }

    fn draw_one(&self, draw: Draw, rng: &mut Pcg64) -> Vec<f32> {
        let mut row = self.visited[rng.random_range(0..self.visited.len())].clone();
        // These are the share of the values that move, and how far they go. A corner has a share of high ends.
        let [share, distance] = match draw {
            Draw::Nearby => [rng.random(), rng.random()],
            Draw::Uniform | Draw::Corner => [1.0; 2],
        };
        let highs = if rng.random() { 0.5 } else { rng.random() };
        for part in &self.parts {
            match *part {
                Part::Continuous(column, step) if rng.random_bool(share) => {
                    let [low, high] = self.ends(column).map(f64::from);
                    let along = match draw {
                        Draw::Corner => rng.random_bool(highs).into(),
                        Draw::Uniform | Draw::Nearby => rng.random::<f64>(),
                    };
                    let value =
                        (1.0 - distance) * f64::from(row[column]) + distance * (low + along * (high - low));
                    let value = if step > 0.0 { (value / step).round() * step } else { value };
                    row[column] = value.clamp(low, high) as f32;
                }
                Part::OneHot(ref choices) if rng.random_bool(share * distance) => {
                    self.choose(&mut row, choices, rng.random_range(choices.clone()));
                }
                Part::Continuous(..) | Part::OneHot(_) => {}
            }
        }
        row
    }

    fn choose(&self, row: &mut [f32], choices: &Range<usize>, chosen: usize) {
        for column in choices.clone() {
            let [low, high] = self.ends(column);
            row[column] = f32::from(column == chosen).clamp(low, high);
        }
    }

    /// Returns the corners of the input range that maximise and minimise each hidden value, going by its covariance
    /// with the inputs over these random corners. With many inputs, random corners alone stay far short of a value's
    /// extremes.
    pub(super) fn steepest_corners(
        &self,
        forward: &Forward,
        corners: &[Vec<f32>],
        progress: &Progress,
    ) -> Result<Vec<Vec<f32>>> {
        let inputs = corners[0].len();
        let count = corners.len() as f64;
        let units: usize = forward.shapes[1..].iter().map(|shape| shape.size()).sum();
        if forward.policy().has_image() || inputs * units * corners.len() > MAX_SEARCH_PRODUCTS {
            return Ok(Vec::new());
        }
        let mean = |column: usize| corners.iter().map(|row| f64::from(row[column])).sum::<f64>() / count;
        let (means, mut covariances) = (Vec::from_iter((0..inputs).map(mean)), Vec::<Vec<f64>>::new());
        for row in corners {
            progress.tick()?;
            let centred: Vec<f64> =
                row.iter().zip(&means).map(|(&value, mean)| f64::from(value) - mean).collect();
            let mut sums = Vec::new();
            forward.run(
                forward.inputs(row, false),
                &mut vec![0.0; forward.policy().hidden_state_len()],
                |_, values| sums.extend_from_slice(values),
            );
            covariances.resize(sums.len(), vec![0.0; inputs]);
            for (totals, sum) in covariances.iter_mut().zip(sums) {
                totals.iter_mut().zip(&centred).for_each(|(total, value)| *total += sum * value);
            }
        }
        let steepest =
            covariances.iter().flat_map(|slopes| [1.0, -1.0].map(|sign| self.corner(slopes, sign)));
        let mut known = HashSet::new();
        Ok(steepest.filter(|row| known.insert(bytemuck::cast_slice::<f32, u32>(row).to_vec())).collect())
    }

    fn corner(&self, slopes: &[f64], sign: f64) -> Vec<f32> {
        let mut row = vec![0.0; slopes.len()];
        for part in &self.parts {
            match *part {
                Part::Continuous(column, _) => {
                    row[column] = self.ends(column)[usize::from(sign * slopes[column] > 0.0)]
                }
                Part::OneHot(ref choices) => {
                    let steepest =
                        choices.clone().max_by(|&a, &b| (sign * slopes[a]).total_cmp(&(sign * slopes[b])));
                    self.choose(&mut row, choices, steepest.expect("a discrete field has a choice"));
                }
            }
        }
        row
    }
}

/// Returns the float policy's hidden state before each of these probes.
pub(super) fn hidden_states(forward: &Forward, probes: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let episode = |probes: &[Vec<f32>]| {
        let mut hidden_state = vec![0.0; forward.policy().hidden_state_len()];
        let step = |probe: &Vec<f32>| {
            let before = hidden_state.clone();
            if !hidden_state.is_empty() {
                forward.outputs(probe, &mut hidden_state);
            }
            before
        };
        probes.iter().map(step).collect::<Vec<_>>()
    };
    probes.chunks(EPISODE_STEPS).flat_map(episode).collect()
}
