//! Measures what a dense network costs as a plain float loop in C.

use std::process::Command;

use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Chip, DEFAULT_CHIP};

use crate::{Workshop, repository, succeed};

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

/// Counts the float loop's instructions on the Cortex-M4, built with `-Ofast -funroll-loops`. The loop has no
/// input scaling, no head, and only ReLU.
pub fn float_loop_instructions(widths: &[usize]) -> u32 {
    let (workshop, example) = (Workshop::default(), repository("firmware/c/example"));
    let list = widths.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let parameters: usize = widths.array_windows().map(|[inputs, outputs]| (inputs + 1) * outputs).sum();
    let flags = format!(
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -Ofast -funroll-loops --specs=nano.specs --specs=rdimon.specs \
         -Wl,--gc-sections -DWIDTHS={list} -DPARAMETERS={parameters} -T"
    );
    let mut compiler = Command::new("arm-none-eabi-gcc");
    compiler.args(flags.split_whitespace()).arg(example.join("mps2.ld"));
    compiler.args([repository("tests/peers/float_loop.c"), example.join("startup.c")]);
    succeed(compiler.arg("-o").arg(workshop.path("loop.elf")));
    let mut qemu = DEFAULT_CHIP.qemu(&workshop.path("loop.elf"));
    let printed = succeed(qemu.args(["-serial", "none"]).args(Chip::counting())).stdout;
    DEFAULT_CHIP.instructions(String::from_utf8(printed).unwrap().trim().parse().unwrap())
}
