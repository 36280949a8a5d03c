//! Values that one branch of a network keeps for another.

use policy_runtime::internal::{SHIFT_BITS, Scale, StoredSlice};

use super::{Activations, FULL_SCALE, HEADROOM, largest, one_step, scale_above};

/// All of a stored tensor's values have one step.
pub(super) fn fetch(
    stored: &[Activations],
    StoredSlice { tensor_id, start, count }: StoredSlice,
    channels: usize,
) -> Activations {
    let Activations { steps, samples } = &stored[tensor_id];
    let samples = samples.iter().map(|sample| sample[start..][..count].into()).collect();
    Activations { steps: vec![steps[0]; channels], samples }
}

/// Applies the gains and the shifts in `controls`, and returns each channel's scales for the two terms.
pub(super) fn modulate(
    controls: &Activations,
    activations: &mut Activations,
    is_even: bool,
) -> Vec<[Scale; 2]> {
    let channels = activations.steps.len();
    // What one step of each term stands for.
    let units: Vec<[f64; 2]> =
        activations.steps.iter().map(|step| [step, &1.0].map(|step| step * controls.steps[0])).collect();
    let terms = |controls: &[i16], channel: usize, value: i16| {
        let [gain, shift] = [channel, channels + channel].map(|place| f64::from(controls[place]));
        [f64::from(value) * gain * units[channel][0], shift * units[channel][1]]
    };
    // A scale is below a half.
    let mut steps: Vec<f64> =
        units.iter().map(|&[product, shift]| 4.0 * product.max(shift / FULL_SCALE)).collect();
    for (sample, controls) in activations.samples.iter().zip(&controls.samples) {
        for (&value, channel) in sample.iter().zip((0..channels).cycle()) {
            let [product, shift] = terms(controls, channel, value);
            steps[channel] =
                steps[channel].max(HEADROOM * largest([product, shift, product + shift]) / FULL_SCALE);
        }
    }
    activations.steps = if is_even { one_step(steps) } else { steps };

    for (sample, controls) in activations.samples.iter_mut().zip(&controls.samples) {
        for (value, (channel, step)) in sample.iter_mut().zip(activations.steps.iter().enumerate().cycle()) {
            *value =
                terms(controls, channel, *value).iter().map(|term| (term / step).floor()).sum::<f64>() as i16;
        }
    }
    let scales = |(&[product, shift], step): (&[f64; 2], &f64)| {
        [product, shift / f64::from(1 << SHIFT_BITS)]
            .map(|unit| scale_above(unit / step).expect("the step is coarse enough"))
    };
    units.iter().zip(&activations.steps).map(scales).collect()
}
