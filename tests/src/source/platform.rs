//! The compilers and the emulators that C programs are tested with. `tests/c` has their boards.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use policy_toolchain::internal::{CHIPS, Chip};

use crate::{Workshop, built, repository, succeed};

/// This is the first Clang that can build for Xtensa's MAC16.
pub const CLANG: &str = "clang-22";
/// Clang refuses the ESP32's name, so its IR goes through this. QEMU's de212 lacks the options that are left out, and
/// register windows would need handlers for their overflow.
const ESP32_BACKEND: &str = "llc-22 -mcpu=esp32 -mattr=-windowed,-fp,-mul32high,-dfpaccel,-bool";
/// The backend's own objects have literals that are not aligned.
const ESP32_ASSEMBLER: &str = "llvm-mc-22 --triple=xtensa -mcpu=esp32 -filetype=obj";
const SANITIZERS: &str = "-fsanitize=address,undefined -fno-sanitize-recover=all";
const BARE: &str = "-nostdlib -Wl,--gc-sections";

#[derive(Clone, Copy)]
enum Machine {
    Host,
    Board(&'static Chip),
    /// QEMU's `sim` machine, with this CPU.
    Xtensa(&'static str),
    /// An Arduino Mega, whose 8 KiB of RAM hold larger policies than an Uno's.
    Avr,
}

/// A compiler, and the machine that runs what it makes.
pub struct Platform {
    /// The core's name, and the compiler's if that is not GCC.
    pub name: String,
    /// The source must choose the kernel of this name.
    pub kernel: &'static str,
    compiler: String,
    linker: String,
    machine: Machine,
}

fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

impl Platform {
    /// Returns GCC and Clang for this machine, with both sanitizers, and then GCC with the portable loops.
    pub fn hosts() -> [Self; 3] {
        let hosts =
            [("gcc", "", "c-tiles"), (CLANG, "", "c-tiles"), ("gcc", "-DPOLICY_PORTABLE", "c-portable")];
        hosts.map(|(name, choice, kernel)| {
            let linker = format!("{name} {SANITIZERS}");
            let compiler = format!("{linker} {choice}");
            Self { name: format!("{name} {choice}"), kernel, compiler, linker, machine: Machine::Host }
        })
    }

    /// Returns the runtime's cores with GCC, three of them with Clang, and then the cores that only C source runs on.
    pub fn chips() -> Vec<Self> {
        let mut all: Vec<Self> = CHIPS.iter().map(Self::board).collect();
        for core in ["cortex-m0", "cortex-m4", "cortex-m55"] {
            let gcc = Self::board(Chip::named(core).unwrap());
            let compiler =
                gcc.compiler.replace("arm-none-eabi-gcc", &format!("{CLANG} --target=arm-none-eabi"));
            all.push(Self { name: format!("{core} clang"), compiler, ..gcc });
        }
        let (gcc, headers) = ("xtensa-lx106-elf-gcc -ffreestanding", repository("tests/c/esp32"));
        let clang = format!("{CLANG} --target=xtensa -ffreestanding -emit-llvm -I{}", headers.display());
        for (name, kernel, compiler, cpu) in
            [("esp8266", "c-tiles", gcc, "lx106"), ("esp32", "c-mac16", &clang, "de212")]
        {
            let linker = format!("{gcc} {BARE} -Wl,--no-relax");
            all.push(Self {
                name: name.into(),
                kernel,
                compiler: compiler.into(),
                linker,
                machine: Machine::Xtensa(cpu),
            });
        }
        let gcc = String::from("avr-gcc -mmcu=atmega2560");
        all.push(Self {
            name: "avr".into(),
            kernel: "c-avr",
            compiler: gcc.clone(),
            linker: gcc,
            machine: Machine::Avr,
        });
        all
    }

    /// Returns the one of [`Self::chips`] that has this name.
    pub fn named(name: &str) -> Self {
        Self::chips().into_iter().find(|platform| platform.name == name).expect(name)
    }

    /// Links newlib too, for a peer that needs it. Only the Arm compiler has one.
    pub fn with_newlib(self) -> Self {
        Self { linker: self.linker.replace("-nostdlib", "-nostartfiles"), ..self }
    }

    fn board(chip: &'static Chip) -> Self {
        let arm = |abi| format!("arm-none-eabi-gcc -mthumb -mcpu={} -mfloat-abi={abi}", chip.name);
        let (gcc, kernel) = match chip.name {
            "riscv32" => ("riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32".into(), "c-tiles"),
            "cortex-m0" => (arm("soft"), "c-armv6m"),
            "cortex-m3" => (arm("soft"), "c-tiles"),
            "cortex-m55" => (arm("hard"), "c-helium"),
            _ => (arm("hard"), "c-dsp"),
        };
        let (compiler, linker) = (format!("{gcc} -ffreestanding"), format!("{gcc} {BARE}"));
        Self { name: chip.name.into(), kernel, compiler, linker, machine: Machine::Board(chip) }
    }

    /// Builds a program in the workshop, which may hold the library `net`. Only the compiler's own routines are linked.
    pub fn build(&self, workshop: &Workshop, sources: &[PathBuf], flags: &str) -> PathBuf {
        // This installs the compilers, if xtask has not.
        built("");
        let (board, memory) = match self.machine {
            Machine::Host => ("host", None),
            Machine::Board(chip) => {
                let family = if chip.name == "riscv32" { "riscv" } else { "arm" };
                (family, Some(format!("firmware/memory/{}.x", chip.board)))
            }
            Machine::Xtensa(_) => ("xtensa", Some("tests/c/boards/xtensa.x".into())),
            Machine::Avr => ("avr", None),
        };
        let board = repository(&format!("tests/c/boards/{board}.c"));
        let (mut linker, program) = (command(&self.linker), workshop.path("program.elf"));
        for (index, source) in sources.iter().enumerate() {
            linker.arg(self.compile(workshop, source, flags, &index.to_string()));
        }
        linker.arg(self.compile(workshop, &board, "-Os", "board"));
        for script in memory.iter().flat_map(|memory| [memory, "tests/c/boards/sections.ld"]) {
            linker.arg("-T").arg(repository(script));
        }
        succeed(
            linker
                .args(self.linker.contains("-nostartfiles").then_some("-lm"))
                .args(["-lgcc", "-o"])
                .arg(&program),
        );
        program
    }

    fn compile(&self, workshop: &Workshop, source: &Path, flags: &str, name: &str) -> PathBuf {
        let object = workshop.path(&format!("{name}.o"));
        let is_ir = self.compiler.contains("-emit-llvm");
        let mut compiler = match self.machine {
            // LLVM cannot assemble the board's simulator calls.
            Machine::Xtensa(_) if name == "board" => command(&self.linker),
            _ => command(&self.compiler),
        };
        for folder in [workshop.path(""), workshop.path("net/src"), repository("tests/c")] {
            compiler.arg("-I").arg(folder);
        }
        compiler
            .args(["-ffreestanding", "-ffunction-sections", "-fdata-sections"])
            .args(flags.split_whitespace());
        succeed(compiler.arg("-c").arg(source).arg("-o").arg(&object));
        if is_ir && name != "board" {
            let assembly = object.with_extension("s");
            succeed(command(ESP32_BACKEND).arg(&object).arg("-o").arg(&assembly));
            succeed(command(ESP32_ASSEMBLER).arg(assembly).arg("-o").arg(&object));
        }
        object
    }

    fn emulator(&self, program: &Path) -> Command {
        let mut emulator = match self.machine {
            Machine::Host => Command::new(program),
            Machine::Board(chip) => {
                let mut qemu = chip.qemu(program);
                qemu.args([
                    "-chardev",
                    "stdio,id=out,mux=on",
                    "-serial",
                    "chardev:out",
                    "-semihosting-config",
                    "chardev=out",
                ]);
                qemu
            }
            Machine::Xtensa(cpu) => {
                let mut qemu = command(&format!(
                    "qemu-system-xtensa -M sim -cpu {cpu} -display none -semihosting -device"
                ));
                qemu.arg(format!("loader,file={},cpu-num=0", program.display()));
                qemu
            }
            Machine::Avr => simavr("atmega2560", program),
        };
        // The leak checker cannot run where tracing is forbidden, and the programs never allocate.
        emulator.stdin(Stdio::null()).env("ASAN_OPTIONS", "detect_leaks=0");
        emulator
    }

    /// Runs a program that must succeed, and returns what it printed.
    pub fn run(&self, program: &Path) -> String {
        String::from_utf8(succeed(&mut self.emulator(program)).stdout).unwrap()
    }

    /// Counts the instructions of the first call that `main` makes to `function`, from QEMU's log of each one.
    pub fn count(&self, program: &Path, function: &str) -> u32 {
        let mut qemu = self.emulator(program);
        let mut qemu =
            qemu.args(["-singlestep", "-d", "exec,nochain"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(qemu.stderr.take().unwrap()).lines().map(Result::unwrap);
        let is_in = |line: &String, function: &str| line.rsplit(' ').next() == Some(function);
        let call =
            log.by_ref().skip_while(|line| !is_in(line, function)).take_while(|line| !is_in(line, "main"));
        let count = call.filter(|line| line.starts_with("Trace")).count();
        assert!(
            log.count() > 0 && qemu.wait().unwrap().success(),
            "{}: `{function}` did not return",
            self.name
        );
        count as u32
    }
}

/// Returns a command that runs AVR firmware, with its UART on standard input and output.
pub fn simavr(chip: &str, firmware: &Path) -> Command {
    let mut simavr = Command::new(repository(".tools/simavr"));
    simavr.arg(chip).arg(firmware);
    simavr
}
