//! Fields that wrap around, which a network reads as a sine and a cosine.

use std::f64::consts::TAU;

use super::{Adapter, Affine};
use crate::spec::fields_named;
use crate::suggest::suggestion;
use crate::{Error, Field};

/// A feature that is an angle.
#[derive(Clone, Copy, Debug)]
pub struct Angle {
    /// The feature has this index.
    pub feature: usize,
    /// One of the feature's units is this many radians.
    pub radians: f64,
}

impl Adapter {
    /// Makes the network read the sine and the cosine of these fields, in every frame of any history.
    pub fn with_angles(mut self, names: &[String]) -> Result<Self, Error> {
        let spec = &self.encoding.spec;
        let fields = &spec.observations;
        let mut indices = Vec::new();
        for name in names {
            let named = fields_named(fields, name);
            let refusal = |reason: String| {
                Err(Error::option(format!("`angle` names `{}`, {reason}", name.escape_debug())))
            };
            if spec.image.is_some() {
                return refusal("but the observation is a picture".into());
            } else if named.is_empty() && !fields_named(&spec.privileged, name).is_empty() {
                return refusal("which is privileged, so that the policy does not read it".into());
            } else if named.is_empty() {
                let hint = suggestion(name, fields.iter().map(|field| &field.name));
                return refusal(format!("which {} does not observe; {hint}", spec.id));
            }
            indices.extend(named);
        }
        indices.sort_unstable();
        indices.dedup();
        let [width, _] = self.encoding.widths();
        for frame in 0..self.encoding.observations {
            for &index in &indices {
                let feature =
                    frame * width + fields[..index].iter().map(|field| field.domain.width()).sum::<usize>();
                self.angles.push(Angle { feature, radians: radians_in(&fields[index])? });
                // A wrapper's rescaling or clip would hide the whole turns.
                if let Some(affine) = self.inputs.get_mut(feature) {
                    *affine = Affine::IDENTITY;
                }
            }
        }
        Ok(self)
    }
}

fn radians_in(field: &Field) -> Result<f64, Error> {
    let refusal = |reason: String| Err(Error::option(format!("`angle` names `{}`, {reason}", field.name)));
    match field.unit.to_lowercase().as_str() {
        _ if field.domain.choices().is_some() => refusal("which is discrete".into()),
        "" | "rad" | "radian" | "radians" => Ok(1.0),
        "deg" | "degree" | "degrees" | "°" => Ok(TAU / 360.0),
        "rev" | "turn" | "turns" => Ok(TAU),
        _ => refusal(format!("whose unit is [{}], and must be rad, deg or turn", field.unit)),
    }
}

/// Puts each angle's sine in the place of its feature, and adds the cosines. Each gets an origin that its frames share.
pub(super) fn describe(angles: &[Angle], fields: &mut Vec<Field>, origins: &mut Vec<usize>) {
    let features = fields.len();
    for &Angle { feature, .. } in angles {
        let [sine, cosine] = ["sin", "cos"]
            .map(|kind| Field::continuous(&format!("{kind} {}", fields[feature].name), "", -1.0, 1.0));
        fields[feature] = sine;
        fields.push(cosine);
        let oldest = angles.iter().position(|other| origins[other.feature] == origins[feature]);
        origins.push(features + oldest.expect("it finds itself"));
    }
}

pub(super) fn split(angles: &[Angle], features: &mut [f32], cosines: &mut [f32]) {
    for (&Angle { feature, radians }, cosine) in angles.iter().zip(cosines) {
        let pair: [f64; 2] = libm::sincos(f64::from(features[feature]) * radians).into();
        [features[feature], *cosine] = pair.map(|value| value as f32);
    }
}
