//! The statistics that `VecNormalize` saves.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::numpy::{Part, numbers, space};
use super::pickle::{Node, Pickle};
use crate::file::read_limited;
use crate::graph::Normalizer;
use crate::import::LARGEST_FILE;

/// There is none if only rewards were normalised.
pub(crate) fn read(path: &Path) -> Result<Option<Normalizer>> {
    let bytes = read_limited(path, LARGEST_FILE)?;
    let pickle = Pickle::read(&bytes)?;
    let saved = pickle.root();
    let setting = |name| saved.get(name).and_then(numbers)?.first().copied();
    let settings = || {
        Some((
            setting("norm_obs")?,
            setting("clip_obs")?,
            setting("epsilon")?,
            saved.get("observation_space")?,
        ))
    };
    let (is_on, clip, epsilon, observations) =
        settings().context("it is not what VecNormalize.save writes")?;
    if is_on == 0.0 {
        return Ok(None);
    }
    let mut normalizer = Normalizer { mean: Vec::new(), deviation: Vec::new(), bounds: Vec::new() };
    for Part { key, fields, .. } in space(observations, "observation")? {
        let width = fields.iter().map(|field| field.domain.width()).sum();
        let all = saved.get("obs_rms").context("it has no `obs_rms`")?;
        // A dictionary's keys may be left out.
        let (mean, deviation, clip) = match key.map_or(Some(all), |key| all.get(&key)) {
            Some(own) => moments(own, epsilon)
                .map(|[mean, deviation]| (mean, deviation, clip))
                .context("its statistics are damaged")?,
            None => (vec![0.0; width], vec![1.0; width], f64::INFINITY),
        };
        ensure!(
            mean.len() == width && deviation.len() == width,
            "its statistics do not match its observation space"
        );
        normalizer.mean.extend(mean);
        normalizer.deviation.extend(deviation);
        normalizer.bounds.extend(vec![[-clip, clip]; width]);
    }
    Ok(Some(normalizer))
}

/// The means and the deviations.
fn moments(running: Node, epsilon: f64) -> Option<[Vec<f64>; 2]> {
    let (means, variances) = (numbers(running.get("mean")?)?, numbers(running.get("var")?)?);
    Some([means, variances.iter().map(|variance| (variance + epsilon).sqrt()).collect()])
}
