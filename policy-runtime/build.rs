//! Picks the kernels. Stable Rust never sets `target_feature = "dsp"`, so the triple and `-C target-cpu` decide.

use std::env;

/// The first match wins.
const KERNELS: [(&str, &str); 7] = [
    ("thumbv7em", "armv7em"),
    ("thumbv7m", "armv7m"),
    ("thumbv8m.main", "armv7m"),
    ("thumbv6m", "armv6m"),
    ("thumbv8m.base", "armv6m"),
    ("riscv32im", "rv32im"),
    ("x86_64-unknown-linux", "avx2"),
];
const WITH_HELIUM: [&str; 3] = ["cortex-m52", "cortex-m55", "cortex-m85"];
const WITH_DSP: [&str; 2] = ["cortex-m33", "cortex-m35p"];

fn main() {
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let known = KERNELS.iter().find(|(prefix, _)| target.starts_with(prefix));
    let usual = (known.map_or("portable", |(_, kernel)| kernel), "");
    let (kernel, directive) = armv8m_extension(&target).unwrap_or(usual);
    println!("cargo::rustc-check-cfg=cfg(kernel, values(any()))");
    println!("cargo::rustc-cfg=kernel=\"{kernel}\"");
    println!("cargo::rustc-env=CPU_DIRECTIVE={directive}");

    let has_dsp = matches!(kernel, "armv7em" | "helium");
    let is_small_core = !matches!(kernel, "avx2" | "portable");
    let has_fpu = target.ends_with("hf") || target.starts_with("riscv32imaf");
    for (name, is_set) in [
        ("thumb2", has_dsp || kernel == "armv7m"),
        ("dsp", has_dsp),
        ("soft_float", is_small_core && !has_fpu),
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}

/// The kernel for an Armv8-M core's optional instructions, and the directive that lets the assembler take them.
fn armv8m_extension(target: &str) -> Option<(&'static str, &'static str)> {
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().replace('_', "-");
    let values = |key| flags.split('\x1f').filter_map(move |flag| Some(flag.split_once(key)?.1));
    let cpu = values("target-cpu=").next_back().unwrap_or_default();
    let is_given =
        |feature| values("target-feature=").any(|list| list.split(',').any(|item| item == feature));
    let has_helium = WITH_HELIUM.contains(&cpu) || is_given("+mve") || is_given("+mve.fp");
    if !target.starts_with("thumbv8m.main") || is_given("-dsp") {
        None
    } else if has_helium && !is_given("-mve") {
        Some(("helium", ".cpu cortex-m55"))
    } else {
        // A core with the FPU is assumed to have the DSP instructions too, as nearly all do.
        let has_dsp = has_helium || WITH_DSP.contains(&cpu) || is_given("+dsp") || target.ends_with("hf");
        has_dsp.then_some(("armv7em", ".cpu cortex-m33"))
    }
}
