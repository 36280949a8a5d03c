//! Builds the firmware images and the C libraries, and puts them beside `policy`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::chip::{CHIPS, Chip, DEFAULT_CHIP};
use crate::packages::{self, Package};
use crate::shell::{Run, root};
use crate::{host, targets};

const EMULATORS: [Package; 2] = [
    Package { proof: "qemu-system-arm", debian: "qemu-system-arm", homebrew: "qemu" },
    Package { proof: "qemu-system-riscv32", debian: "qemu-system-misc", homebrew: "qemu" },
];

/// `link` needs every layer, as it runs whatever policy it is sent. The other programs hold only the lander.
const EVERY_LAYER: &str = "every-layer";
const DEFAULT_LAYERS: &str = "default-layers";

/// Only the default core gets these programs. Each entry is a file prefix, a program, and its layers' feature.
const EXTRAS: [(&str, &str, &str); 5] = [
    ("", "control_loop", DEFAULT_LAYERS),
    ("", "footprint_empty", DEFAULT_LAYERS),
    ("", "footprint_lander", DEFAULT_LAYERS),
    ("lean-", "footprint_lander", ""),
    ("convolution-", "footprint_lander", EVERY_LAYER),
];

/// An image stands for the firmware programs of one board.
pub struct Image {
    /// The image's name. For an emulated core, it is the name after `qemu:`.
    pub name: &'static str,
    chip: &'static Chip,
    board: &'static str,
}

/// Returns the image for each core's emulated board, and then the one for the real board.
pub fn images() -> impl Iterator<Item = Image> {
    let emulated = CHIPS.iter().map(|chip| Image { name: chip.name, chip, board: chip.board });
    emulated.chain([Image { name: "nucleo-f411re", chip: DEFAULT_CHIP, board: "nucleo-f411re" }])
}

pub fn build_all() -> Result<()> {
    images().try_for_each(|image| image.build())?;
    let folder = destination()?.join("c");
    let own = CHIPS.iter().map(|chip| (chip.library_folder(), chip.target, chip.cpu));
    let soft =
        CHIPS.iter().filter_map(|chip| chip.soft_float_target).map(|target| (target.into(), target, None));
    for (subfolder, target, cpu) in own.chain(soft).collect::<BTreeSet<_>>() {
        for (name, features) in [("libpolicy.a", ""), ("libpolicy_convolution.a", "--features convolution")] {
            // The library is built apart from the images, so that it does not inherit their features.
            cargo_for(target, cpu, &format!("build --package policy-runtime-c {features}"))?.run()?;
            let library = folder.join(&subfolder).join(name);
            keep(&built(target).join("libpolicy.a"), &library)?;
            drop_rusts_builtins(&library)?;
        }
    }
    keep(&root().join("firmware/c/include/policy.h"), &folder.join("policy.h"))?;
    eprintln!("the images and the C libraries are in {}", destination()?.display());
    Ok(())
}

/// Removes Rust's builtins from a library. They would replace the C program's own `sqrtf`, `memcpy` and many
/// others.
fn drop_rusts_builtins(library: &Path) -> Result<()> {
    let members = Command::new("ar").arg("t").arg(library).read()?;
    let builtins = members.lines().filter(|member| !member.starts_with("policy-"));
    Command::new("ar").arg("ds").arg(library).args(builtins).run()
}

impl Image {
    /// Builds the board's programs. It also links `no_panic`, which proves that the runtime cannot panic on
    /// this core.
    pub fn build(&self) -> Result<()> {
        let (built, folder) = (built(self.chip.target), destination()?);
        self.cargo("build --bin no_panic --bin link")?.run()?;
        keep(&built.join("link"), &folder.join(format!("{}.elf", self.name)))?;
        if self.board != self.chip.board {
            return Ok(());
        }
        self.install_emulator()?;
        let extras = if self.chip == DEFAULT_CHIP { &EXTRAS[..] } else { &[] };
        [("", "minimal", DEFAULT_LAYERS)].iter().chain(extras).try_for_each(|(prefix, program, layers)| {
            self.cargo_with(layers, &format!("build --bin {program}"))?.run()?;
            keep(&built.join(program), &folder.join(format!("{}-{prefix}{program}.elf", self.name)))
        })
    }

    pub fn install_emulator(&self) -> Result<()> {
        packages::install(EMULATORS.iter().find(|package| package.proof == self.chip.emulator).as_slice())
    }

    pub fn cargo(&self, line: &str) -> Result<Command> {
        self.cargo_with(EVERY_LAYER, line)
    }

    fn cargo_with(&self, layers: &str, line: &str) -> Result<Command> {
        let line = format!("{line} --no-default-features --features {},{layers}", self.board);
        cargo_for(self.chip.target, self.chip.cpu, &line)
    }
}

pub fn check_that_a_panic_would_not_link() -> Result<()> {
    let output =
        cargo_for(DEFAULT_CHIP.target, None, "build --bin no_panic --features planted-panic")?.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        !output.status.success() && errors.contains("undefined symbol: the_policy_runtime_can_panic"),
        "`no_panic` did not notice a planted panic:\n{errors}"
    );
    Ok(())
}

fn cargo_for(target: &str, cpu: Option<&str>, line: &str) -> Result<Command> {
    let mut command = targets::cargo_for(target, &format!("{line} --release --target-dir target"))?;
    // Flags meant for the host, such as its CPU's name, would break a cross build.
    command.current_dir(root().join("firmware")).env_remove("RUSTFLAGS");
    command.envs(cpu.map(|cpu| ("RUSTFLAGS", format!("-C target-cpu={cpu}"))));
    Ok(command)
}

fn built(target: &str) -> PathBuf {
    root().join("firmware/target").join(target).join("release")
}

/// Returns the folder of the images and the C libraries.
pub fn destination() -> Result<PathBuf> {
    Ok(host::release_folder()?.join("firmware"))
}

fn keep(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to)
        .map(drop)
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
