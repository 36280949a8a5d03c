//! Draws calibration rows from a normaliser's statistics, for an import that is given no others.

use anyhow::{Context, Result};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::graph::{FloatPolicy, Normalizer};

const ROWS: usize = 8192;

pub(super) const NOTE: &str = "there is no --env or --calibration, so the rows are drawn from the normaliser's means and deviations. \
    They are independent and normal, as real observations are not: record some if you can";

/// Returns observations that have the normaliser's means and deviations, within its clip and the fields' bounds.
pub(super) fn rows(policy: &FloatPolicy) -> Result<Vec<Vec<f32>>> {
    let fields = &policy.interface().observations;
    // The newest frame of a history comes last.
    let newest = (policy.encoding.observations - 1) * policy.encoding.widths()[0];
    let starts: Vec<usize> = fields
        .iter()
        .scan(newest, |end, field| Some(std::mem::replace(end, *end + field.domain.width())))
        .collect();
    let is_read = policy.read_origins();
    let continuous = || {
        starts
            .iter()
            .zip(fields)
            .filter(|(start, field)| field.domain.choices().is_none() && is_read[**start - newest])
            .map(|(start, _)| *start)
    };
    // A mere change of units has no means, and says nothing of where the values lie.
    let has_statistics = |normalizer: &&Normalizer| {
        continuous().all(|column| (normalizer.mean[column], normalizer.std_dev[column]) != (0.0, 1.0))
            && 2 * continuous().filter(|&column| normalizer.mean[column] != 0.0).count()
                > continuous().count()
    };
    let Normalizer { mean, std_dev, bounds } = policy.normalizer.as_ref().filter(has_statistics).with_context(|| {
        format!(
            "the network has no normaliser with statistics of all its inputs, so nothing shows what it observes: pass --env, \
             --calibration or both. An observation has {} values",
            policy.interface().observations.len()
        )
    })?;
    let mut rng = Pcg64::seed_from_u64(0);
    let mut value = |(&column, field): (&usize, &simulator::Field)| {
        if field.domain.choices().is_some() {
            return field.domain.sample(&mut rng);
        }
        let ([low, high], (least, greatest)) = (bounds[column], field.domain.bounds());
        let normal: f64 = rng.sample(rand_distr::StandardNormal);
        ((mean[column] + normal.clamp(low, high) * std_dev[column]) as f32).clamp(least, greatest)
    };
    Ok((0..ROWS).map(|_| starts.iter().zip(fields).map(&mut value).collect()).collect())
}
