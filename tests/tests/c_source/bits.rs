//! Holds exported source to the runtime's bits.

use std::collections::BTreeSet;
use std::ops::Range;

use end_to_end::cost::{load, shipped};
use end_to_end::source::{Platform, Replay};
use end_to_end::{Workshop, repository, support};
use policy_runtime::internal::{Operation, Width};
use policy_toolchain::PolicyFile;

/// Users' builds have all of these: STM32CubeIDE debugs at `-O0`, Arduino takes `-Os`, and flight stacks take fast math.
const OPTIMISATIONS: [&str; 5] = ["-O2", "-Os", "-O0", "-O3 -ffast-math", "-Og"];
/// An Arduino Mega has 8 KiB of RAM, and the script shares the flash that it can address.
const MAX_AVR_VALUES: usize = 1200;

fn random(seed: u64) -> PolicyFile {
    load(support::bytes(&support::any_blueprint(seed, 6).encode().unwrap()))
}

fn kinds(file: &PolicyFile) -> impl Iterator<Item = String> {
    file.model().layers().iter().map(|layer| layer.kind().to_string())
}

/// Returns every kind of layer that the format's page defines.
fn documented_kinds() -> BTreeSet<String> {
    let page = std::fs::read_to_string(repository("docs/reference/format.md")).unwrap();
    let headings = page.lines().filter(|line| line.starts_with("### "));
    headings.flat_map(|line| line.split('`').skip(1).step_by(2)).map(String::from).collect()
}

/// Returns the policies of these seeds that each bring a kind of layer that the earlier ones lack.
fn with_every_kind(seeds: Range<u64>) -> Vec<(u64, PolicyFile)> {
    let mut seen = BTreeSet::new();
    let files = seeds.map(|seed| (seed, random(seed))).filter(|(_, file)| fits_avr(file));
    let sample =
        files.filter(|(_, file)| kinds(file).filter(|kind| seen.insert(kind.clone())).count() > 0).collect();
    assert_eq!(seen, documented_kinds());
    sample
}

fn fits_avr(file: &PolicyFile) -> bool {
    let model = file.model();
    model.inputs() + model.outputs() + 2 * model.scratch_quads() <= MAX_AVR_VALUES
        && file.bytes().len() < 30_000
}

fn check_on_the_host(seeds: Range<u64>) {
    let (mut seen, [gcc, clang, portable]) = (BTreeSet::new(), Platform::hosts());
    for seed in seeds {
        let (file, case) = (random(seed), format!("seed {seed}"));
        let (replay, flags) = (Replay::new(&file, 60, seed), OPTIMISATIONS[seed as usize % 5]);
        replay.check(if seed % 3 == 0 { &portable } else { &gcc }, flags, &case);
        replay.check(&clang, flags, &case);
        seen.extend(kinds(&file));
    }
    assert_eq!(seen, documented_kinds());
}

#[test]
fn random_graphs_give_the_runtimes_bits_under_both_sanitizers() {
    check_on_the_host(0..48);
}

#[test]
fn every_shipped_model_gives_the_runtimes_bits_under_both_sanitizers() {
    for (name, file) in shipped() {
        let replay = Replay::new(&file, 100, 0);
        Platform::hosts()[..2].iter().for_each(|host| replay.check(host, "-O1", &name));
    }
}

fn check_on_chips(sample: impl IntoIterator<Item = (u64, PolicyFile)>) {
    for (seed, file) in sample {
        let replay = Replay::new(&file, 20, seed);
        for (place, chip) in Platform::chips().iter().enumerate() {
            if chip.name != "avr" || fits_avr(&file) {
                replay.check(chip, OPTIMISATIONS[(seed as usize + place) % 5], &format!("seed {seed}"));
            }
        }
    }
}

#[test]
fn every_kind_of_layer_gives_the_runtimes_bits_on_every_core() {
    check_on_chips(with_every_kind(0..200));
}

