//! What firmware depends on: the fields that go in and come out, and how often.

use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::format::{checksum, varint};

#[derive(Serialize, Deserialize, Clone, Copy)]
pub(crate) struct Outline {
    #[serde(deserialize_with = "varint")]
    pub period_seconds: u32,
    #[serde(deserialize_with = "varint")]
    pub period_nanoseconds: u32,
    #[serde(deserialize_with = "varint")]
    pub observation_fields: u32,
    #[serde(deserialize_with = "varint")]
    pub action_fields: u32,
}

/// One named part of an observation or an action.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    /// What firmware and CSV files know it by.
    pub name: &'a str,
    /// Its unit, or nothing.
    pub unit: &'a str,
    /// How many values it has: one, unless it is an array.
    #[serde(deserialize_with = "varint")]
    pub count: u32,
    /// A fixed-point value counts steps of 2^-`fraction_bits`.
    pub fraction_bits: u8,
    /// The number of indices of a discrete field, and zero for a continuous one.
    #[serde(deserialize_with = "varint")]
    pub choices: u32,
    /// The space's lower bound, which may be infinite.
    pub low: f32,
    /// The space's upper bound, which may be infinite.
    pub high: f32,
}

/// An outline followed by its fields, in postcard.
#[derive(Clone, Copy)]
pub struct Interface<'a>(pub(crate) &'a [u8]);

/// The numbers of values in an observation, in an action and in a mask.
pub(crate) struct Totals {
    pub inputs: u32,
    pub outputs: u32,
    pub choices: u32,
}

impl<'a> Interface<'a> {
    /// Stays the same across retraining and across network sizes.
    pub fn fingerprint(&self) -> u32 {
        checksum(self.0)
    }

    /// The time between two actions, or zero where there is none.
    pub fn period(&self) -> Duration {
        self.outline().map_or(Duration::ZERO, |(outline, _)| {
            Duration::new(outline.period_seconds.into(), outline.period_nanoseconds)
        })
    }

    /// The fields that go in, in order.
    pub fn observations(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let (observations, fields) = self.fields();
        fields.take(observations)
    }

    /// The fields that come out, in order.
    pub fn actions(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let (observations, fields) = self.fields();
        fields.skip(observations)
    }

    /// Reads every field, which shows that the bytes are well formed.
    pub(crate) fn totals(&self) -> Option<Totals> {
        let (outline, mut rest) = self.outline()?;
        let mut totals = Totals { inputs: 0, outputs: 0, choices: 0 };
        for index in 0..outline.observation_fields.checked_add(outline.action_fields)? {
            let field = next_field(&mut rest)?;
            if index < outline.observation_fields {
                totals.inputs = totals.inputs.checked_add(field.count)?;
            } else {
                totals.outputs = totals.outputs.checked_add(field.count)?;
                totals.choices = totals.choices.checked_add(field.count.checked_mul(field.choices)?)?;
            }
        }
        rest.is_empty().then_some(totals)
    }

    fn outline(&self) -> Option<(Outline, &'a [u8])> {
        postcard::take_from_bytes(self.0).ok()
    }

    /// How many fields are observations, and every field.
    fn fields(&self) -> (usize, impl Iterator<Item = Field<'a>> + use<'a>) {
        let (observations, mut rest) =
            self.outline().map_or((0, &[][..]), |(outline, rest)| (outline.observation_fields, rest));
        (observations as usize, core::iter::from_fn(move || next_field(&mut rest)))
    }
}

fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<Field<'a>> {
    let (field, rest) = postcard::take_from_bytes::<Field>(bytes).ok()?;
    *bytes = rest;
    (field.fraction_bits < 32).then_some(field)
}
