use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use policy_runtime::internal::Number;
use policy_toolchain::internal::{PolicyFile, Recording};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// Observations that the real machine logged, with the columns in order or named by a header
    #[arg(value_name = "LOG.csv")]
    log: PathBuf,
    /// The .policy file, which may also come first
    #[arg(default_value = "model.policy")]
    file: PathBuf,
}

#[derive(Serialize)]
pub struct Findings {
    rows: usize,
    /// Those in which any field is out of its range.
    rows_outside: usize,
    fields: Vec<FieldFindings>,
}

#[derive(Serialize)]
struct FieldFindings {
    name: String,
    unit: String,
    /// The range beyond which the policy saturates.
    low: f32,
    high: f32,
    /// Of what was logged. They are null if nothing was.
    least: f32,
    greatest: f32,
    below: usize,
    above: usize,
    /// Of the readings that are there.
    share_outside: f64,
    /// Readings that are empty, NaN or infinite.
    missing: usize,
}

pub fn run(Arguments { log, file }: Arguments) -> Result<Findings> {
    let is_swapped = log.extension().is_some_and(|extension| extension == "policy");
    let (log, file) = if is_swapped { (file, log) } else { (log, file) };
    let file = PolicyFile::read(&file)?;
    let fields = file.spec().observations;
    let rows = Recording::read(&log)?.observations_with_gaps(&fields)?;

    // In fixed point, as that is what the runtime compares. A discrete field's range is its choices.
    let mut ranges: Vec<[i32; 2]> = fields.iter().map(|field| [0, field.domain.bounds().1 as i32]).collect();
    for (index, scaling) in file.model().input_scalings() {
        ranges[index] = [scaling.low, scaling.high];
    }
    let sides = |column: usize, value: f32| {
        let (fixed, [low, high]) = (value.to_fixed(fields[column].fraction_bits.into()), ranges[column]);
        [fixed < low, fixed > high].map(|is_past| is_past && !value.is_nan())
    };
    let findings = fields.iter().enumerate().map(|(column, field)| {
        let values = || rows.iter().map(|row| row[column]).filter(|value| !value.is_nan());
        let [below, above] = [0, 1].map(|side| values().filter(|&value| sides(column, value)[side]).count());
        let [low, high] = ranges[column].map(|end| f32::from_fixed(end, field.fraction_bits.into()));
        FieldFindings {
            name: field.name.clone(),
            unit: field.unit.clone(),
            low,
            high,
            least: values().fold(f32::NAN, f32::min),
            greatest: values().fold(f32::NAN, f32::max),
            below,
            above,
            share_outside: (below + above) as f64 / values().count().max(1) as f64,
            missing: rows.len() - values().count(),
        }
    });
    let is_outside =
        |row: &&Vec<f32>| row.iter().enumerate().any(|(column, &value)| sides(column, value).contains(&true));
    Ok(Findings {
        rows: rows.len(),
        rows_outside: rows.iter().filter(is_outside).count(),
        fields: findings.collect(),
    })
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width =
            self.fields.iter().map(|field| field.name.escape_debug().count()).fold("field".len(), usize::max);
        writeln!(
            f,
            "{:width$}  {:^23}  {:^23}  outside   below   above missing",
            "field", "calibrated", "logged"
        )?;
        for FieldFindings {
            name, low, high, least, greatest, below, above, share_outside, missing, ..
        } in &self.fields
        {
            let (name, percent) = (name.escape_debug().to_string(), 100.0 * share_outside);
            writeln!(
                f,
                "{name:width$}  {low:>10.3} to {high:<9.3}  {least:>10.3} to {greatest:<9.3}  {percent:6.2}% {below:7} {above:7} {missing:7}"
            )?;
        }
        writeln!(f, "\n{} of {} rows hold a value that the policy would clamp", self.rows_outside, self.rows)
    }
}
