//! What a run has learned about its observations: how to normalise them, and which of them to ignore.

use policy_toolchain::FloatPolicy;
use serde::{Deserialize, Serialize};
use simulator::{Field, Spec};

use crate::moments::{CLIP, Moments, Normalizer};

/// A field whose deviation is below both of these shares, of its size and of its bounds' span, hardly varies.
const STILL_SHARE_OF_SIZE: f64 = 0.01;
const STILL_SHARE_OF_SPAN: f64 = 0.005;
/// A field whose mean is near zero counts as this large.
const MIN_SIZE: f64 = 0.1;
/// Bounds that span more than this many times a field's size stand for no bounds at all.
const MAX_SPAN: f64 = 1000.0;

#[derive(Serialize, Deserialize, Clone)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct Statistics {
    moments: Moments,
    inputs: Vec<Input>,
}

/// This is flattened by hand, as serde's own way cannot read JSON numbers of arbitrary precision.
#[derive(Serialize, Deserialize)]
struct Stored {
    count: f64,
    mean: Vec<f64>,
    variance: Vec<f64>,
    /// A run that was stored without these keeps a normaliser for each frame, as its network learned on those.
    #[serde(default)]
    inputs: Vec<Input>,
}

impl From<Stored> for Statistics {
    fn from(Stored { count, mean, variance, inputs }: Stored) -> Self {
        Self { moments: Moments { count, mean, variance }, inputs }
    }
}

impl From<Statistics> for Stored {
    fn from(Statistics { moments: Moments { count, mean, variance }, inputs }: Statistics) -> Self {
        Self { count, mean, variance, inputs }
    }
}

#[derive(Serialize, Deserialize, Clone, Copy)]
struct Input {
    /// The column of the newest frame that has the same field.
    newest: usize,
    /// This stays set, as a good controller makes the field that matters most vary least.
    has_varied: bool,
}

impl Statistics {
    /// For the first `columns` of the spec's observations, which are all of them or none.
    pub(crate) fn new(spec: &Spec, columns: usize) -> Self {
        let origin = |column: usize| spec.origins.get(column).copied().unwrap_or(column);
        let mut newest = vec![0; columns];
        (0..columns).for_each(|column| newest[origin(column)] = column);
        let input = |column| Input { newest: newest[origin(column)], has_varied: false };
        Self { moments: Moments::new(columns), inputs: (0..columns).map(input).collect() }
    }

    /// Whether what was stored is for this many columns.
    pub(crate) fn has_columns(&self, columns: usize) -> bool {
        self.moments.columns() == columns
            && [0, columns].contains(&self.inputs.len())
            && self.inputs.iter().all(|input| input.newest < columns)
    }

    pub(crate) fn add(&mut self, rows: &[f32], spec: &Spec) {
        self.moments.add(rows);
        for (column, input) in self.inputs.iter_mut().enumerate().filter(|(_, input)| !input.has_varied) {
            input.has_varied = varies(&spec.observations[column], self.moments.column(column));
        }
    }

    /// Whether a column has stayed at one value, or nearly so. If all of them have, their bounds are only loose.
    fn still_columns(&self) -> Vec<bool> {
        let is_judged = self.inputs.iter().any(|input| input.has_varied);
        let is_still = |column: usize| {
            self.moments.column(column)[1] == 0.0 || (is_judged && !self.inputs[column].has_varied)
        };
        (0..self.moments.columns()).map(is_still).collect()
    }

    /// Every frame of a history gets the same statistics, so that all are clipped at the same value.
    pub(crate) fn normalizer(&self) -> Normalizer {
        let newest: Vec<usize> = self.inputs.iter().map(|input| input.newest).collect();
        let (pooled, still) = (self.moments.pooled(&newest), self.still_columns());
        // A column that has only ever had one value is normalised to zero already.
        let ignored =
            (0..newest.len()).filter(|&column| still[newest[column]] && pooled.column(column)[1] > 0.0);
        Normalizer { ignored: ignored.collect(), ..pooled.normalizer() }
    }

