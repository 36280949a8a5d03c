//! The one list of cores: how each is built for, emulated and timed.
//!
//! xtask compiles this file too, so it uses nothing but the standard library.

use std::path::Path;
use std::process::Command;

/// A core that has tuned kernels, an emulated board, a firmware image and a C library.
#[derive(Debug, PartialEq)]
pub struct Chip {
    /// `--chip` and `qemu:` take this name, and the firmware image has it too.
    pub name: &'static str,
    /// These microcontrollers have the core, and a user may know them better than it.
    pub examples: &'static str,
    /// Rust builds for this target.
    pub target: &'static str,
    /// This is passed as `-C target-cpu`, where the target alone would not pick the kernels.
    pub cpu: Option<&'static str>,
    /// A second C library is built for this target, for programs that pass floats in the core's own registers.
    pub soft_float_target: Option<&'static str>,
    /// The core whose timing tables model this chip's cycles, if there is one.
    pub timing: Option<Timing>,
    /// The firmware has a feature and a memory map of this name for the emulated board.
    pub board: &'static str,
    /// This QEMU program emulates the chip.
    pub emulator: &'static str,
    /// QEMU gets these arguments.
    machine: &'static str,
    /// The counter that the firmware measures with runs at this rate.
    ticks_per_second: f64,
}

/// A core for which Arm publishes the cycles of each instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Timing {
    CortexM0Plus,
    CortexM3,
    CortexM4,
}

/// The core that costs are given for, unless the user names another.
pub const DEFAULT_CHIP: &Chip = &CORTEX_M4;

const CORTEX_M4: Chip = Chip {
    name: "cortex-m4",
    examples: "STM32F4, STM32G4, nRF52",
    target: "thumbv7em-none-eabihf",
    cpu: None,
    soft_float_target: Some("thumbv7em-none-eabi"),
    timing: Some(Timing::CortexM4),
    board: "mps2",
    emulator: "qemu-system-arm",
    machine: "-M mps2-an386",
    ticks_per_second: 25e6,
};

/// Most entries start from these values.
const ARM: Chip = Chip { soft_float_target: None, timing: None, ..CORTEX_M4 };

/// This is the list of every supported core.
pub const CHIPS: &[Chip] = &[
    Chip {
        name: "cortex-m0",
        examples: "STM32G0, RP2040",
        target: "thumbv6m-none-eabi",
        timing: Some(Timing::CortexM0Plus),
        board: "microbit",
        // QEMU gives it more memory than a micro:bit has, so that it runs whatever the other boards do.
        machine: "-M microbit -global nrf51-soc.flash-size=0x400000 -global nrf51-soc.sram-size=0x100000",
        ticks_per_second: 16e6,
        ..ARM
    },
    Chip {
        name: "cortex-m3",
        examples: "STM32F1",
        target: "thumbv7m-none-eabi",
        timing: Some(Timing::CortexM3),
        machine: "-M mps2-an385",
        ..ARM
    },
    CORTEX_M4,
    Chip { name: "cortex-m7", examples: "STM32F7, STM32H7, Teensy 4", machine: "-M mps2-an500", ..ARM },
    Chip {
        name: "cortex-m33",
        examples: "STM32U5, RP2350",
        target: "thumbv8m.main-none-eabihf",
        board: "mps2-an505",
        machine: "-M mps2-an505",
        ticks_per_second: 20e6,
        ..ARM
    },
    Chip {
        name: "cortex-m55",
        examples: "STM32N6",
        target: "thumbv8m.main-none-eabihf",
        cpu: Some("cortex-m55"),
        board: "mps3-an547",
        machine: "-M mps3-an547",
        ..ARM
    },
    Chip {
        name: "riscv32",
        examples: "ESP32-C3, ESP32-C6",
        target: "riscv32imc-unknown-none-elf",
        board: "virt",
        emulator: "qemu-system-riscv32",
        machine: "-M virt -bios none -cpu rv32,a=off,f=off,d=off",
        ticks_per_second: 10e6,
        ..ARM
    },
];

/// Under `-icount`, each instruction takes two to this power in nanoseconds. Several ticks for each
/// make the count exact.
const ICOUNT_SHIFT: u32 = 10;

impl Chip {
    /// Returns the core of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.name == name)
    }

    /// Returns the cores whose cycles are modelled.
    pub fn timed() -> impl Iterator<Item = &'static Self> {
        CHIPS.iter().filter(|chip| chip.timing.is_some())
    }

    /// Returns the folder of its C library.
    pub fn library_folder(&self) -> String {
        self.cpu.map_or(self.target.into(), |cpu| format!("{}-{cpu}", self.target))
    }

    /// Returns the command that runs `image`, with its log on standard output.
    pub fn qemu(&self, image: &Path) -> Command {
        let mut qemu = Command::new(self.emulator);
        qemu.args(self.machine.split(' ')).arg("-kernel").arg(image);
        qemu.args(["-display", "none", "-monitor", "none", "-semihosting-config", "enable=on,target=native"]);
        qemu
    }

    /// Returns the arguments that make QEMU's clock advance by the instruction.
    pub fn counting() -> [String; 2] {
        ["-icount".into(), format!("shift={ICOUNT_SHIFT},sleep=off")]
    }

    /// Returns how many instructions ran while the counter advanced by `ticks`, when QEMU is [counting](Self::counting).
    pub fn instructions(&self, ticks: u32) -> u32 {
        (f64::from(ticks) / self.ticks_per_second * 1e9 / f64::from(1 << ICOUNT_SHIFT)).round() as u32
    }
}
