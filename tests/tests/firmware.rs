//! The firmware under QEMU.

use end_to_end::chip::{self, Footprint};
use end_to_end::support::{self, AS_IS, random};
use end_to_end::{Workshop, cost};
use object::{Object, ObjectSymbol};
use policy_runtime::internal::{DenseRow, InputScaling, Operation, Scale, Width};
use policy_toolchain::internal::{Agent, CHIPS};
use rand::SeedableRng;

fn cores() -> impl Iterator<Item = &'static str> {
    CHIPS.iter().map(|chip| chip.name)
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
        let on_the_host = run("host");
        for core in cores() {
            assert_eq!(run(&format!("qemu:{core}")), on_the_host, "seed {seed} on {core}");
        }
    }
}

#[test]
fn the_largest_sums_give_the_hosts_bits_at_both_widths() {
    // These inputs saturate at both ends of 16 bits.
    let scaling = InputScaling {
        low: -40_000,
        high: 40_000,
        scale: Scale::new(1 << 14, 0),
        lift: 2,
        fraction_bits: 16,
    };
    // Every length of a loop's tail, and the longest row that the loader takes.
    for inputs in (1..=17).map(|quads| 4 * quads).chain([511]) {
        for (width, least, greatest) in [(Width::Int8, -128, 127), (Width::Int16, i16::MIN, i16::MAX)] {
            let row = |(pattern, sign, shift): ([i16; 2], i32, u8)| {
                let weights: Vec<i16> = pattern.into_iter().cycle().take(inputs).collect();
                let reach: i32 =
                    weights.iter().map(|&weight| i32::from(weight).abs() * width.reach() as i32).sum();
                // Some scales show a sum's upper bits, and a bias that cancels it shows the lowest.
                let bias = sign * if shift == 0 { reach.min(i32::MAX - reach) } else { i32::MAX - reach };
                DenseRow { weights, bias, scale: Scale::new(i16::MAX, shift) }
            };
            let patterns = [[least; 2], [greatest; 2], [least, greatest]];
            let cases = patterns.into_iter().flat_map(|pattern| {
                [(1, 15), (-1, 15), (1, 0), (-1, 0)].map(|(sign, shift)| (pattern, sign, shift))
            });
            let dense = Operation::Dense { width, rows: cases.map(row).collect(), relu: false };
            let operations =
                vec![Operation::Input(vec![scaling; inputs]), dense, Operation::Output(vec![AS_IS; 12])];
            let mut blueprint = support::blueprint(operations);
            let observation = |pattern: [i32; 2]| pattern.into_iter().cycle().take(inputs).collect();
            blueprint.test_observations =
                [[i32::MIN; 2], [i32::MAX; 2], [i32::MIN, i32::MAX]].map(observation).into();
            let file = cost::load(support::bytes(&blueprint.encode().unwrap()));
            for chip in CHIPS {
                // A chip answers only after its self-test has given the host's scratch and actions.
                let booted = chip::boot(chip.name, Some(&file), &[]);
                assert_eq!(booted.map(drop), Ok(()), "{inputs} {width:?} {}", chip.name);
            }
        }
    }
}

#[test]
fn each_core_runs_its_own_kernel() {
    let workshop = Workshop::default();
    let kernel =
        |core| workshop.json(&format!("policy bench lander.policy --on qemu:{core}"))["kernel"].clone();
    let kernels: Vec<_> = cores().map(kernel).collect();
    assert_eq!(kernels, ["armv6m", "armv7m", "armv7em", "armv7em", "armv7em", "helium", "rv32im"]);
}

#[test]
fn the_cortex_m0s_image_runs_in_a_real_microbits_memory() {
    let stock = ["-global", "nrf51-soc.flash-size=0x40000", "-global", "nrf51-soc.sram-size=0x4000"]
        .map(String::from);
    let mut device = chip::boot("cortex-m0", None, &stock).unwrap();
    let mut engine = [0.0];
    device.act(&[0.0, 0.3, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0], None, &mut engine).unwrap();
    assert_eq!(engine, [2.0]);
}

#[test]
fn the_lander_adds_little_to_a_program() {
    let Footprint { code, ram } = Footprint::lean();
    assert!((1024..=6124).contains(&code) && (256..=552).contains(&ram), "{code} of code, {ram} of RAM");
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
