//! `cargo xtask gpu-check`: builds a trainer that is small enough to carry to another machine, and runs its check
//! beside PyTorch.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::shell::{Run, cargo, root};
use crate::{host, libtorch};

const MAX_BYTES: u64 = 60 << 20;

pub fn run(device: &str) -> Result<()> {
    libtorch::install()?;
    // A whole build would also link the importers, which make up half of its size.
    cargo(&format!("build --release {} --features trainer/torch --bin trainer", host::LIGHT_TRAINER))
        .run()?;
    let release = host::release_folder()?;
    let folder = release.with_file_name("gpu-check");
    std::fs::create_dir_all(&folder)?;
    let trainer = folder.join("trainer");
    Command::new("strip").arg(release.join("trainer")).arg("-o").arg(&trainer).run()?;
    let bytes = trainer.metadata()?.len();
    println!("{} takes {:.1} MiB", trainer.display(), bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < MAX_BYTES, "it must take less than {} MiB", MAX_BYTES >> 20);

    let check =
        Command::new(&trainer).args(["gpu-check", "--device", device]).stderr(Stdio::inherit()).output()?;
    let report = String::from_utf8(check.stdout)?;
    print!("{report}");

    let ours = report
        .lines()
        .find_map(|line| line.split_once(" ms for an update")?.0.rsplit(' ').next()?.parse::<f64>().ok());
    if let Some(ours) = ours {
        let mut peer = Command::new(libtorch::environment()?.join("bin/python"));
        let theirs: f64 =
            peer.arg(root().join("tests/peers/nature_update.py")).arg(device).read()?.trim().parse()?;
        println!(
            "PyTorch takes {theirs:.2} ms for that update of the Nature network, which is {:.2} times as long",
            theirs / ours
        );
    }
    ensure!(check.status.success(), "the check failed");
    ensure!(ours.is_some(), "the check gave no time for the Nature network");
    Ok(())
}
