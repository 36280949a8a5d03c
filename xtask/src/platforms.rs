//! `cargo xtask platforms`: runs tests on 64-bit Arm Linux under `qemu-user`, and type-checks for macOS.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use simulator::internal::{cache, is_native};

use crate::packages::{self, Package};
use crate::shell::{Run, root};
use crate::{host, libtorch, targets};

const ARM_LINUX: &str = "aarch64-unknown-linux-gnu";
const MACOS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-apple-darwin"];
const ARM_COMPILER: Package =
    Package { proof: "aarch64-linux-gnu-g++", debian: "g++-aarch64-linux-gnu", homebrew: "" };
const QEMU_USER: Package = Package { proof: "qemu-aarch64", debian: "qemu-user", homebrew: "" };
const PI_4: &str = "qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu";
/// libtorch for Arm has atomic instructions that a Raspberry Pi 4 lacks.
const PI_5: &str = "qemu-aarch64 -cpu cortex-a76 -L /usr/aarch64-linux-gnu";

/// libtorch's CPU half needs two of CUDA's libraries to load.
const CUDA_LIBRARIES: [&str; 2] = ["nvidia-cuda-runtime==13.0.96", "nvidia-cuda-cupti==13.0.85"];
const CRATES: &str = "--package policy-runtime --package simulator --package policy-toolchain --package trainer --package policy-toolkit";

pub fn run() -> Result<()> {
    packages::install(&[&ARM_COMPILER, &QEMU_USER])?;
    let folder = host::release_folder()?.with_file_name("cross");
    let torch = arm_libtorch()?;
    let for_arm = |emulator: &str, verb: &str, rest: &str| -> Result<()> {
        let mut cargo = targets::cargo_for(ARM_LINUX, &format!("{verb} --release"))?;
        cargo.arg("--target-dir").arg(&folder).args(rest.split(' ')).env("LIBTORCH", &torch);
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", emulator).run()
    };
    for_arm(PI_4, "test", "--package policy-runtime --lib --tests")?;
    for_arm(PI_5, "test", "--package trainer --features torch --lib -- nn:: algorithms::")?;
    for_arm(PI_4, "build", host::LIGHT_TRAINER)?;
    host::build_all()?;
    compare_with_this_machine(&folder.join(ARM_LINUX).join("release/trainer"))?;

    for target in MACOS {
        let mut check = targets::cargo_for(target, &format!("check {CRATES}"))?;
        // A check links nothing, so the C and the assembly of other projects' crates need no compiler.
        check.arg("--target-dir").arg(&folder).env("TARGET_CC", "true").env("TARGET_AR", "true").run()?;
    }
    eprintln!("the tests pass on {ARM_LINUX}, and the crates type-check for {}", MACOS.join(" and "));
    Ok(())
}

/// Has both machines' trainers play each shipped policy of a native task, and one that the emulated machine trains.
fn compare_with_this_machine(arm_trainer: &Path) -> Result<()> {
    let own_trainer = host::release_folder()?.join("trainer");
    let on_arm = || {
        let mut words = PI_4.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).arg(arm_trainer);
        command
    };
    let json = |command: &mut Command| -> Result<Value> {
        Ok(serde_json::from_str(&command.arg("--json").read()?)?)
    };
    let run = arm_trainer.with_file_name("run");
    if run.exists() {
        fs::remove_dir_all(&run)?;
    }
    let trained = json(on_arm().args(["--env", "CartPole-v1", "--steps", "6e4", "--out"]).arg(&run))?;
    ensure!(
        trained["mean_return"].as_f64() >= Some(475.0) && trained["gate"] == "passed",
        "Arm's trainer gave {trained}"
    );

    let shipped =
        fs::read_dir(root().join("models"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let is_of_native_task = |path: &PathBuf| {
        path.extension() == Some("policy".as_ref())
            && is_native(&path.file_stem().unwrap_or_default().to_string_lossy())
    };
    for policy in shipped.into_iter().filter(is_of_native_task).chain([run]) {
        let [own, arm] = [Command::new(&own_trainer), on_arm()]
            .map(|mut trainer| json(trainer.args(["test", "--trained-model-path"]).arg(&policy)));
        let [own, arm] = [own?, arm?];
        ensure!(own == arm, "{} gives {own} here, and {arm} on Arm", policy.display());
        eprintln!("{} has the trajectory hash {} on both", policy.display(), own["trajectory_hash"]);
    }
    Ok(())
}

/// Installs the CPU half of libtorch for Arm, whose autograd the native engine's tests compare with.
fn arm_libtorch() -> Result<PathBuf> {
    let packages = cache()?.join(format!("torch-{}-aarch64", libtorch::VERSION));
    let libraries = packages.join("torch/lib");
    let umbrella = libraries.join("libtorch.so");
    if !umbrella.is_symlink() {
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--no-compile",
            "--upgrade",
            "--only-binary=:all:",
        ]);
        pip.args(
            ["manylinux2014", "manylinux_2_25", "manylinux_2_28"]
                .map(|tag| format!("--platform={tag}_aarch64")),
        );
        pip.arg("--target")
            .arg(&packages)
            .arg(format!("torch=={}", libtorch::VERSION))
            .args(CUDA_LIBRARIES)
            .run()?;
        // The library that programs link only pulls in the two halves.
        fs::remove_file(libraries.join("libtorch_cuda.so"))?;
        fs::remove_file(&umbrella)?;
        symlink("libtorch_cpu.so", &umbrella)?;
    }
    Ok(packages.join("torch"))
}
