//! Installs the compilers and the emulators that exported C source is tested with.

use std::process::Command;

use anyhow::Result;

use crate::packages::{self, ARM_GCC, Package};
use crate::shell::{Run, root};

const PACKAGES: [&Package; 7] = [
    &ARM_GCC,
    &Package { proof: "clang-22", debian: "clang-22 libclang-rt-22-dev", homebrew: "llvm@22" },
    &Package { proof: "llc-22", debian: "llvm-22", homebrew: "llvm@22" },
    &Package {
        proof: "riscv64-unknown-elf-gcc",
        debian: "gcc-riscv64-unknown-elf",
        homebrew: "riscv64-elf-gcc",
    },
    &Package { proof: "xtensa-lx106-elf-gcc", debian: "gcc-xtensa-lx106", homebrew: "xtensa-lx106-elf-gcc" },
    &Package {
        proof: "arduino-builder",
        debian: "arduino-builder arduino-core-avr",
        homebrew: "arduino-builder",
    },
    &Package {
        proof: "/usr/include/simavr/sim_avr.h",
        debian: "libsimavr-dev libelf-dev",
        homebrew: "simavr",
    },
];

/// It also builds `.tools/simavr`, as simavr's own program cannot give a UART any input.
pub fn install() -> Result<()> {
    packages::install(&PACKAGES)?;
    std::fs::create_dir_all(root().join(".tools"))?;
    let flags = "-O2 tests/c/simavr.c -lsimavr -o .tools/simavr";
    Command::new("cc").args(flags.split(' ')).current_dir(root()).run()
}
