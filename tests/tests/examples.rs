//! Runs the tutorial and the Rust example as a reader would.

use std::process::Command;

use end_to_end::{Workshop, built, repository, succeed};

/// Types the tutorial's commands, with `flags` added to its evaluation, and returns what that printed.
fn follow_the_tutorial(workshop: &Workshop, flags: &str) -> String {
    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let commands: Vec<&str> = blocks.flat_map(str::lines).collect();
    let [train, export, make, evaluate, pack] = commands[..] else { panic!("{commands:?}") };

    std::os::unix::fs::symlink(repository("examples"), workshop.path("examples")).unwrap();
    for command in [train, export, make, pack] {
        type_in(workshop, command);
    }
    assert!(
        workshop.run_tool("python3 -m zipfile --list runs/balancer/robot.zip").contains("robot/src/robot.c")
    );
    assert!(evaluate.contains("--firmware"));
    type_in(workshop, &format!("{evaluate} {flags}"))
}

/// `cargo xtask test` has built what `cargo xtask` would, and cargo must not run inside itself.
fn type_in(workshop: &Workshop, command: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", &command.replace("cargo xtask ", "$TOOLKIT/")]);
    shell.env("XDG_STATE_HOME", workshop.state());
    String::from_utf8(succeed(shell.env("TOOLKIT", built("")).current_dir(workshop.path(""))).stdout).unwrap()
}

fn check_that_it_stays_up(result: &str) {
    let figure = |label: &str| {
        result.lines().find_map(|line| line.strip_prefix(label)?.trim().parse::<u32>().ok()).unwrap()
    };
    assert!(figure("episodes") == 100 && figure("full episodes") >= 95, "{result}");
}

#[test]
fn the_tutorials_robot_stays_up_and_its_c_firmware_plays_the_hosts_episodes() {
    let (workshop, on_the_host) = (Workshop::default(), "cargo xtask policy eval runs/balancer");
    let briefly = "--episodes 10 --json";
    let in_firmware = follow_the_tutorial(&workshop, briefly);
    assert_eq!(in_firmware, type_in(&workshop, &format!("{on_the_host} {briefly}")));
    check_that_it_stays_up(&type_in(&workshop, on_the_host));
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn the_tutorial_takes_the_robot_to_c_firmware_where_it_stays_up() {
    check_that_it_stays_up(&follow_the_tutorial(&Workshop::default(), ""));
}

#[test]
fn the_rust_example_settles_at_its_target() {
    let output = Workshop::default().run("heater run");
    let excess: f32 =
        output.split_once("settles").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(excess.abs() < 2.0, "{output}");
}
