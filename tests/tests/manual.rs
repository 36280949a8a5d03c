//! Runs the README, the tutorials and the examples as a reader would.

mod links;
mod reader;

use end_to_end::Workshop;
use reader::{Reader, blocks};

/// Reads the number that follows `label` at the start of a line.
#[track_caller]
fn figure(printed: &str, label: &str) -> f64 {
    let number = |line: &str| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok();
    printed.lines().find_map(number).unwrap_or_else(|| panic!("no `{label}` in {printed}"))
}

/// Checks that the page's two evaluations, of which one is on a chip, played the same episodes.
#[track_caller]
fn check_chip_agrees(reader: &Reader) -> &str {
    let [first, second] = reader.printed("policy eval")[..] else { panic!("there are not two evaluations") };
    assert!(
        first == second && first.contains("trajectory hash") && reader.printed("--on qemu:").contains(&first)
    );
    first
}

#[test]
fn the_readme_works() {
    let reader = Reader::follow("README.md", Some(("lander", "lander.zip")));
    let trained = reader.printed("trainer --env")[0];
    assert!(figure(trained, "return") > 270.0, "{trained}");
    let report = trained.lines().find_map(|line| line.strip_prefix("report")).unwrap();
    assert!(reader.workshop.text(report.trim()).contains("You can flash this"));
    assert!(figure(reader.printed("pt.train")[0], "passed") > 475.0);
    assert!(reader.workshop.path("pole.zip").exists());
    assert!(reader.printed("policy serve")[0].starts_with("serving http://127.0.0.1:"));
    check_chip_agrees(&reader);
}

#[test]
fn the_tutorials_robot_stays_up_in_c_firmware() {
    let reader = Reader::follow("docs/start/tutorial.md", Some(("robot", "runs/balancer/robot")));
    assert!(figure(check_chip_agrees(&reader), "full episodes") >= 9.0);
    assert!(figure(&reader.workshop.run("policy eval runs/balancer"), "full episodes") >= 95.0);
    let report = reader.workshop.text("runs/balancer/report.html");
    assert!(report.contains("You can flash this") && report.contains("Kept alone"));
    let listed = reader.workshop.run_tool("python3 -m zipfile --list runs/balancer/robot.zip");
    assert!(listed.contains("robot/src/robot.c"));
}

#[test]
fn the_import_tutorial_fits_a_lander_into_its_budget() {
    let reader = Reader::follow("docs/import/tutorial.md", None);
    assert!(reader.printed("# is refused")[0].contains("would fit with --hidden"));
    assert!(figure(check_chip_agrees(&reader), "return") > 250.0);
    assert!(reader.workshop.json("policy inspect small")["cycles"]["cortex-m4"].as_u64() < Some(3000));
    assert!(
        reader.workshop.path("lander.report.html").exists()
            && reader.workshop.path("lander/src/lander.c").exists()
    );
}

#[test]
fn the_tutorial_on_comparing_draws_both_algorithms() {
    let reader = Reader::follow("docs/train/comparing.md", None);
    let curves = reader.workshop.text("runs/comparison/curves.svg");
    assert!(curves.contains("ppo") && curves.contains("a2c"));
    assert!(reader.workshop.text("runs/comparison/report.html").contains(" best"));
    assert_eq!(reader.printed("trainer plot")[0].matches("seeds: 3").count(), 2);
    assert!(reader.workshop.read("curves.png").starts_with(b"\x89PNG"));
}

#[test]
fn the_manuals_own_environment_is_learned() {
    let blocks = blocks("docs/train/your-environment.md");
    let mut reader = Reader::new();
    reader.workshop.write("heater.py", &blocks[0].1);
    reader.type_in(&blocks[1].1);
    assert!(reader.workshop.text("runs/heater/report.html").contains("You can flash this"));
    assert!(figure(reader.printed("policy eval")[0], "return") > -150.0);
}

#[test]
fn the_rust_example_settles_at_its_target() {
    let output = Workshop::default().run("heater run");
    let excess: f32 =
        output.split_once("settles").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(excess.abs() < 2.0, "{output}");
}
