//! Tests the C library and the exported header, built by CMake and run under QEMU.

use std::fmt::Write;
use std::process::Command;

use end_to_end::pictures::{self, Sketch};
use end_to_end::{Workshop, built, networks, repository, succeed};
use policy_runtime::internal::Quad;
use policy_runtime::{ActOptions, Sampler};
use policy_toolchain::internal::{Agent, CHIPS, Chip, DEFAULT_CHIP, HostAgent};
use policy_toolchain::{Activation, Head, PolicyFile, QuantizeOptions, Weights, quantize};
use simulator::{Field, Image};

fn run_example(workshop: &Workshop, float_abi: &str, files: [&str; 2]) -> String {
    let folder = workshop.path("build");
    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(repository("firmware/c/example")).arg("-B").arg(&folder);
    configure.arg(format!("-DFLOAT_ABI={float_abi}")).arg(format!("-DTOOLKIT={}", built("").display()));
    for (variable, file) in ["POLICY_FILE", "UPDATE_FILE"].iter().zip(files) {
        configure.arg(format!("-D{variable}={}", workshop.path(file).display()));
    }
    succeed(&mut configure);
    succeed(Command::new("cmake").arg("--build").arg(&folder));
    String::from_utf8(
        succeed(DEFAULT_CHIP.qemu(&folder.join("example.elf")).args(["-serial", "none"])).stdout,
    )
    .unwrap()
}

/// Returns the lines that the host gives for the sensor readings in the example's `lines`.
fn on_host(file: &PolicyFile, lines: &[&str]) -> Vec<String> {
    let (model, mut sampler) = (file.model(), Sampler::new(7));
    let mut scratch = vec![Quad::default(); model.scratch_quads()];
    let step = |line: &&str| {
        let bits =
            line.split(' ').skip(1).take(model.inputs()).map(|word| u32::from_str_radix(word, 16).unwrap());
        let sensors: Vec<f32> = bits.map(f32::from_bits).collect();
        let fixed_sensors: Vec<i32> = sensors.iter().map(|value| (value * 65536.0) as i32).collect();
        let (mut best, mut drawn, mut fixed) =
            (vec![0.0; model.outputs()], vec![0.0; model.outputs()], vec![0; model.outputs()]);
        model.act(&sensors, &mut best, &mut scratch, ActOptions::new()).unwrap();
        model.act(&fixed_sensors, &mut fixed, &mut scratch, ActOptions::new()).unwrap();
        model.act(&sensors, &mut drawn, &mut scratch, ActOptions::new().sample(&mut sampler)).unwrap();
        let (cast, mut line) = (bytemuck::cast_slice::<f32, u32>, String::new());
        for (label, words) in [
            ("sensors", cast(&sensors)),
            (" best", cast(&best)),
            (" fixed", bytemuck::cast_slice(&fixed)),
            (" drawn", cast(&drawn)),
        ] {
            line += label;
            words.iter().for_each(|word| write!(line, " {word:08x}").unwrap());
        }
        line
    };
    lines.iter().map(step).collect()
}

fn check_example(workshop: &Workshop, files: [&str; 2]) {
    let [old, new] = files.map(|file| PolicyFile::read(workshop.path(file)).unwrap());
    for float_abi in ["hard", "soft"] {
        let output = run_example(workshop, float_abi, files);
        let lines: Vec<&str> = output.lines().collect();
        let [old_crc, new_crc] = [&old, &new].map(|file| format!("policy {:08x}", file.model().crc));
        let expected = [
            vec![old_crc],
            on_host(&old, &lines[1..101]),
            vec!["an observation is NaN or infinite".into(), format!("{new_crc} on trial")],
            on_host(&new, &lines[103..203]),
            vec![new_crc],
        ];
        assert_eq!(lines, expected.concat(), "{float_abi}");
    }
}

#[test]
fn the_example_gives_the_hosts_bits_before_and_after_an_update() {
    let (workshop, spec) = (Workshop::default(), simulator::make("LunarLander-v2").unwrap().spec());
    workshop.write("wider.policy", networks::relu_policy(spec, &[90, 33], Weights::Int16));
    check_example(&workshop, ["lander.policy", "wider.policy"]);
}

#[test]
fn continuous_actions_and_their_noise_have_the_hosts_bits() {
    let (workshop, states) = (Workshop::default(), networks::observations(2000, 5, 0));
    let actions = ["thrust", "rudder"].map(|name| Field::continuous(name, "N", -3.0, 7.0));
    let policy =
        networks::network(networks::spec(5, actions.into()), &[24, 24], Activation::Tanh, Head::Tanh);
    let quantized =
        quantize(&policy.noise(vec![0.3, 0.6]), &QuantizeOptions::with_observations(&states)).unwrap();
    workshop.write("boat.policy", quantized.file().unwrap());
    check_example(&workshop, ["boat.policy"; 2]);
}

