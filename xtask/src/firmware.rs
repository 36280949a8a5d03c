//! Builds the firmware images and the C libraries, and puts them beside `policy`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::packages::{self, Package};
use crate::shell::{Run, root};
use crate::{host, targets};

const QEMU_ARM: Package = Package { proof: "qemu-system-arm", debian: "qemu-system-arm", homebrew: "qemu" };
const QEMU_RISCV: Package =
    Package { proof: "qemu-system-riscv32", debian: "qemu-system-misc", homebrew: "qemu" };

pub struct Image {
    /// For an emulated core, the name after `qemu:`.
    pub name: &'static str,
    target: &'static str,
    board: &'static str,
    /// The feature that selects those of `programs`, if any does.
    layers: &'static str,
    emulator: Option<&'static Package>,
    /// Those kept besides `link`.
    programs: &'static [&'static str],
}

const fn emulated(
    name: &'static str,
    target: &'static str,
    board: &'static str,
    emulator: &'static Package,
) -> Image {
    Image { name, target, board, layers: "default-layers", emulator: Some(emulator), programs: &["minimal"] }
}

/// `link` runs whatever it is sent. The other programs hold the lander alone.
const EVERY_LAYER: &str = "every-layer";
/// With every layer, the micro:bit's image fits its 48 KiB only so. `no_panic` needs the usual inlining.
const SMALLEST_RUNTIME: &str = r#"--config profile.release.package.policy-runtime.opt-level="z""#;
const HARD_FLOAT: &str = "thumbv7em-none-eabihf";
const SOFT_FLOAT: &str = "thumbv7em-none-eabi";

pub const IMAGES: &[Image] = &[
    emulated("cortex-m0", "thumbv6m-none-eabi", "microbit", &QEMU_ARM),
    emulated("cortex-m3", "thumbv7m-none-eabi", "mps2", &QEMU_ARM),
    Image {
        programs: &["minimal", "control_loop", "footprint_empty", "footprint_lander"],
        ..emulated("cortex-m4", HARD_FLOAT, "mps2", &QEMU_ARM)
    },
    Image {
        layers: "",
        programs: &["footprint_lander"],
        ..emulated("cortex-m4-lean", HARD_FLOAT, "mps2", &QEMU_ARM)
    },
    Image {
        layers: EVERY_LAYER,
        programs: &["footprint_lander"],
        ..emulated("cortex-m4-convolution", HARD_FLOAT, "mps2", &QEMU_ARM)
    },
    emulated("cortex-m7", HARD_FLOAT, "mps2", &QEMU_ARM),
    emulated("riscv32", "riscv32imc-unknown-none-elf", "virt", &QEMU_RISCV),
    Image {
        name: "nucleo-f411re",
        target: HARD_FLOAT,
        board: "nucleo-f411re",
        layers: "default-layers",
        emulator: None,
        programs: &[],
    },
];

pub fn build_all() -> Result<()> {
    IMAGES.iter().try_for_each(Image::build)?;
    let folder = destination()?.join("c");
    let mut targets: Vec<_> = IMAGES.iter().map(|image| image.target).chain([SOFT_FLOAT]).collect();
    targets.sort();
    targets.dedup();
    for target in targets {
        for (name, features) in [("libpolicy.a", ""), ("libpolicy_convolution.a", "--features convolution")] {
            // Apart from the images, whose features it must not inherit.
            cargo_for(target, &format!("build --package policy-runtime-c {features}"))?.run()?;
            let library = folder.join(target).join(name);
            keep(&built(target).join("libpolicy.a"), &library)?;
            drop_rusts_builtins(&library)?;
        }
    }
    keep(&root().join("firmware/c/include/policy.h"), &folder.join("policy.h"))?;
    eprintln!("the images and the C libraries are in {}", destination()?.display());
    Ok(())
}

/// They would take the place of the C program's own `sqrtf`, `memcpy` and a hundred others.
fn drop_rusts_builtins(library: &Path) -> Result<()> {
    let members = Command::new("ar").arg("t").arg(library).read()?;
    let builtins = members.lines().filter(|member| !member.starts_with("policy-"));
    Command::new("ar").arg("ds").arg(library).args(builtins).run()
}

impl Image {
    /// This also links `no_panic`, which proves that the runtime cannot panic on this core.
    pub fn build(&self) -> Result<()> {
        packages::install(self.emulator.as_slice())?;
        let (built, folder) = (built(self.target), destination()?);
        self.cargo("build --bin no_panic")?.run()?;
        let smallest = if self.board == "microbit" { SMALLEST_RUNTIME } else { "" };
        self.cargo(&format!("build --bin link {smallest}"))?.run()?;
        keep(&built.join("link"), &folder.join(format!("{}.elf", self.name)))?;
        self.programs.iter().try_for_each(|program| {
            self.cargo_with(self.layers, &format!("build --bin {program}"))?.run()?;
            keep(&built.join(program), &folder.join(format!("{}-{program}.elf", self.name)))
        })
    }

    pub fn cargo(&self, line: &str) -> Result<Command> {
        self.cargo_with(EVERY_LAYER, line)
    }

    fn cargo_with(&self, layers: &str, line: &str) -> Result<Command> {
        cargo_for(self.target, &format!("{line} --no-default-features --features {},{layers}", self.board))
    }
}

pub fn check_that_a_panic_would_not_link() -> Result<()> {
    let output = cargo_for(HARD_FLOAT, "build --bin no_panic --features planted-panic")?.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        !output.status.success() && errors.contains("undefined symbol: the_policy_runtime_can_panic"),
        "`no_panic` did not notice a planted panic:\n{errors}"
    );
    Ok(())
}

fn cargo_for(target: &str, line: &str) -> Result<Command> {
    let mut command = targets::cargo_for(target, &format!("{line} --release --target-dir target"))?;
    // Flags meant for the host, such as its CPU's name, would break a cross build.
    command.current_dir(root().join("firmware")).env_remove("RUSTFLAGS");
    Ok(command)
}

fn built(target: &str) -> PathBuf {
    root().join("firmware/target").join(target).join("release")
}

/// Where `policy` looks for the images.
fn destination() -> Result<PathBuf> {
    Ok(host::release_folder()?.join("firmware"))
}

fn keep(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to)
        .map(drop)
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
