//! The sum that ends a residual block.

use policy_runtime::internal::{FACTOR_BITS, Operation};

use super::Activations;

const ONE: f64 = (1 << FACTOR_BITS) as f64;

/// Adds `kept` to `activations`, with output scales that are no finer than `wanted`.
pub(super) fn add(
    kept: Activations,
    activations: &mut Activations,
    wanted: Vec<f64>,
    is_per_tensor: bool,
) -> Operation {
    let pairs = || kept.scales.iter().zip(&activations.scales).map(|(&kept, &own)| [kept, own]);
    // Each term's fixed-point factor must be below 2.
    let finest = pairs().map(|[kept, own]| kept.max(own) * ONE / f64::from(i16::MAX));
    let mut scales: Vec<f64> = finest.zip(wanted).map(|(finest, wanted)| finest.max(wanted)).collect();
    if is_per_tensor {
        scales = super::per_tensor(scales);
    }
    let factors: Vec<[i16; 2]> = pairs()
        .zip(&scales)
        .map(|(pair, scale)| pair.map(|own| (own / scale * ONE).round() as i16))
        .collect();

    for (sample, kept) in activations.samples.iter_mut().zip(kept.samples) {
        for ((value, kept), &[first, second]) in sample.iter_mut().zip(kept).zip(factors.iter().cycle()) {
            let sum = i32::from(kept) * i32::from(first) + i32::from(*value) * i32::from(second);
            *value = ((sum + (1 << (FACTOR_BITS - 1))) >> FACTOR_BITS).clamp(i16::MIN.into(), i16::MAX.into())
                as i16;
        }
    }
    activations.scales = scales;
    Operation::Add(factors)
}
