//! The tutorial and the Rust example, as a reader would run them.

use std::process::Command;

use end_to_end::{Workshop, built, repository, succeed};

#[test]
fn the_tutorial_takes_the_robot_to_c_firmware_where_it_stays_up() {
    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let commands: Vec<&str> = blocks.flat_map(str::lines).collect();
    assert!(commands.len() <= 5, "{commands:?}");

    let (workshop, mut result) = (Workshop::default(), String::new());
    std::os::unix::fs::symlink(repository("examples"), workshop.path("examples")).unwrap();
    // `cargo xtask test` has built what `cargo xtask` would, and cargo must not run inside itself.
    for command in commands.iter().filter(|&&command| command != "cargo xtask firmware") {
        let line = command.replace("cargo xtask ", "$TOOLKIT/");
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).env("TOOLKIT", built("")).current_dir(workshop.path(""));
        result = String::from_utf8(succeed(&mut shell).stdout).unwrap();
    }
    assert!(commands.last().unwrap().contains("--firmware"));
    let figure = |label: &str| {
        result.lines().find_map(|line| line.strip_prefix(label)?.trim().parse::<u32>().ok()).unwrap()
    };
    assert!(figure("episodes") == 100 && figure("full episodes") >= 95, "{result}");
}

#[test]
fn the_rust_example_settles_at_its_target() {
    let output = Workshop::default().run("heater run");
    let excess: f32 =
        output.split_once("settles").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(excess.abs() < 2.0, "{output}");
}
