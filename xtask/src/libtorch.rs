//! Provides the libtorch that tch is built against, from PyTorch's own wheel.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use simulator::internal::virtual_environment;

use crate::python;
use crate::shell::{link_tool, root};

/// The one version that tch 0.24 works with.
pub const VERSION: &str = "2.11.0";

/// The user's own `LIBTORCH`, or else the link that `.cargo/config.toml` names.
fn location() -> PathBuf {
    std::env::var_os("LIBTORCH").map_or_else(own_link, PathBuf::from)
}

fn own_link() -> PathBuf {
    root().join(".tools/libtorch")
}

pub fn is_installed() -> bool {
    location().join("lib").is_dir()
}

/// Returns whether every run should have libtorch. Otherwise the first one that needs it installs it.
pub fn is_wanted() -> bool {
    is_installed() || location() != own_link() || has_nvidia_gpu()
}

/// The driver's own tool lists the GPUs, in a container and under WSL too. It fails if there are none.
fn has_nvidia_gpu() -> bool {
    let list = Command::new("nvidia-smi").arg("--list-gpus").output();
    list.is_ok_and(|list| list.status.success() && list.stdout.starts_with(b"GPU"))
}

pub fn install() -> Result<()> {
    if location() != own_link() {
        ensure!(
            is_installed(),
            "LIBTORCH is {}, which has no lib folder: point it at libtorch {VERSION}, or unset it",
            location().display()
        );
    }
    if is_installed() {
        return Ok(());
    }
    eprintln!(
        "setting up libtorch, which takes 5 GB in the cache with its CUDA libraries; set LIBTORCH to use your own"
    );
    link_tool("libtorch", &python::packages(&environment()?)?.join("torch"))
}

/// A Python environment that holds PyTorch.
pub fn environment() -> Result<PathBuf> {
    Ok(virtual_environment(
        &format!("torch-{VERSION}"),
        &format!("torch=={VERSION}"),
        None,
        &python::print_notice,
    )?)
}
