//! Measures what a dense network costs as a plain float loop in C.

use policy_toolchain::PolicyFile;

use crate::source::Platform;
use crate::{Workshop, repository};

/// Returns the layer widths from the inputs to the outputs, if the network is a chain of dense layers.
///
/// A file pads each width to a multiple of four. The first and last widths leave that padding out, but a
/// hidden width includes it, and so may be up to three too large.
pub fn dense_widths(file: &PolicyFile) -> Option<Vec<usize>> {
    let (mut inputs, mut hidden, mut outputs) = (0, Vec::new(), 0);
    for layer in file.model().layers() {
        match layer.kind().to_string().as_str() {
            "input" | "onehot" => inputs += layer.outputs as usize,
            "dense8" | "dense16" => hidden.push(layer.outputs as usize),
            "argmax" | "output" => outputs += layer.inputs as usize,
            "table" | "noise" => {}
            _ => return None,
        }
    }
    Some([&[inputs], hidden.split_last()?.1, &[outputs]].concat())
}

/// Counts the float loop's instructions, built with `-Ofast -funroll-loops`. The loop has no input scaling, no head,
/// and only ReLU.
pub fn float_loop_instructions(platform: &Platform, widths: &[usize]) -> u32 {
    let workshop = Workshop::default();
    let list = widths.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let parameters: usize = widths.array_windows().map(|[inputs, outputs]| (inputs + 1) * outputs).sum();
    let flags = format!("-std=gnu99 -Ofast -funroll-loops -DWIDTHS={list} -DPARAMETERS={parameters}");
    platform.count(&platform.build(&workshop, &[repository("tests/peers/float_loop.c")], &flags), "act")
}
