//! Chooses the range that the policy accepts for each of the network's inputs.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::fixed_point::spans_that_matter;

use crate::graph::FloatPolicy;
use crate::integer::{HEADROOM, Stats};

/// Bounds that are wider than this many times what was seen would waste too many bits.
const MAX_BOUNDS_RATIO: f64 = 64.0;
/// Q16.16 holds bounds below this, so the range of an input that no weight reads changes no scale.
const MAX_UNREAD: f32 = 32768.0;
const UNCLIPPED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// An angle may go this many turns beyond its bounds, as firmware need not wrap it as the environment did.
const TURNS_PAST_BOUNDS: f64 = 1024.0;

/// The range of one input, outside which it saturates.
#[derive(Serialize, Debug, Clone)]
pub(crate) struct InputRange {
    pub name: String,
    pub low: f32,
    pub high: f32,
    pub source: Source,
    /// What calibration saw within the range.
    #[serde(skip)]
    pub seen: [f32; 2],
    /// What calibration saw, which may go beyond the range.
    #[serde(skip)]
    pub extremes: [f32; 2],
    /// Whether the user asked for a wider range than the float policy can see.
    #[serde(skip)]
    pub is_cut: bool,
}

/// Where a range came from.
#[derive(Serialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Source {
    #[serde(rename = "--input-range")]
    User,
    #[serde(rename = "the space's bounds")]
    Bounds,
    #[serde(rename = "the normaliser's clip")]
    Clip,
    #[serde(rename = "calibration, with headroom")]
    Calibration,
    #[serde(rename = "only its sines are read")]
    Periodic,
}

impl InputRange {
    fn new(name: &str, ([low, high], source): ([f32; 2], Source), seen: Stats) -> Self {
        let extremes = [seen.least, seen.greatest].map(|end| end as f32);
        let seen = extremes.map(|end| end.clamp(low, high));
        Self { name: name.to_owned(), low, high, source, seen, extremes, is_cut: false }
    }

    fn ends(&self) -> [f32; 2] {
        [self.low, self.high]
    }
}

/// Chooses each input's range. `known` may give a range for each of the environment's observations. An image gets one
/// for all its values.
pub(crate) fn choose_ranges(
    policy: &FloatPolicy,
    calibration: &[&[f32]],
    known: &[Option<[f32; 2]>],
) -> Vec<InputRange> {
    if policy.image().is_some() {
        return vec![of_image(policy, calibration, known, 0..policy.spec.observations.len())];
    }
    let origins = policy.encoding.origins();
    let is_read = policy.read_origins();
    let known = known.iter().zip(&policy.encoding.spec.observations);
    let known: Vec<_> = known.flat_map(|(range, field)| vec![*range; field.domain.width()]).collect();
    let readings = policy.graph.readings();
    let mut clips: Vec<_> = (0..origins.len()).map(|column| clip(policy, column)).collect();
    let choose = |(column, field): (usize, &simulator::Field)| {
        let values = calibration.iter().map(|row| row[column]).chain(padding(policy, column));
        let seen = Stats::of(values.map(f64::from));
        let bounds: [f32; 2] = field.domain.bounds().into();
        let (wanted, source) = match known.get(origins[column]) {
            Some(&Some(range)) => (range, Source::User),
            // No bits are wasted on a value that has no effect.
            _ if !is_read[origins[column]] && bounds.iter().all(|bound| bound.abs() < MAX_UNREAD) => {
                (hull(bounds, [seen.least as f32, seen.greatest as f32]), Source::Bounds)
            }
            _ if readings[column].is_periodic() => {
                let limit = MAX_UNREAD - 1.0;
                let wide = hull([-limit, limit], with_headroom(0.0, 2.0 * seen.greatest.max(-seen.least)));
                let margin = (TURNS_PAST_BOUNDS * std::f64::consts::TAU / readings[column].rate) as f32;
                let bounds = [bounds[0] - margin, bounds[1] + margin];
                (hull(within(wide, bounds), [seen.least as f32, seen.greatest as f32]), Source::Periodic)
            }
            _ => widest_useful(bounds, clips[column], seen),
        };
        // The float policy sees nothing beyond the clip, so neither may the integer one.
        let range = within(wanted, clips[column]);
        InputRange::new(&field.name, (range, if range == wanted { source } else { Source::Clip }), seen)
    };
    let mut ranges: Vec<_> = policy.spec.observations.iter().enumerate().map(choose).collect();
    tie(&mut ranges, &origins, |range, other| {
        [range.low, range.high] = hull(range.ends(), other.ends());
        range.seen = hull(range.seen, other.seen);
        range.extremes = hull(range.extremes, other.extremes);
    });
    // Where frames clip at different values, the range ends at the first clip, unless the policy goes beyond it.
    tie(&mut clips, &origins, |clip, other| *clip = [clip[0].max(other[0]), clip[1].min(other[1])]);
    for (range, clip) in ranges.iter_mut().zip(clips).filter(|(range, clip)| hull(range.seen, *clip) == *clip)
    {
        if within(range.ends(), clip) != range.ends() {
            ([range.low, range.high], range.source) = (within(range.ends(), clip), Source::Clip);
        }
    }
    for (range, &origin) in ranges.iter_mut().zip(&origins) {
        range.is_cut = range.source == Source::Clip && known.get(origin).is_some_and(Option::is_some);
    }
    for columns in policy.graph.images() {
        let shared = of_image(policy, calibration, &known, columns.clone());
        ranges[columns].fill(shared);
    }
    ranges
}