    /// The policy that `add_layers` makes behind any normaliser. An input that taught it nothing has no effect on it.
    pub(crate) fn export(
        &self,
        policy: FloatPolicy,
        normalizer: Option<Normalizer>,
        add_layers: impl FnOnce(FloatPolicy) -> FloatPolicy,
    ) -> FloatPolicy {
        let (mut policy, held): (_, Vec<_>) = match normalizer {
            Some(normalizer) => {
                let held = normalizer.zeroed().map(|column| (column, normalizer.mean[column])).collect();
                (add_layers(policy.normalize(normalizer.mean, normalizer.deviation, CLIP)), held)
            }
            None => {
                let still = (0..).zip(self.still_columns()).filter(|(_, is_still)| *is_still);
                (
                    add_layers(policy),
                    still.map(|(column, _)| (column, self.moments.column(column)[0] as f32)).collect(),
                )
            }
        };
        held.into_iter().for_each(|(column, value)| policy.hold_input(column, value));
        policy
    }
}

fn varies(field: &Field, [mean, variance]: [f64; 2]) -> bool {
    let (low, high) = field.domain.bounds();
    let (span, size) = (f64::from(high) - f64::from(low), mean.abs().max(MIN_SIZE));
    let still = if span <= MAX_SPAN * size {
        (STILL_SHARE_OF_SIZE * size).min(STILL_SHARE_OF_SPAN * span)
    } else {
        0.0
    };
    variance > still * still
}

#[cfg(test)]
mod tests {
    use simulator::internal::{Adapter, Remembering};

    use super::*;

    fn spec(bounds: &[[f32; 2]]) -> Spec {
        let fields = bounds.iter().map(|&[low, high]| Field::continuous("field", "", low, high));
        Spec::new("", Default::default(), fields.collect(), Vec::new())
    }

    fn learned(spec: &Spec, batches: &[&[f32]]) -> Normalizer {
        let mut statistics = Statistics::new(spec, spec.observations.len());
        batches.iter().for_each(|rows| statistics.add(rows, spec));
        statistics.normalizer()
    }

    #[test]
    fn only_a_field_that_has_hardly_varied_within_real_bounds_is_ignored() {
        for (bounds, [first, second], is_ignored) in [
            ([9.0, 13.0], [12.0, 12.0], true),
            ([9.0, 13.0], [11.99, 12.01], true),
            ([9.0, 13.0], [11.9, 12.1], false),
            ([-1.0, 1.0], [-1e-4, 1e-4], true),
            ([-1e-3, 1e-3], [-1e-4, 1e-4], false),
            ([-5.0, 5.0], [-0.01, 0.01], false),
            ([-1e6, 1e6], [299.0, 301.0], false),
            ([f32::NEG_INFINITY, f32::INFINITY], [-1e-4, 1e-4], false),
        ] {
            let normalizer = learned(&spec(&[[-1.0, 1.0], bounds]), &[&[-1.0, first, 1.0, second]]);
            assert_eq!(normalizer.zeroed().eq([1]), is_ignored, "{first} to {second} within {bounds:?}");
        }
    }

    #[test]
    fn a_field_that_a_controller_has_steadied_is_still_read() {
        let steady = [-1.0, 200.0, 1.0, 200.0].repeat(10_000);
        let normalizer = learned(&spec(&[[-1.0, 1.0], [0.0, 300.0]]), &[&[0.0, 190.0, 0.0, 210.0], &steady]);
        assert!(normalizer.deviation[1] < 0.2 && normalizer.zeroed().count() == 0);
    }

    #[test]
    fn every_frame_of_a_history_is_normalised_alike() {
        let frames = Remembering { observations: 2, actions: 0, pads_with_zeros: true };
        let spec = Adapter::new(spec(&[[-9.0, 9.0], [9.0, 13.0]])).remembering(frames).unwrap().spec();
        let normalizer = learned(&spec, &[&[0.0, 0.0, 2.0, 12.0, 2.0, 12.0, 4.0, 12.0]]);
        assert_eq!(normalizer.mean, [2.0, 9.0, 2.0, 9.0]);
        assert_eq!([normalizer.deviation[0], normalizer.deviation[2]], [2f32.sqrt(); 2]);
        assert_eq!(normalizer.ignored, [1, 3]);
    }
}
