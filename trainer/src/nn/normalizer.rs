//! Running means and variances, and the normaliser that they make.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
#[cfg(feature = "torch")]
use tch::Tensor;

#[cfg(feature = "torch")]
use super::torch::{Computed, transfer::upload};

/// This is added to each variance, so that a constant column is not divided by zero.
const MIN_VARIANCE: f64 = 1e-8;
/// Normalised values are clipped to this many standard deviations, so that an outlier stays near what the network has seen.
pub(crate) const CLIP: f32 = 10.0;

/// A core sums this many rows at a time. The number is fixed, so that no result depends on the cores.
const ROWS_IN_PART: usize = 1 << 15;

/// The mean and variance of each column of all the rows so far.
#[derive(Serialize, Deserialize, Clone)]
pub(crate) struct Moments {
    pub count: f64,
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
}

/// A snapshot of [`Moments`] as means and standard deviations, in the exported policy's single precision.
#[derive(Serialize, Deserialize, Clone)]
pub(crate) struct Normalizer {
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
    /// The columns that are always normalised to zero. Older checkpoints lack this list.
    #[serde(default)]
    pub ignored: Vec<usize>,
}

impl Moments {
    pub(crate) fn new(columns: usize) -> Self {
        Self { count: 0.0, mean: vec![0.0; columns], variance: vec![1.0; columns] }
    }

    pub(crate) fn columns(&self) -> usize {
        self.mean.len().min(self.variance.len())
    }

    pub(crate) fn add(&mut self, rows: &[f32]) {
        let columns = self.columns();
        if rows.is_empty() {
            return;
        }
        // The off-policy algorithms add one row at a time, which needs no buffers.
        if rows.len() == columns {
            return self.merge(1.0, rows.iter().map(|&value| (value.into(), 0.0)));
        }
        let means = column_means(rows, columns, |_, value| value);
        let variances =
            column_means(rows, columns, |column, value| (value - means[column]) * (value - means[column]));
        self.merge((rows.len() / columns) as f64, means.into_iter().zip(variances));
    }

    /// Takes in the mean and the variance of each column of `count` further rows.
    fn merge(&mut self, count: f64, columns: impl Iterator<Item = (f64, f64)>) {
        let share = count / (self.count + count);
        for ((own_mean, own_variance), (mean, variance)) in
            self.mean.iter_mut().zip(&mut self.variance).zip(columns)
        {
            let shift = mean - *own_mean;
            *own_mean += share * shift;
            *own_variance = (1.0 - share) * (*own_variance + share * shift * shift) + share * variance;
        }
        self.count += count;
    }

    /// Returns the mean and the variance of a column.
    pub(crate) fn column(&self, column: usize) -> [f64; 2] {
        [self.mean[column], self.variance[column]]
    }

    /// Returns a copy in which the columns that have the same number in `groups` share their pooled mean and variance.
    pub(crate) fn pooled(&self, groups: &[usize]) -> Self {
        let mut members = vec![Vec::new(); groups.len()];
        (0..).zip(groups).for_each(|(column, &group)| members[group].push(column));
        let mut pooled = self.clone();
        for columns in members.iter().filter(|columns| columns.len() > 1) {
            let average = |term: &dyn Fn([f64; 2]) -> f64| {
                columns.iter().map(|&column| term(self.column(column))).sum::<f64>() / columns.len() as f64
            };
            let mean = average(&|[own, _]| own);
            let variance = average(&|[own, variance]| variance + (own - mean) * (own - mean));
            columns
                .iter()
                .for_each(|&column| (pooled.mean[column], pooled.variance[column]) = (mean, variance));
        }
        pooled
    }

    pub(crate) fn normalizer(&self) -> Normalizer {
        Normalizer {
            mean: self.mean.iter().map(|&mean| mean as f32).collect(),
            deviation: self.variance.iter().map(|variance| (variance + MIN_VARIANCE).sqrt() as f32).collect(),
            ignored: Vec::new(),
        }
    }
}

/// Averages `term` in each column. It goes row by row, as a wide rollout is far larger than the cache.
fn column_means(rows: &[f32], columns: usize, term: impl Fn(usize, f64) -> f64 + Sync) -> Vec<f64> {
    let sums_of = |rows: &[f32]| {
        let mut sums = vec![-0.0; columns];
        for row in rows.chunks_exact(columns) {
            (0..)
                .zip(row)
                .zip(&mut sums)
                .for_each(|((column, &value), sum)| *sum += term(column, value.into()));
        }
        sums
    };
    let parts: Vec<Vec<f64>> = rows.par_chunks(ROWS_IN_PART * columns).map(sums_of).collect();
    let mean = |column| parts.iter().map(|sums| sums[column]).sum::<f64>() / (rows.len() / columns) as f64;
    (0..columns).map(mean).collect()
}

impl Normalizer {
    pub(crate) fn apply(&self, rows: &mut [f32]) {
        for row in rows.chunks_exact_mut(self.mean.len()) {
            for ((value, mean), deviation) in row.iter_mut().zip(&self.mean).zip(&self.deviation) {
                *value = ((*value - mean) / deviation).clamp(-CLIP, CLIP);
            }
            self.ignored.iter().for_each(|&column| row[column] = 0.0);
        }
    }

    /// Returns the columns that a network has only ever seen as zero.
    pub(crate) fn zeroed(&self) -> impl Iterator<Item = usize> {
        let is_constant = |column: usize| self.deviation[column] <= MIN_VARIANCE.sqrt() as f32;
        (0..self.mean.len()).filter(move |&column| is_constant(column) || self.ignored.contains(&column))
    }
}

#[cfg(feature = "torch")]
impl Normalizer {
    /// Does what [`Self::apply`] does, to a tensor.
    pub(crate) fn applied(&self, rows: &Tensor) -> Computed {
        let mut deviation = self.deviation.clone();
        self.ignored.iter().for_each(|&column| deviation[column] = f32::INFINITY);
        let both = upload(&[&self.mean[..], &deviation].concat(), &[2, deviation.len()], rows.device())?;
        rows.f_sub(&both.f_get(0)?)?.f_div_(&both.f_get(1)?)?.f_clamp_(-f64::from(CLIP), f64::from(CLIP))
    }

    /// Normalises numbers by the mean and the variance of `sample`, as the normaliser of its [`Moments`] would.
    pub(crate) fn standardized(values: &Tensor, sample: &Tensor) -> Computed {
        let (variance, mean) = sample.f_var_mean(false)?;
        let deviation = variance.f_add_scalar(MIN_VARIANCE)?.f_sqrt_()?;
        values.f_sub(&mean)?.f_div_(&deviation)?.f_clamp_(-f64::from(CLIP), f64::from(CLIP))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_of_any_size_add_up_to_the_moments_of_the_whole() {
        let mut moments = Moments::new(2);
        moments.add(&[1.0, 7.0]);
        moments.add(&[2.0, 7.0, 3.0, 7.0, 6.0, 7.0]);
        let Normalizer { mean, deviation, .. } = moments.normalizer();
        assert_eq!(mean, [3.0, 7.0]);
        assert_eq!(deviation, [3.5f32.sqrt(), 1e-4]);
    }

    #[test]
    fn a_batch_that_is_summed_in_parts_has_the_moments_of_the_whole() {
        let mut moments = Moments::new(1);
        moments.add(&[vec![1.0; 3 * ROWS_IN_PART + 3], vec![5.0; ROWS_IN_PART + 1]].concat());
        assert_eq!(moments.column(0), [2.0, 3.0]);
    }
}
