//! Rounds weights so that their errors cancel on real inputs (GPTQ: Frantar and others, 2023).
//!
//! A row's output error is `|R (ideal - rounded)|`, where `R` is the Cholesky factor of the inputs'
//! covariance. `R` is triangular, so rounding from the last column to the first lets each weight
//! make up for all those before it.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;

use crate::progress::Progress;
use crate::tensor::{Patches, dot, dots};

/// Keeps the weights from leaning on correlations that may be accidents of the calibration set.
const DAMPING: f64 = 0.003;
/// The probes get this share of the visited states' weight in the covariance, as the visited states have the tighter
/// limits.
const PROBE_SHARE: f64 = 0.01;
// The work grows with the square of the columns that make up for each other, so a large network has limits.
const MAX_COLUMNS: usize = 576;
const MAX_PATCHES: usize = 4096;
/// A row that is longer than this is rounded in groups, as the work grows with the cube of its length.
const MAX_UNGROUPED_COLUMNS: usize = 4096;
/// This many columns stay in the cache while the others stream past them.
const BLOCK: usize = 8;

pub(super) struct Rounder {
    /// The mean of each input on the visited samples.
    pub means: Vec<f64>,
    groups: Vec<Group>,
}

impl Rounder {
    /// Prepares to round a matrix that reads these patches of the visited samples and of the probes.
    pub(super) fn new(
        [visited, probes]: [&[Vec<i16>]; 2],
        patches: &Patches,
        is_large: bool,
        progress: &Progress,
    ) -> Result<Self> {
        let means = means(visited, patches);
        let size = patches.size();
        let is_large = is_large || size > MAX_UNGROUPED_COLUMNS;
        let max_patches = |share: usize| if is_large { MAX_PATCHES / share } else { usize::MAX };
        let [visited, probes] =
            [gather(visited, patches, max_patches(1)), gather(probes, patches, max_patches(4))];
        let energy = |rows: &[Vec<i16>]| -> f64 {
            let values = rows.iter().flat_map(|row| row.iter().zip(&means));
            values.map(|(&value, mean)| (f64::from(value) - mean).powi(2)).sum()
        };
        let weight = (PROBE_SHARE * energy(&visited).max(1.0) / energy(&probes).max(1.0)).sqrt();
        let centred = |column: usize| {
            let rows = visited.iter().map(|row| (row, 1.0)).chain(probes.iter().map(|row| (row, weight)));
            rows.map(|(row, weight)| weight * (f64::from(row[column]) - means[column])).collect()
        };
        let length = if is_large { size.div_ceil(size.div_ceil(MAX_COLUMNS)) } else { size };
        let group =
            |start: usize| Group::new((start..size.min(start + length)).map(centred).collect(), progress);
        Ok(Self { groups: (0..size).step_by(length).map(group).collect::<Result<_>>()?, means })
    }

    /// Rounds one row of weights to whole numbers within ±`limit`.
    pub(super) fn round(&self, ideal: &[f64], limit: f64) -> Vec<f64> {
        let parts = ideal.chunks(self.groups[0].order.len());
        self.groups.iter().zip(parts).flat_map(|(group, ideal)| group.round(ideal, limit)).collect()
    }
}

/// Returns every patch of the samples, or else a draw of `max_patches` of them.
fn gather(samples: &[Vec<i16>], patches: &Patches, max_patches: usize) -> Vec<Vec<i16>> {
    let mut rng = Pcg64::seed_from_u64(0);
    let available = samples.len() * patches.count();
    let patch = |index: usize| {
        let index = if available > max_patches { rng.random_range(0..available) } else { index };
        let mut patch = vec![0; patches.size()];
        patches.gather(&samples[index / patches.count()], index % patches.count(), 0, &mut patch);
        patch
    };
    (0..available.min(max_patches)).map(patch).collect()
}

/// Returns each input's mean. It covers every patch and not a sample, as the biases are chosen from it.
fn means(samples: &[Vec<i16>], patches: &Patches) -> Vec<f64> {
    let mut image = vec![0.0; samples[0].len()];
    for sample in samples {
        image.iter_mut().zip(sample).for_each(|(total, &value)| *total += f64::from(value));
    }
    let mut totals = vec![0.0; patches.size()];
    let mut patch = vec![0.0; patches.size()];
    for position in 0..patches.count() {
        patches.gather(&image, position, 0.0, &mut patch);
        totals.iter_mut().zip(&patch).for_each(|(total, value)| *total += value);
    }
    totals.iter().map(|total| total / (samples.len() * patches.count()) as f64).collect()
}

