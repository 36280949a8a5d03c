//! An observation as a worker sends it: an image as bytes, and anything else as floats.

use crate::batch::are_finite;
use crate::image::Frame;
use crate::{Error, Spec};

pub(super) fn size_in_bytes(spec: &Spec) -> usize {
    spec.image.map_or(size_of::<f32>() * spec.observations.len(), |image| image.size())
}

/// Writes an observation from its bytes, and keeps an image as a `frame` too.
pub(super) fn read(
    spec: &Spec,
    bytes: &[u8],
    frame: &mut Option<Frame>,
    observation: &mut [f32],
) -> Result<(), Error> {
    if let Some(frame) = frame {
        *frame = bytes.into();
        observation.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = byte.into());
        return Ok(());
    }
    bytemuck::cast_slice_mut(observation).copy_from_slice(bytes);
    check_finite(spec, observation)
}

/// Fails with the field that is not finite, in one observation or in many.
pub(super) fn check_finite(spec: &Spec, observations: &[f32]) -> Result<(), Error> {
    if are_finite(observations) {
        return Ok(());
    }
    let mut values = observations.iter().zip(spec.observations.iter().cycle());
    let (value, field) = values.find(|(value, _)| !value.is_finite()).expect("one is not finite");
    Err(Error::other(format!("{} observed {value} as `{}`", spec.id, field.name)))
}
