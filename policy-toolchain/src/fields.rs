//! Fields as a file stores them, where an array is one field with a count, and the ranges that it accepts for them.

use policy_runtime::internal::Field as Stored;
use policy_runtime::internal::{Model, Number};
use simulator::Field;

/// Returns for each observed value the fixed-point range outside which the policy clamps it. A discrete value's
/// range is its choices.
pub fn fixed_ranges(model: &Model) -> Vec<[i32; 2]> {
    let own = |field: Stored| (0..field.count).map(move |_| [0, field.choices as i32 - 1]);
    let mut ranges: Vec<[i32; 2]> = model.interface.observations().flat_map(own).collect();
    for (values, format) in model.pictures() {
        ranges[values].fill([format.low, format.high]);
    }
    for (index, scaling) in model.input_scalings() {
        ranges[index] = [scaling.low, scaling.high];
    }
    ranges
}

/// Returns for each observed field, in its units, the range outside which the policy clamps it. An array gets the
/// range that all of its values share.
pub fn accepted_ranges(model: &Model) -> Vec<[f32; 2]> {
    let mut ranges = fixed_ranges(model).into_iter();
    let shared = |field: Stored| {
        let own = ranges.by_ref().take(field.count as usize);
        let ends = own.fold([i32::MIN, i32::MAX], |[low, high], own| [low.max(own[0]), high.min(own[1])]);
        ends.map(|end| f32::from_fixed(end, field.fraction_bits.into()))
    };
    model.interface.observations().map(shared).collect()
}

/// Returns one field for each value of a stored one. The values of an array are named `name[i]`.
pub(crate) fn spelled_out(stored: Stored) -> impl Iterator<Item = Field> {
    (0..stored.count).map(move |index| {
        let name =
            if stored.count == 1 { stored.name.to_owned() } else { format!("{}[{index}]", stored.name) };
        let mut field = Field::continuous(&name, stored.unit, stored.low, stored.high);
        if stored.choices > 0 {
            field.domain = Field::discrete(&name, stored.choices).domain;
        }
        field.with_fraction_bits(stored.fraction_bits)
    })
}

/// Converts fields to their stored form, in which `name[i]` become one array if `joins_arrays` is set.
/// Joining changes the fingerprint, which deployed firmware for a vector policy depends on.
pub(crate) fn stored(mut fields: &[Field], joins_arrays: bool) -> Vec<Stored<'_>> {
    let mut all = Vec::new();
    while let Some(first) = fields.first() {
        let (low, high) = first.domain.bounds();
        let choices = first.domain.choices().unwrap_or(0);
        let fraction_bits = first.fraction_bits;
        let mut field =
            Stored { name: &first.name, unit: &first.unit, count: 1, fraction_bits, choices, low, high };
        if let Some(name) = first.name.strip_suffix("[0]").filter(|_| joins_arrays) {
            let longest = Stored { name, count: fields.len().max(2) as u32, ..field };
            // A file's scales are all declared, whether or not these are.
            let is_same = |(spelled, field): &(Field, &Field)| {
                *spelled == (*field).clone().with_fraction_bits(field.fraction_bits)
            };
            let count = spelled_out(longest).zip(fields).take_while(is_same).count();
            field = if count > 1 { Stored { count: count as u32, ..longest } } else { field };
        }
        fields = &fields[field.count as usize..];
        all.push(field);
    }
    all
}
