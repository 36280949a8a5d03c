//! Gives the linker the board's memory map.

use std::path::PathBuf;
use std::{env, fs};

/// The ends of the working memory that the link gives a policy.
const SCRATCH: &str = "_scratch = ORIGIN(SCRATCH); _scratch_end = ORIGIN(SCRATCH) + LENGTH(SCRATCH);\n";
/// The ends of the flash in which an emulator puts a policy.
const POLICY: &str = "_policy_slot = ORIGIN(POLICY); _policy_slot_end = ORIGIN(POLICY) + LENGTH(POLICY);\n";

fn main() {
    let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let maps =
        features.split(',').filter_map(|feature| fs::read_to_string(format!("memory/{feature}.x")).ok());
    let Ok([map]) = <[String; 1]>::try_from(maps.collect::<Vec<_>>()) else {
        panic!("pick one of the boards in memory/, with --no-default-features --features BOARD")
    };
    let policy = if env::var_os("CARGO_FEATURE_EMULATED").is_some() { POLICY } else { "" };
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("memory.x"), map + SCRATCH + policy).expect("OUT_DIR is writable");
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rustc-link-arg=-Tdefmt.x");
    println!("cargo::rerun-if-changed=memory");
}
