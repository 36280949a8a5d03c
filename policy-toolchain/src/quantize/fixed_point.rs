//! Chooses the fixed-point scale of each field whose user has declared none.

use anyhow::{Result, ensure};
use policy_runtime::internal::Number;
use simulator::Field;

use super::InputRange;
use super::ranges::{Source, tie};
use crate::graph::{FloatPolicy, Head};
use crate::integer::{Stats, largest};

/// A fixed-point format is fine enough if it has this many levels across the values that matter.
const ENOUGH_LEVELS: f64 = 1024.0;
/// With fewer levels than this, a field's rounding alone can fail the gate.
const TOO_FEW_LEVELS: f64 = 256.0;
/// A hidden value has 16 bits.
const HIDDEN_LEVELS: f64 = 65536.0;
/// The fraction bits to try, in order. They are far apart, so that retraining seldom changes a field's, and with it the
/// fingerprint.
const PREFERRED_BITS: [u8; 4] = [16, 24, 8, 0];

/// Returns the real value of the least significant bit.
pub(super) fn resolution(fraction_bits: u8) -> f64 {
    1.0 / (1u64 << fraction_bits) as f64
}

/// Returns the greatest `f32` magnitude that a fixed-point scale holds.
fn limit(fraction_bits: u8) -> f32 {
    f32::from_fixed(i32::MAX, fraction_bits.into()).next_down()
}

/// What a field's scale has to hold.
#[derive(Clone, Copy)]
struct Needs {
    /// The greatest magnitude.
    reach: f64,
    /// The width of the values that are to be told apart.
    span: f64,
}

/// Returns the policy with finer scales for the observations that have fewer levels across their ranges than a hidden
/// value has, if there are any. A steep policy responds to less than [`spans_that_matter`] expects.
pub(crate) fn refined(policy: &FloatPolicy, ranges: &[InputRange]) -> Option<FloatPolicy> {
    let [usual, finer, ..] = PREFERRED_BITS;
    if policy.image().is_some() {
        return None;
    }
    let mut refined = None;
    let mut origin = 0;
    for (index, field) in policy.encoding.spec.observations.iter().enumerate() {
        let ends = [ranges[origin].low, ranges[origin].high];
        origin += field.domain.width();
        let is_open = field.domain.choices().is_none() && !field.is_scale_declared;
        let is_coarse = field.fraction_bits == usual && width(ends) < HIDDEN_LEVELS * resolution(usual);
        if is_open && is_coarse && magnitude(ends) <= limit(finer).into() {
            refined.get_or_insert_with(|| policy.clone()).encoding.spec.observations[index].fraction_bits =
                finer;
        }
    }
    refined
}

/// Gives the field its scale. Returns whether that is too coarse for it.
fn fit(field: &mut Field, Needs { reach, span }: Needs) -> bool {
    let holds = |bits: &u8| reach <= limit(*bits).into();
    if !field.is_scale_declared {
        let mut preferred = [field.fraction_bits].into_iter().chain(PREFERRED_BITS).filter(holds);
        let fine = preferred.find(|&bits| span >= ENOUGH_LEVELS * resolution(bits));
        *field = field.clone().with_fraction_bits(fine.or((0..32).rfind(holds)).unwrap_or(0));
    }
    field.fraction_bits > 0 && span < TOO_FEW_LEVELS * resolution(field.fraction_bits)
}

fn check_holds(field: &Field, verb: &str, reach: f64) -> Result<()> {
    let name = &field.name;
    let limit = limit(field.fraction_bits);
    let hint =
        if field.fraction_bits > 0 { "declare fewer fraction bits for it" } else { "give it a larger unit" };
    ensure!(
        reach <= limit.into(),
        "`{name}` {verb} {reach:.0}, beyond the ±{limit} of its fixed-point scale: {hint}"
    );
    Ok(())
}

fn magnitude(ends: [f32; 2]) -> f64 {
    largest(ends.map(f64::from))
}

fn width([low, high]: [f32; 2]) -> f64 {
    f64::from(high) - f64::from(low)
}

