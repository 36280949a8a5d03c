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

/// Rounds a number to this many significant digits.
pub(crate) fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// Returns Wilson's 95% confidence interval of a share, which holds at 0 and 1 too.
pub(crate) fn share_interval(share: f64, count: usize) -> [f64; 2] {
    const Z: f64 = 1.96;
    let pull = Z * Z / count as f64;
    let margin = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt();
    [-margin, margin].map(|margin| ((share + pull / 2.0 + margin) / (1.0 + pull)).clamp(0.0, 1.0))
}

#[test]
fn wilsons_interval_is_scipys() {
    // scipy.stats.binomtest(k, 50).proportion_ci(method="wilson")
    for (share, expected) in [(0.9, [0.7864, 0.9565]), (1.0, [0.9287, 1.0]), (0.0, [0.0, 0.0713])] {
        let interval = share_interval(share, 50);
        assert!(
            interval.iter().zip(expected).all(|(end, expected)| (end - expected).abs() < 1e-4),
            "{interval:?}"
        );
    }
}