#[test]
fn shipped_models_give_the_runtimes_bits_on_every_core() {
    let names = ["LunarLander-v2", "Pendulum-v1", "CartPoleNoVel-v1"];
    let read = |name| PolicyFile::read(repository(&format!("models/{name}.policy"))).unwrap();
    check_on_chips((0..).zip(names.map(read)));
}

#[test]
fn the_largest_sums_give_the_runtimes_bits_with_every_kernel() {
    let mut platforms = Platform::chips();
    platforms.retain(|chip| !["cortex-m3", "cortex-m7", "cortex-m33"].contains(&chip.name.as_str()));
    platforms.extend(Platform::hosts());
    for (inputs, width) in [(511, Width::Int8), (511, Width::Int16), (20, Width::Int8), (20, Width::Int16)] {
        let replay = Replay::new(&load(&support::largest_sums(inputs, width)), 4, 0);
        platforms
            .iter()
            .for_each(|platform| replay.check(platform, "-O2", &format!("{inputs} of {width:?}")));
    }
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn many_random_graphs_give_the_runtimes_bits() {
    check_on_the_host(1000..1400);
    check_on_chips((2000..2080).map(|seed| (seed, random(seed))));
}

#[test]
fn the_self_test_finds_weights_that_are_slightly_wrong() {
    let workshop = Workshop::default();
    workshop.run("policy export lander.policy --source --name net -o net");
    let source = workshop.text("net/src/net.c");
    let (before, after) = source.split_once("layer3_weights[4096] IN_FLASH WORD_ALIGNED = {\n").unwrap();
    workshop.write(
        "net/src/net.c",
        format!("{before}layer3_weights[4096] = {{\n{}", after.replacen(", ", ", 1 + ", 64)),
    );
    workshop.write(
        "main.c",
        "#include \"net.h\"\nint main(void) { net_state_t state; return net_self_test(&state); }\n",
    );
    workshop.run_tool("gcc -Inet/src main.c net/src/net.c -o main");
    assert_eq!(std::process::Command::new(workshop.path("main")).status().unwrap().code(), Some(3));
}

#[test]
fn the_arm_kernels_leave_alone_a_register_that_the_build_reserves() {
    let workshop = Workshop::default();
    let pendulum = repository("models/Pendulum-v1.policy");
    workshop.run(&format!("policy export {} --source --name net -o net", pendulum.display()));
    for core in ["m4", "m55"] {
        for register in ["r9", "r10"] {
            let flags = format!(
                "-mcpu=cortex-{core} -mfloat-abi=hard -O2 -fno-omit-frame-pointer -ffixed-{register}"
            );
            let code = workshop.run_tool(&format!("arm-none-eabi-gcc {flags} -S net/src/net.c -o -"));
            let mut words = code.split(|letter: char| !letter.is_alphanumeric());
            assert!(
                code.contains("dense8") && code.contains("dense16") && words.all(|word| word != register),
                "{flags}"
            );
        }
    }
}

#[test]
fn thousands_of_draws_have_the_runtimes_bits_whatever_the_compiler_may_do_with_floats() {
    let deviations = Operation::Noise(vec![8000.0; 24]);
    let heads =
        [Operation::Argmax { choices: 8, logit_scale: 3e-4 }, Operation::Output(vec![support::AS_IS; 16])];
    let blueprint = support::blueprint([&[support::plain_inputs(24), deviations], &heads[..]].concat());
    let file = load(support::bytes(&blueprint.encode().unwrap()));
    let [gcc, clang, _] = Platform::hosts();
    let replay = Replay::new(&file, 20_000, 0);
    for platform in [gcc, clang, Platform::named("cortex-m4")] {
        replay.check(&platform, "-O3 -ffast-math -ffp-contract=fast", "draws");
    }
    // These have software floats of their own.
    let replay = Replay::new(&file, 240, 1);
    ["avr", "cortex-m0", "riscv32"]
        .iter()
        .for_each(|core| replay.check(&Platform::named(core), "-Os", "draws"));
}
