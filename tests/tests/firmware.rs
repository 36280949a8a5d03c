//! Tests the firmware under QEMU.

use std::process::Command;

use end_to_end::chip::{self, Footprint};
use end_to_end::support::{self, AS_IS};
use end_to_end::{Workshop, built, cost, networks, repository, succeed};
use object::{Object, ObjectSymbol};
use policy_runtime::internal::{Operation, Width};
use policy_toolchain::internal::{Agent, CHIPS};
use policy_toolchain::{Activation, Head, Weights};
use simulator::Field;
use simulator::internal::{Setup, virtual_environment};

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
    for seed in 0..96 {
        // The chip runs the self-test at boot, and compares its whole scratch with the host's.
        let blueprint = support::any_blueprint(seed, 40);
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
    // These widths cover every length of a loop's tail, and the longest row that the loader takes.
    for inputs in (1..=17).map(|quads| 4 * quads).chain([511]) {
        for width in [Width::Int8, Width::Int16] {
            let file = cost::load(&support::largest_sums(inputs, width));
            for chip in CHIPS {
                // A chip answers only after its self-test has given the host's scratch and actions.
                let booted = chip::boot(chip.name, Some(&file), &[]);
                assert_eq!(booted.map(drop), Ok(()), "{inputs} {width:?} {}", chip.name);
            }
        }
    }
}

#[test]
fn each_core_counts_a_layer_from_its_first_value_past_16_bits() {
    let cases = [Width::Int8, Width::Int16].into_iter().flat_map(|width| [(width, false), (width, true)]);
    // The rows are at each place of a block, and in each block of a pair and in a lone one.
    for ((width, relu), row) in cases.flat_map(|case| [0, 5, 6, 11].map(|row| (case, row))) {
        let layers = [support::doubling(width, relu, row), Operation::Output(vec![AS_IS; 12])];
        let blueprint = support::blueprint([&[support::plain_inputs(1)], &layers[..]].concat());
        let file = cost::load(support::bytes(&blueprint.encode().unwrap()));
        for chip in CHIPS {
            let (mut device, mut action) = (chip::boot(chip.name, Some(&file), &[]).unwrap(), [0.0; 12]);
            let counts = [16384, 16383, -16385, -16384].map(|input: i16| {
                device.act(&[f32::from(input) / 65536.0], None, &mut action).unwrap();
                let expected = input.saturating_mul(2).max(if relu { 0 } else { i16::MIN });
                assert_eq!(action[row] * 65536.0, f32::from(expected));
                device.count_saturations().unwrap()
            });
            assert_eq!(counts, [1, 0, u32::from(!relu), 0], "{} {width:?} {relu} {row}", chip.name);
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
fn the_log_and_the_c_header_name_the_environment_without_its_set_up() {
    let (workshop, mut spec) = (Workshop::default(), networks::spec(3, vec![Field::discrete("action", 2)]));
    spec.id = "gym:Robot-v0".into();
    let setup = Setup { env_arg: vec!["token=private".into()], ..Setup::default() };
    let policy = networks::network(spec, &[4], Activation::Relu, Head::Argmax).set_up(setup);
    workshop.write("robot.policy", networks::file(&policy, Weights::Int8));
    assert!(workshop.run("policy inspect robot.policy").contains("token=private"));

    let log = workshop.notes("policy bench robot.policy --on qemu:cortex-m4");
    assert!(log.contains(" gym:Robot-v0: self-test passed") && !log.contains("private"), "{log}");
    workshop.run("policy export robot.policy --c -o robot.h");
    let header = workshop.text("robot.h");
    assert!(header.contains("gym:Robot-v0") && !header.contains("private"), "{header}");
}

/// The limits are those of ST's RM0383, at the board's 3.3 V.
#[test]
fn the_nucleos_clocks_are_within_the_reference_manuals_limits() {
    let workshop = Workshop::default();
    let mut flatten = Command::new("arm-none-eabi-objcopy");
    succeed(
        flatten.args(["-O", "binary"]).arg(built("firmware/nucleo-f411re.elf")).arg(workshop.path("flash")),
    );
    // QEMU has no model of this chip's clock registers.
    let python = virtual_environment("unicorn", "unicorn==2.1.4", None, &drop).unwrap().join("bin/python");
    let mut boot = Command::new(python);
    boot.arg(repository("tests/python/nucleo_registers.py")).arg(workshop.path("flash"));
    let writes: Vec<(String, u32)> = serde_json::from_slice(&succeed(&mut boot).stdout).unwrap();

    let bits = |value: u32, lowest: u32, count: u32| value >> lowest & ((1 << count) - 1);
    let first = |register: &str, is_wanted: &dyn Fn(u32) -> bool| {
        writes.iter().position(|(name, value)| name == register && is_wanted(*value)).expect(register)
    };
    let before = |moment: usize, register: &str| {
        writes[..moment].iter().rfind(|(name, _)| name == register).expect(register).1
    };
    let pll_starts = first("RCC_CR", &|value| bits(value, 24, 1) == 1);
    let pll_is_chosen = first("RCC_CFGR", &|value| bits(value, 0, 2) == 2);

    let pll = before(pll_starts, "RCC_PLLCFGR");
    assert_eq!(bits(pll, 22, 1), 0, "the PLL runs from the 16 MHz internal oscillator");
    let input = 16_000_000 / bits(pll, 0, 6);
    let vco = input * bits(pll, 6, 9);
    assert!((1_000_000..=2_000_000).contains(&input) && (100_000_000..=432_000_000).contains(&vco));
    assert_eq!(vco / (2 * bits(pll, 16, 2) + 2), 100_000_000);

    let power_is_clocked = first("RCC_APB1ENR", &|value| bits(value, 28, 1) == 1);
    assert!(power_is_clocked < first("PWR_CR", &|_| true));
    assert_eq!(bits(before(pll_starts, "PWR_CR"), 14, 2), 0b11, "over 84 MHz needs Scale 1");
    assert_eq!(bits(before(pll_is_chosen, "FLASH_ACR"), 0, 4), 3, "over 90 MHz needs three wait states");

    let dividers = before(pll_is_chosen, "RCC_CFGR");
    let [ahb, apb1, apb2] = [bits(dividers, 4, 4), bits(dividers, 10, 3), bits(dividers, 13, 3)];
    assert_eq!([ahb, apb1, apb2], [0, 0b100, 0], "APB1 allows 50 MHz, and the other buses 100");
    assert_eq!(before(writes.len(), "USART2_BRR"), 50_000_000 / 115_200);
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