#[test]
fn a_recurrent_policy_has_the_hosts_bits() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/CartPoleNoVel-v1.policy"), workshop.path("pole.policy")).unwrap();
    check_example(&workshop, ["pole.policy"; 2]);
}

#[test]
fn a_picture_of_bytes_needs_the_library_that_has_convolutions() {
    let (workshop, image) = (Workshop::default(), Image::new(10, 9, 3));
    let sketch = Sketch::new(pictures::spec(image, &[50]), Head::Argmax, Activation::Relu).impala(&[4], 16);
    workshop.write("camera.policy", pictures::file(&sketch.policy(), Weights::Int8));
    workshop.run("policy export camera.policy --c -o camera.h");
    // Each board has its memory at other addresses. newlib needs its data in the RAM that QEMU offers as a heap.
    let run_with = |core: &str, [flash, ram]: [&str; 2], library: &str| {
        let (example, program) = (repository("firmware/c/example"), workshop.path("camera.elf"));
        let script = std::fs::read_to_string(example.join("mps2.ld")).unwrap();
        workshop.write(
            "board.ld",
            script.replace("0x00000000", flash).replace("0x20000000", ram).replace("4M", "256K"),
        );
        let mut compiler = Command::new("arm-none-eabi-gcc");
        compiler.args(
            format!("-mcpu={core} -mthumb -mfloat-abi=hard --specs=nano.specs --specs=rdimon.specs")
                .split(' '),
        );
        compiler.arg("-Wl,--gc-sections,-z,noexecstack").arg("-T").arg(workshop.path("board.ld"));
        compiler.arg("-o").arg(&program).arg("-I").arg(workshop.path("")).arg("-I").arg(built("firmware/c"));
        compiler.args([repository("tests/tests/c_library/camera.c"), example.join("startup.c")]);
        let chip = Chip::named(core).unwrap();
        succeed(compiler.arg(built("firmware/c").join(chip.library_folder()).join(library)));
        String::from_utf8(succeed(chip.qemu(&program).args(["-serial", "none"])).stdout).unwrap()
    };
    let file = PolicyFile::read(workshop.path("camera.policy")).unwrap();
    let (mut agent, allowed): (_, Vec<_>) =
        (HostAgent::new(file.model()), (0..50).map(|choice| choice % 3 != 0).collect());
    let line = |step| {
        let picture: Vec<f32> = (0..image.size()).map(|index| (index * index * step % 256) as f32).collect();
        let [[best], [masked]] = [None, Some(&allowed[..])].map(|mask| {
            let mut action = [0.0];
            agent.act(&picture, mask, &mut action).map(|()| action).unwrap()
        });
        format!("{best} {masked}\n")
    };
    let expected: String = (1..=3).map(line).collect();
    for (core, memory) in [
        ("cortex-m4", ["0x00000000", "0x20000000"]),
        ("cortex-m33", ["0x10000000", "0x38000000"]),
        ("cortex-m55", ["0x00000000", "0x00040000"]),
    ] {
        let printed = run_with(core, memory, "libpolicy_convolution.a");
        assert_eq!(printed, expected, "{core}");
        assert!(run_with(core, memory, "libpolicy.a").contains("layer"), "{core}");
    }
}

