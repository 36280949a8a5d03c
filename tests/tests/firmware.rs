//! The firmware under QEMU.

#[path = "../../policy-runtime/tests/support/mod.rs"]
mod support;

use end_to_end::Workshop;
use end_to_end::chip::{self, Footprint};
use object::{Object, ObjectSymbol};
use policy_toolchain::Weights;
use policy_toolchain::internal::BOARDS;
use rand::SeedableRng;
use support::random;

fn cores() -> impl Iterator<Item = &'static str> {
    BOARDS.iter().map(|board| board.core)
}

#[test]
fn every_core_flies_the_lander_exactly_as_the_host_does() {
    let workshop = Workshop::default();
    let fly = |target: &str| workshop.json(&format!("policy eval lander.policy --episodes 10 --on {target}"));
    for core in cores() {
        assert_eq!(fly(&format!("qemu:{core}")), fly("host"), "{core}");
    }
}

#[test]
fn random_networks_give_the_hosts_bits() {
    let workshop = Workshop::default();
    let mut on_the_smallest = 0;
    for seed in 0..60 {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let mut blueprint = support::blueprint(match seed {
            ..24 => random::network(&mut rng),
            24..48 => support::pictures::network(&mut rng),
            _ => support::recurrent::network(&mut rng, seed % 2 == 1),
        });
        // The chip runs these at boot, and compares its whole scratch with the host's.
        blueprint.test_observations =
            (0..40).map(|_| random::observation(&mut rng, &blueprint.operations)).collect();
        workshop.write("random.policy", support::bytes(&blueprint.encode().unwrap()));
        let row = |row: &Vec<i32>| {
            row.iter().map(|&value| (value as f32 / 65536.0).to_string()).collect::<Vec<_>>().join(",") + "\n"
        };
        workshop.write("input.csv", blueprint.test_observations[..4].iter().map(row).collect::<String>());
        let run =
            |target: &str| workshop.run(&format!("policy run random.policy --input input.csv --on {target}"));
        // The micro:bit has 2 KiB of scratch.
        let fits = workshop.json("policy inspect random.policy")["scratch_bytes"].as_u64().unwrap() <= 2048;
        on_the_smallest += usize::from(fits);
        let on_the_host = run("host");
        for core in cores().filter(|&core| fits || core != "cortex-m0") {
            assert_eq!(run(&format!("qemu:{core}")), on_the_host, "seed {seed} on {core}");
        }
    }
    assert!(on_the_smallest >= 52, "{on_the_smallest}");
}

#[test]
fn each_core_is_within_its_budget() {
    let workshop = Workshop::default();
    chip::write_network(&workshop, "small.policy", [8, 64, 64, 4], Weights::Int8);
    chip::write_network(&workshop, "large.policy", [24, 256, 256, 4], Weights::Int8);
    let budgets = [
        ("cortex-m0", 25_000, 340_000),
        ("cortex-m3", 14_000, 180_000),
        ("cortex-m4", 8_000, 105_000),
        ("cortex-m7", 8_000, 105_000),
        ("riscv32", 18_000, 250_000),
    ];
    for (core, small, large) in budgets {
        for (file, products, budget) in [("small", 4_864, small), ("large", 72_704, large)] {
            let cost = workshop.json(&format!("policy bench {file}.policy --on qemu:{core}"));
            // No instruction does more than two multiplications.
            assert!(
                (products / 2..=budget).contains(&cost["max_instructions"].as_u64().unwrap()),
                "{file} on {core}: {cost}"
            );
        }
    }
}

#[test]
fn the_lander_adds_little_to_a_program() {
    let Footprint { code, ram } = Footprint::lean();
    assert!((1024..=6 * 1024).contains(&code) && (256..=1024).contains(&ram), "{code} of code, {ram} of RAM");
    assert!(Footprint::by_default().code <= 9 * 1024, "convolutions must cost only those who ask for them");
}

#[test]
fn a_whole_act_of_the_lander_is_within_its_budget() {
    let workshop = Workshop::default();
    let layers = &workshop.json("policy inspect lander.policy")["layers"];
    let shape: Vec<_> = (1..4)
        .map(|index| {
            ["kind", "inputs", "outputs", "relu"].map(|key| layers[index][key].to_string()).join(" ")
        })
        .collect();
    assert_eq!(shape, [r#""dense8" 8 64 true"#, r#""dense8" 64 64 true"#, r#""dense8" 64 4 false"#]);

    let cost = workshop.json("policy bench lander.policy --on qemu:cortex-m4");
    assert!((2432..=8_000).contains(&cost["max_instructions"].as_u64().unwrap()), "{cost}");
    assert_eq!(cost, workshop.json("policy bench lander.policy --on qemu:cortex-m4"));
}

#[test]
fn the_boot_log_arrives_through_defmt() {
    assert!(
        Workshop::default()
            .notes("policy bench lander.policy --on qemu:cortex-m4")
            .contains("self-test passed")
    );
}

#[test]
fn a_chip_whose_self_test_fails_gives_no_action() {
    let workshop = Workshop::default();
    let mut file = workshop.read("lander.policy");
    let middle = file.len() / 2;
    file[middle..middle + 64].fill(0);
    policy_runtime::internal::seal(&mut file);
    workshop.write("altered.policy", file);
    workshop.fails("policy eval altered.policy --on qemu:cortex-m4", "on the device, self-test vector");
}

#[test]
fn the_minimal_program_runs() {
    for core in cores() {
        assert!(chip::log(core, "minimal").contains("a fast fall gets Ok(2.0)"), "{core}");
    }
}

#[test]
fn the_control_loop_falls_back_on_each_fault() {
    // Ten readings hold a NaN, and four fail.
    assert!(chip::log("cortex-m4", "control_loop").contains("1000 ticks: 986 burns, 14 fallbacks"));
}

#[test]
fn no_image_has_an_allocator() {
    for core in cores().chain(["nucleo-f411re"]) {
        let image = chip::image(core, "");
        let image = object::File::parse(&image[..]).unwrap();
        let names: Vec<&str> = image.symbols().filter_map(|symbol| symbol.name().ok()).collect();
        assert!(names.iter().any(|name| name.contains("policy_runtime")), "{core} must have its symbols");
        assert_eq!(names.iter().find(|name| name.contains("alloc") || name.contains("sbrk")), None);
    }
}
