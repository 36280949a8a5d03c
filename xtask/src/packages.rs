//! Installs programs with the system's package manager.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::shell::{Run, is_installed};

pub struct Package {
    /// The package counts as installed if this exists: a program on `PATH`, or a file given by its full path.
    pub proof: &'static str,
    pub debian: &'static str,
    pub homebrew: &'static str,
}

pub const ARM_GCC: Package = Package {
    proof: "arm-none-eabi-gcc",
    debian: "gcc-arm-none-eabi libnewlib-arm-none-eabi",
    homebrew: "gcc-arm-embedded",
};

/// This script runs a command with a `policy-rc.d` in place, which stops Debian from starting the services
/// that it installs.
const WITHOUT_STARTING: &str = r#"policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' > $policy && chmod +x $policy
fi
"$@""#;

pub fn install(packages: &[&Package]) -> Result<()> {
    let missing: Vec<_> = packages.iter().filter(|package| !is_installed(package.proof)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let programs = missing.iter().map(|package| package.proof).collect::<Vec<_>>().join(", ");
    eprintln!("installing {programs}");
    let installed = if is_installed("apt-get") {
        apt_install(&[], missing.iter().flat_map(|package| package.debian.split(' ')))
    } else if is_installed("brew") {
        Command::new("brew").arg("install").args(missing.iter().map(|package| package.homebrew)).run()
    } else {
        bail!("please install {programs}: neither apt-get nor brew is here to do it");
    };
    installed.with_context(|| format!("please install {programs}"))
}

/// Installs Slurm. The tests start their own daemons, so the system's are neither started nor enabled at boot.
pub fn install_slurm() -> Result<()> {
    let is_missing = |daemon: &&str| !is_installed(daemon) && !Path::new("/usr/sbin").join(daemon).exists();
    let mut services: Vec<_> = ["slurmctld", "slurmd"].into_iter().filter(is_missing).collect();
    if !cfg!(target_os = "linux") || (services.is_empty() && is_installed("sbatch")) {
        return Ok(());
    }
    // The daemons' packages pull in munge, so its service must be disabled too.
    services.extend((!services.is_empty() && is_missing(&"munged")).then_some("munge"));
    eprintln!("installing Slurm");
    apt_install(&["sh", "-c", WITHOUT_STARTING, "sh"], services.iter().copied().chain(["slurm-client"]))
        .context("please install slurmctld, slurmd and Slurm's client commands")?;
    services
        .iter()
        .try_for_each(|service| as_root()?.args(["/usr/sbin/update-rc.d", service, "disable"]).run())
}

/// Installs Debian packages. `wrapper` is a command prefix that runs the installation, and may be empty.
fn apt_install<'a>(wrapper: &[&str], names: impl Iterator<Item = &'a str>) -> Result<()> {
    // One unreachable source fails the update, though the others may well have the packages.
    as_root()?.args(["apt-get", "-qq", "update"]).run().ok();
    let install = ["apt-get", "-qq", "install", "--yes", "--no-install-recommends"];
    as_root()?.args(wrapper).args(install).args(names).run()
}

fn as_root() -> Result<Command> {
    let is_root = Command::new("id").arg("-u").read()? == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.arg("DEBIAN_FRONTEND=noninteractive");
    Ok(command)
}
