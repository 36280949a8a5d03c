//! The C macros that describe a policy's interface, and the rules that keep users' names from becoming code.

use std::collections::HashSet;
use std::fmt::{self, Write};

use policy_runtime::internal::{Field, Model, PixelFormat};

use crate::fields::accepted_ranges;

/// A field, with the name that its macros end in.
pub(super) struct NamedField<'a> {
    pub name: String,
    pub index: u32,
    pub field: Field<'a>,
}

impl NamedField<'_> {
    /// Returns the field's own name and its unit, as the text of a comment.
    pub(super) fn description(&self) -> String {
        match self.field.unit {
            "" => comment(self.field.name),
            unit => format!("{}, in {}", comment(self.field.name), comment(unit)),
        }
    }
}

/// What a field is called whose name has no ASCII letter or digit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nameless {
    /// The C library's header leaves the name empty.
    Empty,
    ByIndex,
}

/// Gives each field of one side a name that no other has.
pub(super) fn named<'a>(
    side: &str,
    nameless: Nameless,
    fields: impl Iterator<Item = Field<'a>>,
) -> Vec<NamedField<'a>> {
    let (mut taken, mut next) = (HashSet::new(), 0);
    let name = |field: Field<'a>| {
        let index = next;
        next += field.count;
        let mut name = format!("{side}_{}", identifier(field.name).to_uppercase());
        if name.ends_with('_') && nameless == Nameless::ByIndex {
            name += &index.to_string();
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}_{index}");
        }
        NamedField { name, index, field }
    };
    fields.map(name).collect()
}

/// Writes the macros for the period, the hashes, any picture's shape, and the fields. Each starts with `prefix`.
pub(super) fn write_interface(
    out: &mut String,
    prefix: &str,
    nameless: Nameless,
    model: &Model,
) -> fmt::Result {
    let period = model.interface.period();
    if period.is_zero() {
        writeln!(
            out,
            "/* The control period is unknown: --period states it, when training or importing. */"
        )?;
    } else {
        writeln!(out, "#define {prefix}_PERIOD_MICROSECONDS {}", period.as_micros())?;
    }
    writeln!(out, "#define {prefix}_FINGERPRINT {:#010x}u", model.interface.fingerprint())?;
    writeln!(out, "#define {prefix}_CRC {:#010x}u", model.crc)?;
    if let Some(PixelFormat { planes, height, width, channels, .. }) = model.pixel_format() {
        writeln!(out, "\n/* An observation is a picture: [PLANES][HEIGHT][WIDTH][CHANNELS]. */")?;
        for (name, size) in [("PLANES", planes), ("HEIGHT", height), ("WIDTH", width), ("CHANNELS", channels)]
        {
            writeln!(out, "#define {prefix}_{name} {size}")?;
        }
    }
    writeln!(out, "\n/* Each field's index in an observation, and its choices or its fixed-point scale. */")?;
    writeln!(out, "/* A value below its LOW or above its HIGH is clamped, and counted. */")?;
    for (field, range) in
        named("IN", nameless, model.interface.observations()).iter().zip(accepted_ranges(model))
    {
        write_field(out, prefix, field, range)?;
    }
    writeln!(
        out,
        "\n/* Each field's index in an action, and its choices or its fixed-point scale and its limits. */"
    )?;
    for field in named("OUT", nameless, model.interface.actions()) {
        write_field(out, prefix, &field, [field.field.low, field.field.high])?;
    }
    Ok(())
}

fn write_field(out: &mut String, prefix: &str, named: &NamedField, range: [f32; 2]) -> fmt::Result {
    let NamedField { name, index, field } = named;
    writeln!(out, "#define {prefix}_{name} {index} /* {} */", named.description())?;
    if field.choices == 0 {
        writeln!(out, "#define {prefix}_FRACTION_BITS_{name} {}", field.fraction_bits)?;
        for (end, bound) in ["LOW", "HIGH"].into_iter().zip(range).filter(|(_, bound)| bound.is_finite()) {
            writeln!(out, "#define {prefix}_{end}_{name} ({bound:?}f)")?;
        }
    } else {
        writeln!(out, "#define {prefix}_CHOICES_{name} {}", field.choices)?;
    }
    if field.count != 1 {
        writeln!(out, "#define {prefix}_COUNT_{name} {}", field.count)?;
    }
    Ok(())
}

/// Joins the text's runs of ASCII letters and digits with underscores.
pub(super) fn identifier(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// Escapes a text so that it cannot end a C comment, or its line.
pub(super) fn comment(text: &str) -> String {
    text.replace('*', "·").escape_debug().to_string()
}
