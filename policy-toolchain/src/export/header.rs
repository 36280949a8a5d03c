//! Writes a policy as a C header: its bytes, its sizes and its fields' names.

use std::fmt::Write;

use anyhow::Result;

use super::macros::{Nameless, comment, identifier, write_interface};
use crate::error::Error;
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
    let mut upper = identifier(name).to_uppercase();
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
    write_interface(&mut out, &upper, Nameless::Empty, &model)?;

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
