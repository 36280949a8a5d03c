//! Fuzzes the loader and `act`, guided by coverage.

use std::fs;
use std::process::Command;

use anyhow::Result;
use simulator::internal::cache;

use crate::shell::{Run, cargo, root};

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";
/// Between them, these hold every kind of layer.
const SEEDS: [&str; 6] = [
    "policy-runtime/tests/golden/graph-version-1.policy",
    "policy-runtime/tests/golden/recurrent-version-1.policy",
    "policy-runtime/tests/golden/pictures-version-1.policy",
    "policy-runtime/tests/golden/history-version-1.policy",
    "policy-runtime/tests/golden/version-1.policy",
    "models/LunarLander-v2.policy",
];

pub fn run(seconds: u32) -> Result<()> {
    let tools = cache()?.join("cargo-fuzz");
    cargo(&format!("install --quiet --locked --debug {CARGO_FUZZ} --root")).arg(&tools).run()?;
    let corpus = root().join("policy-runtime/fuzz/corpus/load_and_act");
    fs::create_dir_all(&corpus)?;
    for (index, seed) in SEEDS.iter().enumerate() {
        fs::copy(root().join(seed), corpus.join(format!("seed-{index}")))?;
    }
    let mut fuzz = Command::new(tools.join("bin/cargo-fuzz"));
    fuzz.args(["run", "--debug-assertions", "load_and_act", "--", "-verbosity=0", "-print_final_stats=1"]);
    fuzz.arg(format!("-max_total_time={seconds}"));
    // AddressSanitizer is not in stable Rust.
    fuzz.current_dir(root().join("policy-runtime")).env("RUSTC_BOOTSTRAP", "1").run()
}
