//! Quantizes the layers that read a stored tensor: slices, and FiLM modulation.

use policy_runtime::internal::{SHIFT_BITS, Scale, StoredSlice};

use super::{Activations, HEADROOM, MAX_ACTIVATION, largest, multiplier_above, per_tensor};

/// Returns a slice of a stored tensor. Such a tensor has one scale for all its channels.
pub(super) fn fetch(
    stored: &[Activations],
    StoredSlice { tensor_id, start, count }: StoredSlice,
    channels: usize,
) -> Activations {
    let Activations { scales, samples } = &stored[tensor_id];
    let samples = samples.iter().map(|sample| sample[start..][..count].into()).collect();
    Activations { scales: vec![scales[0]; channels], samples }
}

/// Applies the gains and the shifts in `controls`, and returns each channel's fixed-point multipliers for the two
/// terms.
pub(super) fn modulate(
    controls: &Activations,
    activations: &mut Activations,
    is_per_tensor: bool,
) -> Vec<[Scale; 2]> {
    let channels = activations.scales.len();
    // These are the scales of the two terms: the product and the shift.
    let units: Vec<[f64; 2]> = activations
        .scales
        .iter()
        .map(|scale| [scale, &1.0].map(|scale| scale * controls.scales[0]))
        .collect();
    let terms = |controls: &[i16], channel: usize, value: i16| {
        let [gain, shift] = [channel, channels + channel].map(|place| f64::from(controls[place]));
        [f64::from(value) * gain * units[channel][0], shift * units[channel][1]]
    };
    // A fixed-point multiplier must be below a half, which limits how fine the output's scale can be.
    let mut scales: Vec<f64> =
        units.iter().map(|&[product, shift]| 4.0 * product.max(shift / MAX_ACTIVATION)).collect();
    for (sample, controls) in activations.samples.iter().zip(&controls.samples) {
        for (&value, channel) in sample.iter().zip((0..channels).cycle()) {
            let [product, shift] = terms(controls, channel, value);
            scales[channel] =
                scales[channel].max(HEADROOM * largest([product, shift, product + shift]) / MAX_ACTIVATION);
        }
    }
    activations.scales = if is_per_tensor { per_tensor(scales) } else { scales };

    for (sample, controls) in activations.samples.iter_mut().zip(&controls.samples) {
        for (value, (channel, scale)) in sample.iter_mut().zip(activations.scales.iter().enumerate().cycle())
        {
            *value = terms(controls, channel, *value).iter().map(|term| (term / scale).floor()).sum::<f64>()
                as i16;
        }
    }
    let multipliers = |(&[product, shift], scale): (&[f64; 2], &f64)| {
        [product, shift / f64::from(1 << SHIFT_BITS)]
            .map(|unit| multiplier_above(unit / scale).expect("the scale is coarse enough"))
    };
    units.iter().zip(&activations.scales).map(multipliers).collect()
}
