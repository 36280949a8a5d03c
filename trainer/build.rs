//! With the `torch` feature, makes a binary find libtorch by itself, and keeps its CUDA half linked.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    if env::var_os("CARGO_FEATURE_TORCH").is_none() {
        return;
    }
    let libtorch = env::var_os("LIBTORCH").map(|folder| PathBuf::from(folder).join("lib").canonicalize());
    let Some(Ok(libraries)) = libtorch else {
        return println!(
            "cargo::error=set LIBTORCH to libtorch 2.11.0, or in a clone run `cargo xtask libtorch`"
        );
    };
    let mut arguments = vec![format!("-Wl,-rpath,{}", libraries.display())];
    // No symbol of it is named, so the linker would drop it, and CUDA would seem to be absent.
    if libraries.join("libtorch_cuda.so").exists() {
        arguments.push("-Wl,--push-state,--no-as-needed,-ltorch_cuda,--pop-state".into());
    }
    arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg={argument}"));
    println!("cargo::metadata=link_args={}", arguments.join("\t"));
}
