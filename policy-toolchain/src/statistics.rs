/// Each entry is a number of samples and its Student's t for a two-sided 95% interval. Using an entry for
/// more samples only widens the interval.
const T_95: [(usize, f64); 8] =
    [(100, 1.984), (60, 2.001), (30, 2.045), (20, 2.093), (15, 2.145), (10, 2.262), (7, 2.447), (5, 2.776)];
/// A confidence interval needs at least this many samples.
pub(crate) const MIN_SAMPLES: usize = T_95[T_95.len() - 1].0;

/// The mean of some samples, and how far it can be trusted.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// The mean of the samples.
    pub mean: f64,
    /// The population standard deviation of the samples, which is what Stable-Baselines3 reports.
    pub deviation: f64,
    count: f64,
}

impl Estimate {
    /// Summarises the samples, of which there must be at least one.
    pub fn new(samples: impl Iterator<Item = f64> + Clone) -> Self {
        let count = samples.clone().count() as f64;
        let mean = samples.clone().sum::<f64>() / count;
        let variance = samples.map(|sample| (sample - mean) * (sample - mean)).sum::<f64>() / count;
        Self { mean, deviation: variance.sqrt(), count }
    }

    /// Returns the 95% confidence interval of the mean, which is NaN for too few samples.
    pub fn interval(&self) -> [f64; 2] {
        let t = T_95.iter().find(|(count, _)| self.count >= *count as f64).map_or(f64::NAN, |(_, t)| *t);
        let margin = t * self.deviation / (self.count - 1.0).sqrt();
        [self.mean - margin, self.mean + margin]
    }
}

/// Returns how many decimals to print a return with. A small return may be a success rate, and needs more.
pub fn decimals(mean_return: f64) -> usize {
    if mean_return.abs() <= 1.0 { 3 } else { 1 }
}
