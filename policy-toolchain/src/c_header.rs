//! Writes a policy as a C header: its bytes, its sizes and its fields' names.

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::Result;
use policy_runtime::internal::{Field, PixelFormat};

use crate::error::Error;
use crate::fields::accepted_ranges;
use crate::file::PolicyFile;

const WORDS_PER_LINE: usize = 8;

/// Returns the C header that `policy export --c` writes. Every identifier starts with `name`, made valid for C.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/LunarLander-v2.policy");
/// let file = policy_toolchain::PolicyFile::read(path)?;
/// let header = policy_toolchain::export_c_header(&file, "lander")?;
/// assert!(header.contains("#define LANDER_INPUTS 8"));
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn export_c_header(file: &PolicyFile, name: &str) -> Result<String, Error> {
    Ok(header(file, name)?)
}

fn header(file: &PolicyFile, name: &str) -> Result<String> {
    let model = file.model();
    let spec = file.spec();
    let mut upper = identifier(name);
    if !upper.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        upper.insert_str(0, "MODEL_");
    }
    let mut out = String::new();
    let subject = if spec.id.is_empty() { String::new() } else { format!(" for {}", comment(&spec.id)) };
    writeln!(out, "/* A policy{subject}, written by `policy export --c`. Load it with policy.h. */")?;
    writeln!(out, "#ifndef {upper}_EXPORT_H\n#define {upper}_EXPORT_H\n\n#include <stdint.h>\n")?;
    writeln!(out, "#define {upper}_INPUTS {}", model.inputs())?;
    writeln!(out, "#define {upper}_OUTPUTS {}", model.outputs())?;
    writeln!(out, "#define {upper}_MEMORY_BYTES {} /* for policy_load */", file.c_memory_bytes())?;
    writeln!(out, "#define {upper}_RAM_BYTES {} /* that memory and a policy_t */", file.ram_bytes())?;
    if spec.period.is_zero() {
        writeln!(
            out,
            "/* The control period is unknown: --period states it, when training or importing. */"
        )?;
    } else {
        writeln!(out, "#define {upper}_PERIOD_MICROSECONDS {}", spec.period.as_micros())?;
    }
    writeln!(out, "#define {upper}_FINGERPRINT {:#010x}u", model.interface.fingerprint())?;
    writeln!(out, "#define {upper}_CRC {:#010x}u", model.crc)?;
    if let Some(PixelFormat { planes, height, width, channels, .. }) = model.pixel_format() {
        writeln!(out, "\n/* An observation is a picture: [PLANES][HEIGHT][WIDTH][CHANNELS]. */")?;
        for (name, size) in [("PLANES", planes), ("HEIGHT", height), ("WIDTH", width), ("CHANNELS", channels)]
        {
            writeln!(out, "#define {upper}_{name} {size}")?;
        }
    }
    for (title, side, fields, ranges) in [
        ("an observation", "IN", model.interface.observations().collect(), accepted_ranges(&model)),
        ("an action", "OUT", model.interface.actions().collect::<Vec<_>>(), Vec::new()),
    ] {
        writeln!(out, "\n/* Each field's index in {title}, and its choices or its fixed-point scale. */")?;
        if !ranges.is_empty() {
            writeln!(out, "/* A value below its LOW or above its HIGH is clamped, and counted. */")?;
        }
        write_fields(&mut out, &upper, side, &fields, &ranges)?;
    }

    let words: &[u32] = bytemuck::cast_slice(file.bytes());
    writeln!(
        out,
        "\n/* As words, so that it is aligned. Each source file that uses this has its own copy. */"
    )?;
    writeln!(out, "static const uint32_t {}_file[{}] = {{", upper.to_lowercase(), words.len())?;
    for line in words.chunks(WORDS_PER_LINE) {
        writeln!(out, " {}", line.iter().map(|word| format!(" {word:#010x},")).collect::<String>())?;
    }
    writeln!(out, "}};\n\n#endif")?;
    Ok(out)
}

fn write_fields(
    out: &mut String,
    prefix: &str,
    side: &str,
    fields: &[Field],
    ranges: &[[f32; 2]],
) -> Result<()> {
    let (mut taken, mut index) = (HashSet::new(), 0);
    for (place, field) in fields.iter().enumerate() {
        let mut name = format!("{side}_{}", identifier(field.name));
        while !taken.insert(name.clone()) {
            write!(name, "_{index}")?;
        }
        let unit =
            if field.unit.is_empty() { String::new() } else { format!(", in {}", comment(field.unit)) };
        writeln!(out, "#define {prefix}_{name} {index} /* {}{unit} */", comment(field.name))?;
        match field.choices {
            0 => writeln!(out, "#define {prefix}_FRACTION_BITS_{name} {}", field.fraction_bits)?,
            choices => writeln!(out, "#define {prefix}_CHOICES_{name} {choices}")?,
        }
        if let (0, Some([low, high])) = (field.choices, ranges.get(place)) {
            writeln!(
                out,
                "#define {prefix}_LOW_{name} ({low:?}f)\n#define {prefix}_HIGH_{name} ({high:?}f)"
            )?;
        }
        if field.count != 1 {
            writeln!(out, "#define {prefix}_COUNT_{name} {}", field.count)?;
        }
        index += field.count;
    }
    Ok(())
}

fn identifier(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_uppercase()
}

/// Escapes a text so that it cannot end a C comment, or its line.
fn comment(text: &str) -> String {
    text.replace('*', "·").escape_debug().to_string()
}
