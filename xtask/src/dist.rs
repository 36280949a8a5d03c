//! `cargo xtask dist` builds an archive that runs with no Rust and no libtorch, and packages the crates.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Run, cargo, root};
use crate::{firmware, host};

const CRATES: [&str; 4] = ["policy-runtime", "simulator", "policy-toolchain", "trainer"];
const CONTENTS: [&str; 8] = [
    "README.md",
    "CHANGELOG.md",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "docs",
    "examples/balancer",
    "firmware/c/example",
    "models",
];

pub fn run() -> Result<()> {
    let release = host::release_folder()?;
    // This build has its own folder, as the default build's trainer links libtorch.
    let dist = release.with_file_name("dist");
    let name = format!(
        "policy-toolkit-{}-{}-{}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH,
        std::env::consts::OS
    );
    let stage = dist.join(&name);
    if stage.exists() {
        fs::remove_dir_all(&stage)?;
    }
    fs::create_dir_all(stage.join("bin"))?;

    cargo("build --locked --release --package trainer --package policy-toolchain --target-dir")
        .arg(dist.join("build"))
        .args(host::OPTIMISED_TRACT.split(' '))
        .run()?;
    for program in ["trainer", "policy"] {
        Command::new("strip")
            .arg(dist.join("build/release").join(program))
            .arg("-o")
            .arg(stage.join("bin").join(program))
            .run()?;
    }
    firmware::build_all()?;
    Command::new("cp").arg("-R").arg(release.join("firmware")).arg(stage.join("bin")).run()?;
    Command::new("cp").args(["-R", "--parents"]).args(CONTENTS).arg(&stage).current_dir(root()).run()?;
    let archive = dist.join(format!("{name}.tar.gz"));
    Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(&dist).arg(&name).run()?;

    let packages = CRATES.iter().flat_map(|name| ["--package", name]);
    cargo("package --no-verify --allow-dirty --target-dir").arg(&dist).args(packages).run()?;
    println!("{}\n{}", archive.display(), dist.join("package").display());
    Ok(())
}
