//! A report's view of the actions, the inputs' ranges and the cost.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Value, context};
use simulator::Field;

use crate::chip::CHIPS;
use crate::cost::Cost;
use crate::figure::{Axes, Line, Panel, draw_together};
use crate::file::PolicyFile;
use crate::gate::{FieldRange, Findings};
use crate::quantize::Source;

/// More states than this would run together in a figure.
const DRAWN_STATES: usize = 150;
const MAX_LISTED_CHOICES: u32 = 12;
const MAX_LISTED_FIELDS: usize = 64;

/// Draws each continuous action in floats and in integers, and counts the choices of each discrete one.
pub(super) fn actions(findings: &Findings) -> Result<Value> {
    let fields = findings.file.spec().actions;
    let mut figures = Vec::new();
    let mut discrete = Vec::new();
    for (field, values) in fields.iter().zip(findings.actions) {
        match field.domain.choices() {
            Some(choices) => discrete.push(count_choices(field, choices, values)),
            None => figures.push(draw_action(field, values)?),
        }
    }
    Ok(context! { figures, discrete, left_out => fields.len() - findings.actions.len() })
}

fn draw_action(field: &Field, [float, integer]: &[Vec<f32>; 2]) -> Result<String> {
    let line = |label, values: &[f32]| {
        Line::through(label, (0..).zip(values.iter().take(DRAWN_STATES).map(|&value| value.into())))
    };
    let title =
        if field.unit.is_empty() { field.name.clone() } else { format!("{} ({})", field.name, field.unit) };
    let axes = Axes { time: "held-out state", are_alike: true, ..Axes::by_step("action") };
    draw_together(&[Panel { title, lines: vec![line("float", float), line("integer", integer)] }], axes)
}

fn count_choices(field: &Field, choices: u32, [float, integer]: &[Vec<f32>; 2]) -> Value {
    let row = |choice: u32| {
        let chosen = || float.iter().zip(integer).filter(|(float, _)| **float == choice as f32);
        context! { choice, float => chosen().count(), same => chosen().filter(|(float, integer)| float == integer).count() }
    };
    let rows: Vec<_> = (0..choices.min(MAX_LISTED_CHOICES)).map(row).collect();
    context! { name => &field.name, rows, left_out => choices.saturating_sub(MAX_LISTED_CHOICES) }
}

/// Lists each field's range, with the part of it that calibration saw in percent.
pub(super) fn ranges(fields: &[FieldRange]) -> Value {
    let row = |FieldRange { name, unit, range }: &FieldRange| {
        let width = f64::from(range.high) - f64::from(range.low);
        let percent = |value: f32| {
            if width > 0.0 { 100.0 * (f64::from(value) - f64::from(range.low)) / width } else { 50.0 }
        };
        context! {
            name,
            unit,
            range => Serde(range),
            seen => Serde(range.extremes),
            bar => Serde(range.seen.map(percent)),
            is_clamped => range.extremes != range.seen,
            is_clipped_in_floats => range.source == Source::Clip,
        }
    };
    let rows: Vec<_> = fields.iter().take(MAX_LISTED_FIELDS).map(row).collect();
    context! { rows, left_out => fields.len().saturating_sub(MAX_LISTED_FIELDS) }
}

pub(super) fn cost(file: &PolicyFile) -> Value {
    let cost = Cost::of(file);
    let period = file.spec().period.as_secs_f64();
    let cores = CHIPS.iter().map(|chip| {
        let cycles = cost.cycles.on(chip);
        context! {
            name => chip.name,
            examples => chip.examples,
            instructions => cost.instructions.on(chip),
            cycles,
            megahertz => cycles.filter(|_| period > 0.0).map(|cycles| cycles as f64 / period / 1e6),
        }
    });
    context! { flash_bytes => cost.flash_bytes, ram_bytes => cost.ram_bytes, period, cores => cores.collect::<Vec<_>>() }
}
