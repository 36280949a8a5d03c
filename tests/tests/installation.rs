//! Tests the product when installed from a checkout that is then deleted. `cargo xtask test --full` runs these.

use std::path::{Path, PathBuf};
use std::process::Command;

use end_to_end::{Workshop, built, repository, succeed};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 3] = ["policy-runtime", "simulator", "policy-toolchain"];

/// Returns a command that runs in the workshop, without this checkout's configuration. `line` is split at spaces.
fn outside(workshop: &Workshop, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(workshop.path("")).env_remove("LIBTORCH").env_remove("LD_LIBRARY_PATH");
    command
}

/// Returns a workshop with a clone of the last commit in `checkout`.
fn cloned() -> Workshop {
    let workshop = Workshop::default();
    succeed(outside(&workshop, "git clone --quiet").arg(repository("")).arg("checkout"));
    workshop
}

/// Returns a workshop with each packaged crate in a folder of its own, and no checkout.
fn unpacked() -> Workshop {
    let workshop = cloned();
    let mut package = outside(&workshop, "cargo package --no-verify --workspace --target-dir ../packaged");
    succeed(
        package
            .args(["--exclude", "heater", "--exclude", "xtask", "--exclude", "end-to-end"])
            .args(["--exclude", "shared-features", "--exclude", "policy-toolkit"])
            .current_dir(workshop.path("checkout")),
    );
    std::fs::remove_dir_all(workshop.path("checkout")).unwrap();
    for name in LIBRARIES.iter().chain(&["trainer"]) {
        succeed(&mut outside(&workshop, &format!("tar -xzf packaged/package/{name}-{VERSION}.crate")));
    }
    workshop
}

fn install(workshop: &Workshop, source: &str) {
    // The dependencies are kept from one test to the next, as they take ten minutes to build.
    let mut command = outside(workshop, &format!("cargo install --root installed {source} --target-dir"));
    succeed(command.arg(built("").with_file_name("dist").join("build")));
}

fn check_lands(workshop: &Workshop, programs: &Path, target: &str) {
    let json = |program: &str, arguments: &str| -> Value {
        let mut command = Command::new(programs.join(program));
        command.args(arguments.split(' ')).arg("--json").current_dir(workshop.path("")).env_clear();
        serde_json::from_slice(&succeed(command.env("PATH", "/usr/bin:/bin")).stdout).unwrap()
    };
    let policy = json("trainer", "--env LunarLander-v2")["policy"].as_str().unwrap().to_owned();
    let score = json("policy", &format!("eval {policy} --episodes 20 --on {target}"));
    assert!(score["mean_return"].as_f64().unwrap() >= 250.0, "{score}");
}

#[test]
#[ignore = "builds the product again"]
fn it_installs_from_a_git_url() {
    let workshop = cloned();
    install(
        &workshop,
        &format!("--locked --git file://{} trainer policy-toolchain", workshop.path("checkout").display()),
    );
    std::fs::remove_dir_all(workshop.path("checkout")).unwrap();
    check_lands(&workshop, &workshop.path("installed/bin"), "qemu:cortex-m4");

    // This trainer has no libtorch, as that of a light build has none.
    let mut wants_torch = outside(&workshop, "env installed/bin/trainer --env CartPole-v1 --engine torch");
    let refusal = wants_torch.output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("--features torch"));
    let handed_over = succeed(wants_torch.env("POLICY_TOOLKIT_TORCH_INSTALLER", "echo")).stdout;
    assert_eq!(handed_over, b"with-torch --env CartPole-v1 --engine torch\n");
}

#[test]
#[ignore = "builds the product again"]
fn it_installs_from_the_packaged_crates() {
    let workshop = unpacked();
    let patch = |name| format!("--config patch.crates-io.{name}.path='{name}-{VERSION}'");
    for name in ["policy-toolchain", "trainer"] {
        install(&workshop, &format!("--path {name}-{VERSION} {}", LIBRARIES.map(patch).join(" ")));
    }
    for name in LIBRARIES.iter().chain(&["trainer"]) {
        std::fs::remove_dir_all(workshop.path(&format!("{name}-{VERSION}"))).unwrap();
    }
    check_lands(&workshop, &workshop.path("installed/bin"), "qemu:cortex-m4");
}

