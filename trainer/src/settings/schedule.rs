//! How a value changes over a run.

use serde::{Deserialize, Serialize};

const SPIKE_PEAK: f64 = 0.1;

#[derive(clap::ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Schedule {
    // The value stays constant.
    None,
    // The value falls to zero at the last step.
    Linear,
    // The value rises from a hundredth of its peak, and then falls to a ten-thousandth.
    Spike,
}

impl Schedule {
    /// Returns what `value` has become once the share `progress` of the run, from 0 to 1, has passed.
    pub(crate) fn at(self, value: f64, progress: f64) -> f32 {
        let share = match self {
            Self::None => 1.0,
            Self::Linear => 1.0 - progress,
            Self::Spike if progress < SPIKE_PEAK => 0.01 + 0.99 * progress / SPIKE_PEAK,
            Self::Spike => 1.0 - 0.9999 * (progress - SPIKE_PEAK) / (1.0 - SPIKE_PEAK),
        };
        (value * share) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::Schedule;

    #[test]
    fn each_schedule_passes_through_its_points() {
        let points = |schedule: Schedule| [0.0, 0.1, 1.0].map(|progress| schedule.at(10_000.0, progress));
        assert_eq!(points(Schedule::None), [10_000.0; 3]);
        assert_eq!(points(Schedule::Linear), [10_000.0, 9000.0, 0.0]);
        assert_eq!(points(Schedule::Spike), [100.0, 10_000.0, 1.0]);
    }
}