/// Returns what an input holds before an episode has filled its history, if that is not an observation.
fn padding(policy: &FloatPolicy, column: usize) -> Option<f32> {
    let encoding = &policy.encoding;
    let [width, _] = policy.encoding.widths();
    let padding = encoding.padding.as_ref().filter(|_| column < (encoding.observations - 1) * width)?;
    padding.get(column % width).copied()
}

/// Fails if a range that the user gave would clamp the padding of a history, which the float policy reads whole.
pub(super) fn check_holds_padding(policy: &FloatPolicy, ranges: &[InputRange]) -> Result<()> {
    let origins = policy.encoding.origins();
    let is_read = policy.read_origins();
    for (column, range) in ranges.iter().enumerate().filter(|(_, range)| range.source == Source::User) {
        let [low, high] = clip(policy, column);
        let Some(value) = padding(policy, column).filter(|_| is_read[origins[column]]) else { continue };
        ensure!(
            policy.image().is_some() || (range.low..=range.high).contains(&value.clamp(low, high)),
            "the --input-range of `{}` must hold {value}, which pads its history at the start of an episode",
            range.name.split("[t-").next().unwrap_or_default()
        );
    }
    Ok(())
}

/// Returns the ranges cut down to `headroom` times what calibration saw, or `None` if that changes none. A range that the
/// user gave stays, and so does that of a discrete field, an image with bounds, or a value that is not read.
pub(crate) fn narrowed(
    policy: &FloatPolicy,
    ranges: &[InputRange],
    headroom: f64,
) -> Option<Vec<InputRange>> {
    let spec = &policy.encoding.spec;
    let mut narrowed = ranges.to_vec();
    let mut is_changed = false;
    let fields = spec.observations.iter().chain(&spec.actions);
    let is_continuous: Vec<bool> =
        fields.flat_map(|field| vec![field.domain.choices().is_none(); field.domain.width()]).collect();
    let is_read = policy.read_origins();
    let spans = spans_that_matter(policy, ranges);
    let is_pixel = |column| policy.graph.images().any(|image| image.contains(&column));
    for ((range, origin), span) in narrowed.iter_mut().zip(policy.encoding.origins()).zip(spans) {
        let [least, greatest] = range.seen.map(f64::from);
        // A value that never moved has no spread of its own, so the weights that read it set its range.
        let spread =
            if least < greatest { (greatest - least) * headroom / HEADROOM } else { span / HEADROOM };
        let ends = within(with_headroom(least.midpoint(greatest), spread), range.ends());
        if is_continuous[origin]
            && is_read[origin]
            && !matches!(range.source, Source::User | Source::Periodic)
            && (!is_pixel(origin) || range.source == Source::Calibration && least < greatest)
            && ends[0] < ends[1]
            && ends != range.ends()
        {
            ([range.low, range.high], range.source, is_changed) = (ends, Source::Calibration, true);
        }
    }
    (is_changed && policy.image().is_none()).then_some(narrowed)
}

