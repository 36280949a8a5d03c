//! Joins the kernels' C files into one text.

use std::collections::HashSet;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("kernels/", $name, ".c")))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "add",
    "affine",
    "argmax",
    "arithmetic",
    "block",
    "call",
    "checksum",
    "convolve",
    "copy",
    "dense16",
    "dense16/armv6m",
    "dense16/avr",
    "dense16/dsp",
    "dense16/helium",
    "dense16/mac16",
    "dense16/portable",
    "dense16/tiles",
    "dense8",
    "dense8/armv6m",
    "dense8/avr",
    "dense8/dsp",
    "dense8/helium",
    "dense8/mac16",
    "dense8/portable",
    "dense8/tiles",
    "frames",
    "gates",
    "gather",
    "grouped",
    "gru",
    "history",
    "input",
    "lstm",
    "modulate",
    "multiply",
    "noise",
    "norm",
    "onehot",
    "output",
    "phase",
    "pixels",
    "platform",
    "pool",
    "random",
    "row",
    "table",
    "window",
];

/// Every policy needs these, and the other files take them for granted.
const BASE: [&str; 3] = ["platform", "arithmetic", "call"];

/// Returns the text of these kernels, with each file that they include put in its first place.
pub(super) fn amalgamate<'a>(kernels: impl IntoIterator<Item = &'a str>) -> String {
    let (mut text, mut included) = (String::new(), HashSet::new());
    for name in BASE.into_iter().chain(kernels) {
        if !included.contains(name) {
            text.push('\n');
            include(name, &mut text, &mut included);
        }
    }
    text.replace("\n\n\n", "\n\n")
}

fn include(name: &str, text: &mut String, included: &mut HashSet<&'static str>) {
    let &(name, file) = FILES.iter().find(|(known, _)| *known == name).expect("every kernel is listed");
    if !included.insert(name) {
        return;
    }
    for line in file.lines() {
        match line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix(".c\"")) {
            Some(other) => include(other, text, included),
            None => text.extend([line, "\n"]),
        }
    }
}
