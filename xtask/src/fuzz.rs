//! Fuzzes the loader with `act`, and the pickle reader, guided by coverage.

use std::fs;
use std::process::Command;

use anyhow::Result;
use simulator::internal::cache;

use crate::peers;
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

/// Runs the two targets side by side.
pub fn run(seconds: u32) -> Result<()> {
    let tools = cache()?.join("cargo-fuzz");
    cargo(&format!("install --quiet --locked --debug {CARGO_FUZZ} --root")).arg(&tools).run()?;
    let targets = ["load_and_act", "pickle"];
    let [policies, pickles] = targets.map(|target| root().join("fuzz/corpus").join(target));
    [&policies, &pickles].into_iter().try_for_each(fs::create_dir_all)?;
    for (index, seed) in SEEDS.iter().enumerate() {
        fs::copy(root().join(seed), policies.join(format!("seed-{index}")))?;
    }
    Command::new(peers::install_for_tests()?.join("python"))
        .arg(root().join("fuzz/pickles.py"))
        .arg(pickles)
        .run()?;
    let fuzz = |target: &str| {
        let mut fuzz = Command::new(tools.join("bin/cargo-fuzz"));
        fuzz.args(["run", "--debug-assertions", target, "--", "-verbosity=0", "-print_final_stats=1"]);
        fuzz.arg(format!("-max_total_time={seconds}"));
        // AddressSanitizer is not in stable Rust.
        fuzz.current_dir(root()).env("RUSTC_BOOTSTRAP", "1").run()
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| fuzz(targets[1]));
        fuzz(targets[0]).and(other.join().expect("it only waits for a program"))
    })
}
