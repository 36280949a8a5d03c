//! Fills in the library's files.

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use policy_runtime::internal::Model;
use serde::Serialize;

use super::constants::{Item, Number};
use super::kernels::amalgamate;
use super::layers::Program;
use crate::export::macros::{NamedField, Nameless, named, write_interface};

/// Each file has its path, where `NAME` stands for the library's, and its template.
const FILES: [(&str, &str); 11] = [
    ("src/NAME.h", include_str!("templates/policy.h")),
    ("src/NAME.c", include_str!("templates/policy.c")),
    ("library.properties", include_str!("templates/library.properties")),
    ("library.json", include_str!("templates/library.json")),
    ("idf_component.yml", include_str!("templates/idf_component.yml")),
    ("CMakeLists.txt", include_str!("templates/CMakeLists.txt")),
    ("zephyr/module.yml", include_str!("templates/module.yml")),
    ("examples/ControlLoop/ControlLoop.ino", include_str!("templates/ControlLoop.ino")),
    ("examples/Link/Link.ino", include_str!("templates/Link.ino")),
    ("examples/Link/NAME_link.h", include_str!("templates/link.h")),
    ("examples/Link/NAME_link.c", include_str!("templates/link.c")),
];

/// An AVR's ordinary loads reach 64 KiB of flash, some of which the rest of the program needs.
const MAX_AVR_BYTES: usize = 60 << 10;

/// What the examples say about a field.
#[derive(Serialize)]
struct FieldView {
    name: String,
    description: String,
    is_array: bool,
}

fn views(fields: Vec<NamedField>) -> Serde<Vec<FieldView>> {
    let view = |named: NamedField| FieldView {
        description: named.description(),
        is_array: named.field.count != 1,
        name: named.name,
    };
    Serde(fields.into_iter().map(view).collect())
}

/// Returns each file's path and text. `name` is a valid identifier.
pub(super) fn render(model: &Model, name: &str) -> Result<Vec<(String, String)>> {
    let prefix = name.to_uppercase();
    let mut interface = String::new();
    write_interface(&mut interface, &prefix, Nameless::ByIndex, model)?;

    let Program { mut kernels, mut constants, statements } = Program::new(model, &prefix)?;
    let mut vectors = Vec::<i32>::new();
    for vector in model.test_vectors() {
        vectors.extend(vector.observation.iter().chain(vector.action));
        vectors.push(vector.scratch_checksum as i32);
    }
    constants.array("test_vectors".into(), &Item("int32_t", &[Number::I32]), bytemuck::cast_slice(&vectors));
    kernels.extend((!vectors.is_empty()).then_some("checksum"));

    let fields: Vec<_> = model.interface.observations().collect();
    let scales = fields.chunk_by(|first, second| first.fraction_bits == second.fraction_bits);
    let scales = scales.map(|run| (run.iter().map(|field| field.count).sum::<u32>(), run[0].fraction_bits));
    let values = context! {
        name,
        NAME => prefix,
        interface => interface.trim_end(),
        inputs => model.inputs(),
        outputs => model.outputs(),
        choices => model.mask_length(),
        scratch => 4 * model.scratch_quads(),
        vectors => model.test_vectors().count(),
        fits_avr => constants.bytes <= MAX_AVR_BYTES,
        has_argmax => kernels.contains(&"argmax"),
        has_noise => kernels.contains(&"noise"),
        kernels => amalgamate(kernels).trim_end(),
        constants => constants.text.trim_end(),
        statements => Serde(statements),
        observations => views(named("IN", Nameless::ByIndex,  model.interface.observations())),
        actions => views(named("OUT", Nameless::ByIndex,  model.interface.actions())),
        scales => Serde(scales.collect::<Vec<_>>()),
    };

    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    let file = |(path, template): (&str, &str)| {
        Ok((path.replace("NAME", name), templates.render_str(template, values.clone())?))
    };
    FILES.into_iter().map(file).collect()
}
