//! What every algorithm does with the network that acts.

use anyhow::Result;
use simulator::Spec;

use crate::nn::{Module, Normalizer, Observations, Rows};

/// Returns how many of an actor's outputs the exported policy reads.
pub(crate) fn exported_columns(spec: &Spec) -> usize {
    spec.actions.iter().map(|field| field.domain.width()).sum()
}

/// Returns those outputs for raw observations.
pub(crate) fn exported_outputs(
    actor: &Module,
    spec: &Spec,
    normalizer: Option<&Normalizer>,
    observations: &Observations,
) -> Result<Vec<f32>> {
    let width = actor.model().outputs();
    let mut rows = vec![0.0; observations.len() * width];
    actor.infer(normalized_inputs(observations.all(), normalizer, &mut Vec::new()), &mut rows)?;
    Ok(rows.chunks(width).flat_map(|row| &row[..exported_columns(spec)]).copied().collect())
}

/// Returns raw observations as the networks are to see them. Their numbers are kept in `buffer`.
pub(super) fn normalized_inputs<'a>(
    rows: Rows<'a>,
    normalizer: Option<&Normalizer>,
    buffer: &'a mut Vec<f32>,
) -> Rows<'a> {
    rows.values.clone_into(buffer);
    if let Some(normalizer) = normalizer {
        normalizer.apply(buffer);
    }
    Rows { values: buffer, ..rows }
}