/// Gives the observations their scales, and keeps their ranges within those. Returns the names of the fields whose
/// scales are too coarse.
pub(super) fn fit_observations(policy: &mut FloatPolicy, ranges: &mut [InputRange]) -> Result<Vec<String>> {
    let spans = spans_that_matter(policy, ranges);
    let mut coarse = Vec::new();
    let mut origin = 0;
    let images: Vec<_> = policy.graph.images().collect();
    for field in &mut policy.encoding.spec.observations {
        let own = origin;
        origin += field.domain.width();
        if field.domain.choices().is_some() {
            continue;
        }
        // An image has one range, and any other value has the same range in every frame of a history.
        let image = images.iter().find(|image| image.contains(&own));
        let (is_image, own) = (image.is_some(), image.map_or(own, |image| image.start));
        let range = &ranges[own];
        let bounds = width(field.domain.bounds().into());
        let span = if bounds > 0.0 && !is_image { spans[own].min(bounds) } else { spans[own] };
        if fit(field, Needs { reach: magnitude([range.low, range.high]), span }) && !is_image {
            coarse.push(field.name.clone());
        }
        match range.source {
            Source::User => {
                check_holds(field, "has an --input-range to", magnitude([range.low, range.high]))?
            }
            _ => check_holds(field, "reaches", magnitude(range.seen))?,
        }
    }
    apply(policy, ranges, policy.encoding.observations * policy.encoding.widths()[0]);
    Ok(coarse)
}

/// Returns, for each input, the change in it that moves the first layer as much as all inputs did in calibration. With
/// a history, every frame of a field gets the least of its frames' spans.
pub(super) fn spans_that_matter(policy: &FloatPolicy, ranges: &[InputRange]) -> Vec<f64> {
    if policy.image().is_some() {
        return ranges.iter().map(|range| width([range.low, range.high])).collect();
    }
    let readings = policy.graph.readings();
    let std_dev =
        |column: usize| policy.normalizer.as_ref().map_or(1.0, |normalizer| normalizer.std_dev[column]);
    let gains: Vec<f64> =
        readings.iter().enumerate().map(|(column, reading)| reading.weight / std_dev(column)).collect();
    let squares = gains
        .iter()
        .zip(ranges)
        .filter(|(gain, _)| gain.is_finite())
        .map(|(gain, range)| (gain * width(range.seen)).powi(2));
    let total = squares.sum::<f64>().sqrt();
    let span = |column: usize| {
        // What is not a dense layer may respond to any change that calibration saw.
        let linear =
            if gains[column].is_finite() { total / gains[column] } else { width(ranges[column].seen) };
        let turn = std::f64::consts::TAU * std_dev(column) / readings[column].rate;
        turn.min(if linear > 0.0 { linear } else { f64::INFINITY })
    };
    let mut spans: Vec<f64> = (0..ranges.len()).map(span).collect();
    for column in policy.graph.images().flatten() {
        spans[column] = width([ranges[column].low, ranges[column].high]);
    }
    tie(&mut spans, &policy.encoding.origins(), |span, other| *span = span.min(*other));
    spans
}

/// Gives the actions their scales, and returns the names of those whose scales are too coarse. For each action,
/// `visited` is the last layer's output in calibration, and `reach` is its greatest magnitude anywhere.
pub(super) fn fit_actions(
    policy: &mut FloatPolicy,
    ranges: &mut [InputRange],
    visited: &[Stats],
    reach: &[f64],
) -> Result<Vec<String>> {
    let mut coarse = Vec::new();
    let visited: Vec<Stats> = policy.head_starts().into_iter().map(|start| visited[start]).collect();
    let sizes: Vec<f64> = visited.iter().map(|spread| largest([spread.least, spread.greatest])).collect();
    // An environment's bounds alone set the scale, so that it stays the same however little a policy has learned.
    let are_bounds_loose = !policy.has_environment() && policy.head == Head::Clip;
    for index in 0..policy.spec.actions.len() {
        if policy.spec.actions[index].domain.choices().is_some() {
            continue;
        }
        let limits = policy.action_limits(index);
        let seen = visited[index].greatest - visited[index].least;
        let bounds = if are_bounds_loose { policy.action_span(index, &sizes) } else { f64::INFINITY };
        let span = [width(limits).min(bounds), seen]
            .into_iter()
            .find(|span| span.is_normal())
            .unwrap_or(f64::INFINITY);
        let reach = magnitude(limits).min(reach[index]);
        let field = &mut policy.encoding.spec.actions[index];
        if fit(field, Needs { reach, span }) {
            coarse.push(field.name.clone());
        }
        check_holds(field, "can reach", reach)?;
    }
    apply(policy, ranges, ranges.len());
    Ok(coarse)
}

/// Passes the interface's scales on to the network's side, and cuts this many ranges to what those hold.
fn apply(policy: &mut FloatPolicy, ranges: &mut [InputRange], count: usize) {
    for (own, feature) in policy.spec.observations.iter_mut().zip(policy.encoding.features()) {
        *own = Field::with_fraction_bits(own.clone(), feature.fraction_bits);
    }
    policy.spec.actions.clone_from(&policy.encoding.spec.actions);
    for (range, field) in ranges.iter_mut().zip(&policy.spec.observations).take(count) {
        let limit = limit(field.fraction_bits);
        [range.low, range.high] = [range.low, range.high].map(|end| end.clamp(-limit, limit));
    }
}
