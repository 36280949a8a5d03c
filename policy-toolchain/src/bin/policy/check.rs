use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use policy_runtime::internal::Number;
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Agent, HostAgent, Recording, fixed_ranges};
use serde::Serialize;
use simulator::Field;

/// A range whose ends are smaller than this is printed with exponents, as three decimals would hide it.
const SMALL_RANGE: f32 = 0.1;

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
    /// Those in which a hidden value is.
    rows_saturated: usize,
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
    #[serde(skip)]
    fixed_range: [i32; 2],
    #[serde(skip)]
    fraction_bits: u8,
}

pub fn run(Arguments { log, file }: Arguments) -> Result<Findings> {
    let is_swapped = log.extension().is_some_and(|extension| extension == "policy");
    let (log, file) = if is_swapped { (file, log) } else { (log, file) };
    let file = PolicyFile::read(&file)?;
    let fields = file.spec().observations;
    let rows = Recording::read(&log)?.rows_with_gaps(&fields)?;

    // In fixed point, as that is what the runtime compares.
    let ranges = fixed_ranges(&file.model());
    let (mut agent, mut action) = (HostAgent::new(file.model()), vec![0.0; file.model().outputs()]);
    let mut findings = Findings {
        rows: 0,
        rows_outside: 0,
        rows_saturated: 0,
        fields: fields.iter().zip(ranges).map(FieldFindings::new).collect(),
    };
    for row in rows {
        let row = row?;
        // The runtime refuses a row with a missing reading, so firmware would not act on it either.
        if row.iter().all(|value| value.is_finite()) {
            agent.act(&row, None, &mut action)?;
            findings.rows_saturated += usize::from(agent.saturations().layers > 0);
        }
        let mut is_outside = false;
        for (field, value) in findings.fields.iter_mut().zip(row) {
            is_outside |= field.add(value);
        }
        findings.rows += 1;
        findings.rows_outside += usize::from(is_outside);
    }
    for field in &mut findings.fields {
        field.share_outside =
            (field.below + field.above) as f64 / (findings.rows - field.missing).max(1) as f64;
    }
    Ok(findings)
}

impl FieldFindings {
    fn new((field, fixed_range): (&Field, [i32; 2])) -> Self {
        let [low, high] = fixed_range.map(|end| f32::from_fixed(end, field.fraction_bits.into()));
        Self {
            name: field.name.clone(),
            unit: field.unit.clone(),
            low,
            high,
            least: f32::NAN,
            greatest: f32::NAN,
            below: 0,
            above: 0,
            share_outside: 0.0,
            missing: 0,
            fixed_range,
            fraction_bits: field.fraction_bits,
        }
    }

    /// Counts a reading, and returns whether it is outside the range.
    fn add(&mut self, value: f32) -> bool {
        if value.is_nan() {
            self.missing += 1;
            return false;
        }
        self.least = self.least.min(value);
        self.greatest = self.greatest.max(value);
        let fixed = value.to_fixed(self.fraction_bits.into());
        let [low, high] = self.fixed_range;
        self.below += usize::from(fixed < low);
        self.above += usize::from(fixed > high);
        !(low..=high).contains(&fixed)
    }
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
            let is_small = low.abs().max(high.abs()) < SMALL_RANGE;
            let [low, high, least, greatest] = [low, high, least, greatest]
                .map(|end| if is_small { format!("{end:.2e}") } else { format!("{end:.3}") });
            writeln!(
                f,
                "{name:width$}  {low:>10} to {high:<9}  {least:>10} to {greatest:<9}  {percent:6.2}% {below:7} {above:7} {missing:7}"
            )?;
        }
        writeln!(
            f,
            "\n{} of {} rows hold a value that the policy would clamp",
            self.rows_outside, self.rows
        )?;
        writeln!(f, "{} saturate a hidden layer", self.rows_saturated)
    }
}
