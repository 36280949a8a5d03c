//! The mixes of 8-bit and 16-bit layers that the gate tries.

use policy_runtime::internal::Width;

use super::Weights;
use crate::graph::FloatPolicy;

/// Past this many layers, and for any convolutional or recurrent policy, trying every mix of widths would take too
/// long.
const MAX_LAYERS_TO_MIX: usize = 5;

/// Returns the widths to try, from the smallest file to the largest.
pub(super) fn candidates(policy: &FloatPolicy, weights: Weights) -> Vec<Vec<Width>> {
    let sizes: Vec<usize> = policy.weight_counts().collect();
    let layers = sizes.len();
    let mix = |is_wide: &dyn Fn(usize) -> bool| -> Vec<Width> {
        (0..layers).map(|layer| if is_wide(layer) { Width::Int16 } else { Width::Int8 }).collect()
    };
    let mut candidates = match weights {
        Weights::Int8 => vec![mix(&|_| false)],
        Weights::Int16 => vec![mix(&|_| true)],
        Weights::Auto
            if layers <= MAX_LAYERS_TO_MIX && !policy.has_windows() && policy.hidden_state_len() == 0 =>
        {
            (0..1 << layers).map(|bits| mix(&|layer| bits >> layer & 1 == 1)).collect()
        }
        Weights::Auto => {
            vec![mix(&|_| false), mix(&|layer| layer == 0 || layer + 1 == layers), mix(&|_| true)]
        }
    };
    candidates.sort_by_key(|widths| {
        let wide = sizes.iter().zip(widths).filter(|(_, width)| **width == Width::Int16);
        wide.map(|(size, _)| size).sum::<usize>()
    });
    candidates.dedup();
    candidates
}
