//! Keeps the firmware images that `policy-toolchain` holds in step with their sources.
//!
//! They are committed, as `cargo install` and `pip install` must work with no bare-metal target installed. Two builds
//! of one source can differ in their bytes, so a hash of the sources says whether the images are current.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use walkdir::WalkDir;
use xxhash_rust::xxh64::Xxh64;

use crate::chip::CHIPS;
use crate::firmware;
use crate::shell::root;

const HASH: &str = "sources.hash";
const SOURCES: [&str; 11] = [
    "firmware/.cargo",
    "firmware/Cargo.lock",
    "firmware/Cargo.toml",
    "firmware/build.rs",
    "firmware/memory",
    "firmware/src",
    "models/LunarLander-v2.policy",
    "policy-runtime/Cargo.toml",
    "policy-runtime/build.rs",
    "policy-runtime/src",
    "policy-toolchain/src/chip.rs",
];

fn folder() -> PathBuf {
    root().join("policy-toolchain/images")
}

fn hash_of_sources() -> Result<String> {
    let mut hash = Xxh64::new(0);
    for entry in SOURCES.iter().flat_map(|path| WalkDir::new(root().join(path)).sort_by_file_name()) {
        let entry = entry?;
        if entry.file_type().is_file() {
            hash.update(&fs::read(entry.path())?);
        }
    }
    Ok(format!("{:016x}\n", hash.digest()))
}

/// Builds the images again if their sources have changed. This comes before a build of the toolchain.
pub fn refresh() -> Result<()> {
    let hash = hash_of_sources()?;
    if fs::read_to_string(folder().join(HASH)).is_ok_and(|known| known == hash) {
        return Ok(());
    }
    for image in firmware::images().filter(|image| CHIPS.iter().any(|chip| chip.name == image.name)) {
        let name = format!("{}.elf", image.name);
        image.build()?;
        fs::write(folder().join(&name), fs::read(firmware::destination()?.join(&name))?)?;
    }
    eprintln!("the images in {} are new: commit them", folder().display());
    Ok(fs::write(folder().join(HASH), hash)?)
}

#[test]
fn the_toolchains_images_were_built_from_the_present_sources() {
    let known = fs::read_to_string(folder().join(HASH)).unwrap();
    assert_eq!(known, hash_of_sources().unwrap(), "run `cargo xtask firmware`, and commit the images");
}
