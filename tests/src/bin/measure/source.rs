//! Measures exported C source, beside what a user would compile in its place.

use std::process::Command;

use end_to_end::chip::{self, WIDTHS};
use end_to_end::cost::{float_loop_instructions, load};
use end_to_end::source::{Footprint, Platform, instructions};
use end_to_end::{Workshop, repository, succeed};
use policy_toolchain::{Activation, PolicyFile};
use simulator::internal::virtual_environment;

const OPTIMISATIONS: [&str; 2] = ["-O2", "-Os"];

pub fn table() {
    let widths = chip::NETWORKS[0];
    let files = WIDTHS.map(|weights| load(&chip::network(widths, Activation::Relu, weights)));
    println!(
        "| Core | int8 | int16 | int8 `-Os` | int16 `-Os` | Float loops | Worst share | emlearn |\n{}|",
        "|---".repeat(8)
    );
    for platform in Platform::chips().into_iter().filter(|platform| platform.name != "avr") {
        let counts =
            OPTIMISATIONS.map(|flag| files.each_ref().map(|file| instructions(&platform, file, flag)));
        let mut cells: Vec<String> = counts.as_flattened().iter().map(u32::to_string).collect();
        let name = platform.name.clone();
        // QEMU's Xtensa cores have no FPU, and their compiler no software floats.
        if !name.starts_with("esp") {
            let floats = float_loop_instructions(&platform, &widths);
            let share = f64::from(*counts.as_flattened().iter().max().unwrap()) / f64::from(floats);
            cells.extend([floats.to_string(), format!("{share:.2}")]);
        }
        if name.starts_with("cortex") && !name.ends_with("clang") {
            cells.push(emlearn_instructions(platform, &widths).to_string());
        }
        println!("| {name} | {} |", cells.join(" | "));
    }

    println!("\n| The lander on the Cortex-M4 | Code | RAM, with the stack |\n|---|---|---|");
    let lander = PolicyFile::read(repository("models/LunarLander-v2.policy")).unwrap();
    for flag in OPTIMISATIONS {
        let Footprint { code, ram } = Footprint::of(&lander, flag);
        println!("| `{flag}` | {code} | {ram} |");
    }
}

/// Counts the instructions of emlearn's float network, with the better of `-O2` and the float loops' flags.
fn emlearn_instructions(platform: Platform, widths: &[usize]) -> u32 {
    let (workshop, platform) = (Workshop::default(), platform.with_newlib());
    let python = virtual_environment("emlearn", "emlearn==0.23.2", None, &drop).unwrap().join("bin/python");
    let mut script = Command::new(python);
    let written = succeed(
        script.arg(repository("tests/peers/emlearn_net.py")).args(widths.iter().map(usize::to_string)),
    );
    workshop.write("peer.c", written.stdout);
    let headers = String::from_utf8(written.stderr).unwrap();
    let count = |flags| {
        let program =
            platform.build(&workshop, &[workshop.path("peer.c")], &format!("{flags} -fhosted -I{headers}"));
        platform.count(&program, "act")
    };
    count("-O2").min(count("-Ofast -funroll-loops"))
}
