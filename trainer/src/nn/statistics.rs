//! Running statistics of a run's observations, which give the normaliser and show the fields that hardly vary.

use anyhow::Result;
use policy_toolchain::FloatPolicy;
use serde::{Deserialize, Serialize};
use simulator::{Field, Spec};

use super::normalizer::{CLIP, Moments, Normalizer};

/// A field is "quiet" if its standard deviation is below this fraction of its magnitude.
const QUIET_SHARE: f64 = 0.01;
/// A field's magnitude is the absolute value of its mean, but at least this if its bounds are finite and reach this far.
const MIN_SIZE: f64 = 0.1;

#[derive(Serialize, Deserialize, Clone)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct ObservationStatistics {
    moments: Moments,
    /// For each column, the column that holds the same field in the newest frame of an observation history.
    newest: Vec<usize>,
}

/// The serialised form. It is flattened by hand, as `#[serde(flatten)]` cannot read JSON numbers of arbitrary precision.
#[derive(Serialize, Deserialize)]
struct Stored {
    count: f64,
    mean: Vec<f64>,
    variance: Vec<f64>,
    /// Older checkpoints lack this list. They keep separate statistics for each frame, as their networks learned
    /// on those.
    #[serde(default)]
    newest: Vec<usize>,
}

impl From<Stored> for ObservationStatistics {
    fn from(Stored { count, mean, variance, newest }: Stored) -> Self {
        Self { moments: Moments { count, mean, variance }, newest }
    }
}

impl From<ObservationStatistics> for Stored {
    fn from(
        ObservationStatistics { moments: Moments { count, mean, variance }, newest }: ObservationStatistics,
    ) -> Self {
        Self { count, mean, variance, newest }
    }
}

impl ObservationStatistics {
    /// Tracks the first `columns` of the spec's observations: either all of them, or none for an image.
    pub(crate) fn new(spec: &Spec, columns: usize) -> Self {
        let origin = |column: usize| spec.origins.get(column).copied().unwrap_or(column);
        let mut newest = vec![0; columns];
        (0..columns).for_each(|column| newest[origin(column)] = column);
        Self {
            moments: Moments::new(columns),
            newest: (0..columns).map(|column| newest[origin(column)]).collect(),
        }
    }

    /// Whether these statistics, as restored from a checkpoint, are for this many columns.
    pub(crate) fn has_columns(&self, columns: usize) -> bool {
        self.moments.columns() == columns
            && [0, columns].contains(&self.newest.len())
            && self.newest.iter().all(|&column| column < columns)
    }

    pub(crate) fn add(&mut self, rows: &[f32]) {
        self.moments.add(rows);
    }

    fn is_constant(&self, column: usize) -> bool {
        self.moments.column(column)[1] == 0.0
    }

    /// Returns the index and the mean of each column that is quiet but not constant.
    pub(crate) fn quiet_columns(&self, spec: &Spec) -> Vec<(usize, f32)> {
        let quiet = |(column, field): (usize, &Field)| {
            let [mean, variance] = self.moments.column(column);
            let (low, high) = field.domain.bounds();
            let reach = f64::from(high.max(-low));
            let size =
                mean.abs().max(if (MIN_SIZE..f64::INFINITY).contains(&reach) { MIN_SIZE } else { 0.0 });
            (variance > 0.0 && variance.sqrt() < QUIET_SHARE * size).then_some((column, mean as f32))
        };
        spec.observations.iter().take(self.moments.columns()).enumerate().filter_map(quiet).collect()
    }

    /// Returns the normaliser. Every frame of a history gets the same statistics, so that all are clipped at the
    /// same value.
    pub(crate) fn normalizer(&self) -> Normalizer {
        let pooled = self.moments.pooled(&self.newest);
        // A constant is normalised to zero already, unless the padding of a history differs from it.
        let ignored = (0..self.newest.len())
            .filter(|&column| self.is_constant(self.newest[column]) && pooled.column(column)[1] > 0.0);
        Normalizer { ignored: ignored.collect(), ..pooled.normalizer() }
    }

    /// Builds the exported policy: any normaliser, and then the layers that `add_layers` appends.
    ///
    /// An input that never varied in training is held at its training value, so that it has no effect.
    pub(crate) fn export(
        &self,
        policy: FloatPolicy,
        normalizer: Option<Normalizer>,
        add_layers: impl FnOnce(FloatPolicy) -> Result<FloatPolicy>,
    ) -> Result<FloatPolicy> {
        // Any further columns are privileged.
        let inputs = policy.interface().observations.len().min(self.moments.columns());
        let (mut policy, held): (_, Vec<_>) = match normalizer {
            Some(mut normalizer) => {
                normalizer.mean.truncate(inputs);
                normalizer.deviation.truncate(inputs);
                let held = normalizer.zeroed().map(|column| (column, normalizer.mean[column])).collect();
                (add_layers(policy.normalize(normalizer.mean, normalizer.deviation, CLIP))?, held)
            }
            None => {
                let constant = (0..inputs).filter(|&column| self.is_constant(column));
                (
                    add_layers(policy)?,
                    constant.map(|column| (column, self.moments.column(column)[0] as f32)).collect(),
                )
            }
        };
        held.into_iter().for_each(|(column, value)| policy.hold_input(column, value));
        Ok(policy)
    }
}

#[cfg(test)]
mod tests {
    use simulator::internal::{Adapter, HistoryConfig};

    use super::*;

    fn spec(bounds: &[[f32; 2]]) -> Spec {
        let fields = bounds.iter().map(|&[low, high]| Field::continuous("field", "", low, high));
        Spec::new("", Default::default(), fields.collect(), Vec::new())
    }

    fn learned(spec: &Spec, rows: &[f32]) -> ObservationStatistics {
        let mut statistics = ObservationStatistics::new(spec, spec.observations.len());
        statistics.add(rows);
        statistics
    }

    #[test]
    fn a_field_is_quiet_if_it_varies_little_beside_its_size() {
        let unbounded = [f32::NEG_INFINITY, f32::INFINITY];
        for (bounds, rows, is_quiet) in [
            ([9.0, 13.0], [11.9, 12.1], true),
            ([9.0, 13.0], [11.8, 12.2], false),
            (unbounded, [11.9, 12.1], true),
            ([-1.0, 1.0], [-1e-4, 1e-4], true),
            ([-1e-3, 1e-3], [-1e-4, 1e-4], false),
            (unbounded, [-1e-4, 1e-4], false),
        ] {
            let spec = spec(&[bounds]);
            assert_eq!(
                learned(&spec, &rows).quiet_columns(&spec).len(),
                usize::from(is_quiet),
                "{rows:?} in {bounds:?}"
            );
        }
    }

    #[test]
    fn every_frame_of_a_history_is_normalised_alike() {
        let frames = HistoryConfig { observations: 2, actions: 0, pads_with_zeros: true };
        let spec = Adapter::new(spec(&[[-9.0, 9.0], [9.0, 13.0]])).with_history(frames).unwrap().spec();
        let normalizer = learned(&spec, &[0.0, 0.0, 2.0, 12.0, 2.0, 12.0, 4.0, 12.0]).normalizer();
        assert_eq!(normalizer.mean, [2.0, 9.0, 2.0, 9.0]);
        assert_eq!([normalizer.deviation[0], normalizer.deviation[2]], [2f32.sqrt(); 2]);
        assert_eq!(normalizer.ignored, [1, 3]);
    }
}
