//! What a worker says of its environment.

use std::time::Duration;

use serde::Deserialize;

use crate::spec::Argument;
use crate::wrappers::adapter::{Adapter, Affine, Encoding};
use crate::{Field, Image, Spec};

/// JSON has no infinity, and many spaces write the largest float for one.
const UNBOUNDED: f32 = 1e30;

#[derive(Deserialize)]
pub(super) struct Description {
    period: f64,
    /// If there is an image, it takes the place of the observation's fields.
    image: Option<Image>,
    observations: Vec<DescribedField>,
    is_masked: bool,
    actions: Vec<DescribedField>,
    frames: usize,
    padding: Option<Vec<f32>>,
    input_maps: Vec<Affine>,
    action_maps: Vec<Affine>,
    wants_normalizer: bool,
    #[serde(default)]
    are_action_bounds_loose: bool,
    /// A batched simulator has this many copies.
    copies: Option<usize>,
    arguments: Vec<Argument>,
    pub why_not_watched: Option<String>,
}

#[derive(Deserialize)]
struct DescribedField {
    name: String,
    unit: String,
    choices: Option<u32>,
    low: f32,
    high: f32,
    /// The environment may declare a fixed-point scale.
    fraction_bits: Option<u8>,
    /// This scale suits the field's bounds, and is used if none is declared.
    fitting_bits: u8,
    #[serde(default)]
    is_privileged: bool,
}

impl Description {
    pub(super) fn into_adapter(self, id: &str) -> Adapter {
        let [observations, actions] = [self.observations, self.actions]
            .map(|fields| fields.into_iter().map(DescribedField::into_field).collect());
        let [inputs, outputs] = [self.input_maps, self.action_maps].map(|affines| {
            affines
                .into_iter()
                .map(|affine| Affine { low: bound(affine.low), high: bound(affine.high), ..affine })
                .collect()
        });
        let period = Duration::try_from_secs_f64(self.period).unwrap_or_default();
        let spec = match self.image {
            Some(image) => Spec::of_image(id, period, image, actions),
            None => Spec::new(id, period, observations, actions),
        };
        let spec = Spec {
            is_masked: self.is_masked,
            batched_copies: self.copies,
            arguments: self.arguments,
            ..spec
        };
        Adapter {
            encoding: Encoding { spec, observations: self.frames, actions: 0, padding: self.padding },
            inputs,
            angles: Vec::new(),
            actions: outputs,
            wants_normalizer: self.wants_normalizer,
            are_action_bounds_loose: self.are_action_bounds_loose,
        }
    }
}

impl DescribedField {
    fn into_field(self) -> Field {
        let field = match self.choices {
            Some(choices) => Field::discrete(&self.name, choices),
            None => Field {
                fraction_bits: self.fraction_bits.unwrap_or(self.fitting_bits),
                is_scale_declared: self.fraction_bits.is_some(),
                ..Field::continuous(&self.name, &self.unit, bound(self.low), bound(self.high))
            },
        };
        Field { is_privileged: self.is_privileged, ..field }
    }
}

fn bound(value: f32) -> f32 {
    if value.abs() < UNBOUNDED { value } else { f32::INFINITY.copysign(value) }
}