/// Returns the dot product of each column with itself and with those before it.
fn covariance(columns: &[&[f64]], progress: &Progress) -> Result<Vec<Vec<f64>>> {
    let mut rows: Vec<Vec<f64>> = (1..=columns.len()).map(|length| vec![0.0; length]).collect();
    rows.par_chunks_mut(BLOCK).enumerate().try_for_each(|(index, rows)| -> Result<()> {
        progress.tick()?;
        let end = index * BLOCK + rows.len();
        let (block, mut sums) = (columns[index * BLOCK..end].concat(), [0.0; BLOCK]);
        for (other, column) in columns[..end].iter().enumerate() {
            dots(&block, column, &mut sums);
            for (row, sum) in rows.iter_mut().zip(sums).filter(|(row, _)| other < row.len()) {
                row[other] = sum;
            }
        }
        Ok(())
    })?;
    Ok(rows)
}

/// Neighbouring columns that make up for each other's errors.
struct Group {
    /// The columns by rising variance, so that the most important is rounded first.
    order: Vec<usize>,
    /// The transpose of `R`, row by row up to the diagonal, in that order.
    factor: Vec<Vec<f64>>,
}

impl Group {
    /// Factorises the covariance of these columns. Each holds an input's samples, less their mean.
    fn new(columns: Vec<Vec<f64>>, progress: &Progress) -> Result<Self> {
        let variances: Vec<f64> = columns.iter().map(|column| dot(column, column)).collect();
        let mut order: Vec<usize> = (0..columns.len()).collect();
        order.sort_by(|&a, &b| variances[a].total_cmp(&variances[b]));

        let mut factor =
            covariance(&Vec::from_iter(order.iter().map(|&column| &columns[column][..])), progress)?;
        // An input that hardly moved here may move in the field, so its weight must stay near its own value.
        let ridge = DAMPING * variances.iter().sum::<f64>() / variances.len() as f64 + 1.0;
        for row in 0..factor.len() {
            progress.tick()?;
            factor[row][row] += ridge;
            for column in 0..=row {
                let rest = factor[row][column] - dot(&factor[row][..column], &factor[column][..column]);
                factor[row][column] = if column == row { rest.sqrt() } else { rest / factor[column][column] };
            }
        }
        Ok(Self { order, factor })
    }

    fn round(&self, ideal: &[f64], limit: f64) -> Vec<f64> {
        let mut rounded = vec![0.0; ideal.len()];
        let mut owed = vec![0.0; ideal.len()];
        for (position, &column) in self.order.iter().enumerate().rev() {
            let factor = &self.factor[position];
            rounded[column] =
                (ideal[column] + owed[position] / factor[position]).round().clamp(-limit, limit);
            let error = ideal[column] - rounded[column];
            owed.iter_mut().zip(factor).for_each(|(owed, factor)| *owed += factor * error);
        }
        rounded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_give_the_bits_of_each_pairs_dot_product() {
        let column = |index: usize| (0..21).map(|row| ((index * 21 + row) as f64).sin()).collect();
        let columns: Vec<Vec<f64>> = (0..2 * BLOCK + 5).map(column).collect();
        let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
        let row = |row: usize| columns[..=row].iter().map(|other| dot(other, columns[row])).collect();
        let expected: Vec<Vec<f64>> = (0..columns.len()).map(row).collect();
        assert_eq!(covariance(&columns, &Progress::default()).unwrap(), expected);
    }

    #[test]
    fn error_feedback_beats_plain_rounding_on_correlated_inputs() {
        let mut rng = Pcg64::seed_from_u64(1);
        let mut draws =
            |count, size: f64| (0..count).map(|_| rng.random_range(-size..size)).collect::<Vec<_>>();
        let mixes: Vec<_> = (0..32).map(|_| draws(3, 1000.0)).collect();
        let samples: Vec<Vec<f64>> = (0..500)
            .map(|_| draws(3, 1.0))
            .map(|causes| mixes.iter().map(|mix| dot(mix, &causes).round()).collect())
            .collect();
        let integers: Vec<Vec<i16>> = samples.iter().map(|x| x.iter().map(|&x| x as i16).collect()).collect();
        let rounder =
            Rounder::new([&integers, &[]], &Patches::whole(32), false, &Progress::default()).unwrap();
        let mut fed_back = 0.0;
        let mut plain = 0.0;
        for ideal in (0..20).map(|_| draws(32, 100.0)) {
            let error = |weights: &[f64]| {
                samples.iter().map(|x| (dot(weights, x) - dot(&ideal, x)).powi(2)).sum::<f64>()
            };
            fed_back += error(&rounder.round(&ideal, 127.0));
            plain += error(&ideal.iter().map(|weight| weight.round()).collect::<Vec<_>>());
        }
        assert!(fed_back < plain / 5.0, "{fed_back} against {plain}");
    }
}