/// Returns what a program of `c_library/` prints on the Cortex-M4, or `None` if it fails or faults.
fn run_program(workshop: &Workshop, source: &str, library: &str, flags: &[&str]) -> Option<String> {
    let (example, program) = (repository("firmware/c/example"), workshop.path("program.elf"));
    let mut compiler = Command::new("arm-none-eabi-gcc");
    compiler
        .args("-mcpu=cortex-m4 -mthumb -mfloat-abi=soft --specs=nano.specs --specs=rdimon.specs".split(' '));
    compiler.args(flags).arg("-Wl,--gc-sections,-z,noexecstack").arg("-T").arg(example.join("mps2.ld"));
    compiler.arg("-o").arg(&program).arg("-I").arg(workshop.path("")).arg("-I").arg(built("firmware/c"));
    compiler.args([repository("tests/tests/c_library").join(source), example.join("startup.c")]);
    succeed(compiler.arg(built("firmware/c").join(library)));
    let output = DEFAULT_CHIP.qemu(&program).args(["-serial", "none"]).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// Returns a workshop with `lander.h`, and with `NAME.h` for another network with the lander's interface.
fn with_lander_and(name: &str, hidden: &[usize]) -> Workshop {
    let (workshop, spec) = (Workshop::default(), simulator::make("LunarLander-v2").unwrap().spec());
    workshop.write(&format!("{name}.policy"), networks::relu_policy(spec, hidden, Weights::Int8));
    for name in ["lander", name] {
        workshop.run(&format!("policy export {name}.policy --c -o {name}.h"));
    }
    workshop
}

#[test]
fn boot_loads_nothing_torn_from_flash_with_ecc() {
    let workshop = with_lander_and("newer", &[12]);
    let boot = |read| run_program(&workshop, "ecc_flash.c", "thumbv7em-none-eabi/libpolicy.a", &[read]);
    assert_eq!(boot("-DREAD=read_flash").unwrap(), "old new old old old new done\n");
    assert_eq!(boot("-DREAD=NULL"), None, "plain loads must fault, or the test shows nothing");
}

#[test]
fn the_stated_sizes_are_true_in_c() {
    let workshop = with_lander_and("wider", &[200]);
    let ram = run_program(&workshop, "sizes.c", "thumbv7em-none-eabi/libpolicy.a", &[]).unwrap();
    let contents = workshop.json("policy inspect lander.policy");
    assert_eq!(ram.trim(), contents["ram_bytes"].to_string());
    let sizes = ["ram_bytes", "c_memory_bytes", "rust_ram_bytes"].map(|key| contents[key].as_u64().unwrap());
    assert_eq!(sizes, [388, 260, 324]);
}

#[test]
fn unaligned_accesses_show_in_the_self_test_and_the_cortex_m0s_library_makes_none() {
    let (workshop, image) = (Workshop::default(), Image::new(10, 9, 3));
    let sketch = Sketch::new(pictures::spec(image, &[4]), Head::Argmax, Activation::Relu).impala(&[4], 16);
    let spec = networks::spec(5, vec![Field::discrete("action", 3)]);
    let table = networks::network(spec, &[24], Activation::Tanh, Head::Argmax);
    for file in [pictures::file(&sketch.policy(), Weights::Int8), networks::file(&table, Weights::Int8)] {
        workshop.write("model.policy", file);
        workshop.run("policy export model.policy --c -o model.h");
        let [tuned, aligned] = ["thumbv7em-none-eabi", "thumbv6m-none-eabi"].map(|target| {
            run_program(&workshop, "aligned.c", &format!("{target}/libpolicy_convolution.a"), &[])
        });
        assert_eq!((tuned, aligned), (None, Some("no error\n".into())));
    }
}

#[test]
fn any_names_make_a_header_that_compiles() {
    let (workshop, mut spec) = (Workshop::default(), networks::spec(6, vec![Field::discrete("int", 3)]));
    let names = ["wheel speed", "wheel-speed", "*/\n#error escaped\n/*", "θ", "ω", "ends??/"];
    for (field, name) in spec.observations.iter_mut().zip(names) {
        (field.name, field.unit) = (name.into(), name.into());
    }
    spec.id = names[2].into();
    workshop.write("2-cart.policy", networks::relu_policy(spec, &[4], Weights::Int8));
    workshop.run("policy export 2-cart.policy --c -o cart.h");
    let check = "MODEL_2_CART_IN_WHEEL_SPEED == 0 && MODEL_2_CART_IN_WHEEL_SPEED_1 == 1 && MODEL_2_CART_CHOICES_OUT_INT == 3";
    workshop.write("use.c", format!("#include \"cart.h\"\n_Static_assert({check}, \"\");\n"));
    succeed(
        Command::new("arm-none-eabi-gcc")
            .args(["-fsyntax-only", "-Wall", "-Werror"])
            .arg(workshop.path("use.c")),
    );
}

#[test]
fn the_header_numbers_each_status_as_the_library_does() {
    let [header, library] = ["include/policy.h", "src/status.rs"]
        .map(|file| std::fs::read_to_string(repository("firmware/c").join(file)).unwrap());
    let in_header = header
        .lines()
        .filter_map(|line| line.strip_prefix("  POLICY_")?.trim_end_matches(',').split_once(" = "));
    let in_header: Vec<_> =
        in_header.map(|(name, number)| (number.parse().unwrap(), name.replace('_', ""))).collect();
    let in_library =
        library.lines().filter_map(|line| Some(line.split_once(" => c\"")?.0.trim().to_uppercase()));
    assert!(!in_header.is_empty());
    assert_eq!(in_header, in_library.enumerate().collect::<Vec<(usize, _)>>());
}

#[test]
fn the_libraries_define_no_name_but_their_own() {
    for folder in CHIPS.iter().map(Chip::library_folder) {
        let mut list = Command::new("arm-none-eabi-nm");
        list.args(["--extern-only", "--defined-only", "--format=just-symbols"]);
        let names = succeed(list.arg(built("firmware/c").join(folder).join("libpolicy.a"))).stdout;
        let names = String::from_utf8(names).unwrap();
        let is_ours = |name: &str| name.starts_with("policy_") || name.starts_with("_ZN14policy_runtime");
        assert!(names.contains("policy_act") && names.lines().all(is_ours), "{names}");
    }
}
