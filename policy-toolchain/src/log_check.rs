//! Checks a machine's logged observations against the ranges that a policy was calibrated for.

use std::fmt;
use std::path::Path;

use policy_runtime::internal::Number;
use serde::Serialize;
use simulator::Field;

use crate::agent::{Agent, HostAgent};
use crate::error::Result;
use crate::fields::fixed_ranges;
use crate::file::PolicyFile;
use crate::observer::Observer;
use crate::recording::Recording;

/// A range whose ends are smaller than this is printed with exponents, as three decimals would hide it.
const SMALL_RANGE: f32 = 0.1;

/// What [`check_log`] found. It displays as `policy check` prints it, and serializes as that does with `--json`.
#[derive(Serialize, Clone, Debug)]
#[non_exhaustive]
pub struct LogCheck {
    /// How many observations the log has.
    pub rows: usize,
    /// The number of rows that have a field outside its range.
    pub rows_outside: usize,
    /// The number of rows that saturate a hidden layer.
    pub rows_saturated: usize,
    /// The findings for each field, in the policy's order.
    pub fields: Vec<FieldCheck>,
}

/// How one field's logged readings compare with its range, in a [`LogCheck`].
#[derive(Serialize, Clone, Debug)]
#[non_exhaustive]
pub struct FieldCheck {
    /// The field's name.
    pub name: String,
    /// The field's unit, which may be empty.
    pub unit: String,
    /// The policy clamps a reading below this.
    pub low: f32,
    /// The policy clamps a reading above this.
    pub high: f32,
    /// The least reading. It is NaN if there is none, and null in JSON.
    pub least: f32,
    /// The greatest reading. It is NaN if there is none, and null in JSON.
    pub greatest: f32,
    /// How many readings are below `low`.
    pub below: usize,
    /// How many readings are above `high`.
    pub above: usize,
    /// The share of the readings that are outside the range, not counting the missing ones.
    pub share_outside: f64,
    /// How many readings are empty, NaN or infinite.
    pub missing: usize,
    #[serde(skip)]
    fixed_range: [i32; 2],
    #[serde(skip)]
    fraction_bits: u8,
}

/// Counts how often each field of a CSV log left the range that the policy accepts, as `policy check` does.
///
/// The observer is warned of each line that is skipped, and may stop the reading.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/LunarLander-v2.policy");
/// let file = policy_toolchain::PolicyFile::read(path)?;
/// # let folder = tempfile::tempdir()?;
/// # let log = folder.path().join("flight.csv");
/// std::fs::write(&log, "0,0.3,0,-1,0,0,0,0\n0,300,0,-1,0,0,0,0\n")?;
/// let findings = policy_toolchain::check_log(&file, &log, &policy_toolchain::Silent)?;
/// assert_eq!((findings.rows_outside, findings.fields[1].above), (1, 1));
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn check_log(file: &PolicyFile, log: impl AsRef<Path>, observer: &dyn Observer) -> Result<LogCheck> {
    let fields = file.spec().observations;
    let rows = Recording::read(log.as_ref(), observer)?.rows_with_gaps(&fields)?;

    // The ranges are in fixed point, as that is what the runtime compares.
    let ranges = fixed_ranges(&file.model());
    let mut agent = HostAgent::new(file.model());
    let mut action = vec![0.0; file.model().outputs()];
    let mut findings = LogCheck {
        rows: 0,
        rows_outside: 0,
        rows_saturated: 0,
        fields: fields.iter().zip(ranges).map(FieldCheck::new).collect(),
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

impl FieldCheck {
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

impl fmt::Display for LogCheck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width =
            self.fields.iter().map(|field| field.name.escape_debug().count()).fold("field".len(), usize::max);
        writeln!(
            f,
            "{:width$}  {:^23}  {:^23}  outside   below   above missing",
            "field", "calibrated", "logged"
        )?;
        for FieldCheck { name, low, high, least, greatest, below, above, share_outside, missing, .. } in
            &self.fields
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