/// Installs `source` into a new virtual environment, and uses the package and its commands with no Rust on the `PATH`.
fn check_pip_installs(workshop: &Workshop, source: &str) {
    succeed(&mut outside(workshop, "python3 -m venv installed"));
    let mut pip = outside(workshop, &format!("installed/bin/python -m pip install --quiet {source}"));
    succeed(pip.env("CARGO_TARGET_DIR", built("").with_file_name("dist").join("wheel-build")));
    std::fs::remove_dir_all(workshop.path("checkout")).ok();
    let packages = succeed(&mut outside(workshop, "installed/bin/python -m pip freeze")).stdout;
    let packages: Vec<_> = packages.split(|&byte| byte == b'\n').filter_map(|line| line.get(..5)).collect();
    assert_eq!(packages, [b"numpy", b"polic"]);

    let mut python = Command::new(workshop.path("installed/bin/python"));
    python.args(["-c", include_str!("installation/lander.py")]).current_dir(workshop.path(""));
    succeed(python.env_clear().env("PATH", "/usr/bin:/bin"));
    succeed(&mut outside(workshop, "cc -std=c99 -c lib/lander/src/lander.c"));
    check_lands(workshop, &workshop.path("installed/bin"), "qemu:cortex-m4");
}

#[test]
#[ignore = "needs `cargo xtask wheel`"]
fn the_wheel_is_small_and_needs_no_rust() {
    let folder = built("").with_file_name("dist").join("wheel");
    let wheel = std::fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let bytes = wheel.metadata().unwrap().len();
    println!("the wheel has {bytes} bytes");
    assert!(bytes < 30_000_000 && wheel.to_string_lossy().contains("-abi3-"));
    check_pip_installs(&Workshop::default(), wheel.to_str().unwrap());
}

#[test]
#[ignore = "builds the product again"]
fn pip_installs_from_a_git_url() {
    let workshop = cloned();
    check_pip_installs(&workshop, &format!("git+file://{}", workshop.path("checkout").display()));
}

#[test]
#[ignore = "builds the product again"]
fn the_readmes_python_route_works_in_a_clone() {
    let workshop = cloned();
    let readme = workshop.text("checkout/README.md");
    let between = |start: &str, end: &str| readme.split_once(start).unwrap().1.split_once(end).unwrap().0;
    succeed(&mut outside(&workshop, "python3 -m venv installed"));
    let in_clone = |program: &str| {
        let mut command = outside(&workshop, workshop.path("installed/bin").join(program).to_str().unwrap());
        command.current_dir(workshop.path("checkout"));
        command
    };
    let mut pip = in_clone("pip");
    pip.args(between("`pip ", "`").split(' '));
    succeed(pip.env("CARGO_TARGET_DIR", built("").with_file_name("dist").join("wheel-build")));
    let printed = succeed(in_clone("python").args(["-c", between("```python\n", "```")])).stdout;
    assert!(printed.starts_with(b"passed") && workshop.path("checkout/pole.zip").exists());
}

#[test]
#[ignore = "needs `cargo xtask dist`"]
fn the_archive_runs_where_it_is_unpacked() {
    let (workshop, name) =
        (Workshop::default(), format!("policy-toolkit-{VERSION}-{}-linux", std::env::consts::ARCH));
    let archive: PathBuf = built("").with_file_name("dist").join(format!("{name}.tar.gz"));
    succeed(outside(&workshop, "tar -xzf").arg(archive));
    check_lands(&workshop, &workshop.path(&name).join("bin"), "qemu:cortex-m4");
}

#[test]
#[ignore = "needs `cargo xtask dist`"]
fn firmware_builds_against_the_packaged_runtime() {
    let workshop = unpacked();
    std::fs::create_dir_all(workshop.path("robot/src")).unwrap();
    let manifest = format!(
        "[package]\nname = 'robot'\nedition = '2024'\n[dependencies]\npolicy-runtime = {{ path = '../policy-runtime-{VERSION}' }}\n"
    );
    workshop.write("robot/Cargo.toml", manifest);
    workshop.write("robot/src/main.rs", include_str!("installation/robot.rs"));
    let mut build = Command::new(built("xtask"));
    build.args(["cross", "thumbv7em-none-eabihf", "build", "--release", "--manifest-path"]);
    succeed(build.arg(workshop.path("robot/Cargo.toml")).env_remove("CARGO_TARGET_DIR"));
    let (image, policy) =
        (workshop.read("robot/target/thumbv7em-none-eabihf/release/robot"), workshop.read("lander.policy"));
    assert!(image.windows(policy.len()).any(|part| part == policy));
}
