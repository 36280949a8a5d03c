//! Names the fields that may be why the two policies' actions differ.

use super::states::State;
use crate::quantize::{InputRange, Quantizer, Source};

/// A value is an outlier if it lies this many interquartile ranges from the median.
const OUTLIER_DISTANCE: f32 = 100.0;
/// At most this many inputs are named, as a policy may have thousands and a reason is one line.
const MAX_NAMED: usize = 3;

/// Returns a sentence for each likely cause, with its remedy.
pub(super) fn likely_causes(quantizer: &Quantizer, held_out: &[State]) -> Vec<String> {
    let cause =
        |(column, range)| of_input(range, held_out.iter().map(|state| state.inputs[column]).collect());
    let inputs = quantizer
        .ranges
        .iter()
        .enumerate()
        .filter(|(column, _)| !quantizer.policy.graph.images().any(|image| image.contains(column)));
    let mut causes: Vec<String> = inputs.filter_map(cause).take(MAX_NAMED).collect();
    if !quantizer.coarse_fields.is_empty() {
        causes.push(format!(
            "The fixed-point scale of `{}` is too coarse: use a smaller unit, or more fraction bits if you declared them",
            quantizer.coarse_fields.join("`, `")
        ));
    }
    causes
}

fn of_input(range: &InputRange, mut values: Vec<f32>) -> Option<String> {
    let name = &range.name;
    let states = values.len();
    if range.source == Source::User {
        let outside = values.iter().filter(|&value| !(range.low..=range.high).contains(value)).count();
        return (outside > 0).then(|| {
            format!(
                "`{name}` leaves its --input-range in {outside} of {states} visited states: widen the range"
            )
        });
    }
    values.sort_by(f32::total_cmp);
    let [lower, median, upper] = [1, 2, 3].map(|quarter| values[(states - 1) * quarter / 4]);
    let is_outlier = |end: &f32| lower < upper && (end - median).abs() > OUTLIER_DISTANCE * (upper - lower);
    let outlier = range.seen.into_iter().find(is_outlier)?;
    Some(format!(
        "`{name}` reaches {outlier}, far from its median of {median}: if that is a glitch, import with an --input-range for it"
    ))
}