fn with_headroom(centre: f64, spread: f64) -> [f32; 2] {
    [-0.5, 0.5].map(|side| (centre + side * HEADROOM * spread) as f32)
}

/// Returns the values at which the normaliser clips an input.
pub(super) fn clip(policy: &FloatPolicy, column: usize) -> [f32; 2] {
    policy.normalizer.as_ref().map_or(UNCLIPPED, |normalizer| {
        normalizer.bounds[column]
            .map(|bound| (normalizer.mean[column] + bound * normalizer.std_dev[column]) as f32)
    })
}

fn hull([low, high]: [f32; 2], [least, greatest]: [f32; 2]) -> [f32; 2] {
    [low.min(least), high.max(greatest)]
}

fn within(range: [f32; 2], [low, high]: [f32; 2]) -> [f32; 2] {
    range.map(|end| end.clamp(low, high))
}

/// Returns the one range of an image that these of the network's inputs make.
fn of_image(
    policy: &FloatPolicy,
    calibration: &[&[f32]],
    known: &[Option<[f32; 2]>],
    columns: Range<usize>,
) -> InputRange {
    let fields = &policy.encoding.spec.observations;
    // With a history, the inputs are several observations.
    let own = |count: usize| columns.start.min(count)..columns.end.min(count);
    let bounds =
        fields[own(fields.len())].iter().map(|field| field.domain.bounds().into()).fold([0.0; 2], hull);
    let seen = Stats::of(calibration.iter().flat_map(|row| &row[columns.clone()]).map(|&value| value.into()));
    let range = match known[own(known.len())].iter().flatten().copied().reduce(hull) {
        Some(range) => (range, Source::User),
        // Whole numbers up to 255 lose nothing.
        None if policy.spec.image.is_some() => (bounds, Source::Bounds),
        None => widest_useful(bounds, UNCLIPPED, seen),
    };
    InputRange::new("pixel", range, seen)
}

/// Merges the entries that belong to one value in different frames of a history. A value is scaled once, as it joins
/// the history, so they must agree.
pub(super) fn tie<T: Clone>(values: &mut [T], origins: &[usize], include: impl Fn(&mut T, &T)) {
    let mut merged = HashMap::new();
    for (value, origin) in values.iter().zip(origins) {
        include(merged.entry(origin).or_insert_with(|| value.clone()), value);
    }
    values.iter_mut().zip(origins).for_each(|(value, origin)| include(value, &merged[origin]));
}

fn widest_useful(
    bounds: [f32; 2],
    clip: [f32; 2],
    Stats { least, greatest, .. }: Stats,
) -> ([f32; 2], Source) {
    let [low, high] = bounds.map(f64::from);
    // A value that never moved gives no measure of its own spread.
    let spread = if greatest > least { greatest - least } else { greatest.abs().max(1.0) };
    if low <= least && greatest <= high && high - low <= MAX_BOUNDS_RATIO * spread {
        (bounds, Source::Bounds)
    } else if clip.iter().all(|end| end.is_finite()) {
        (clip, Source::Clip)
    } else {
        (with_headroom(least.midpoint(greatest), spread), Source::Calibration)
    }
}
