//! Builds the example sketches with Arduino's own builder, and runs them in simavr.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use end_to_end::source::simavr;
use end_to_end::{Workshop, mean_return, succeed};

/// Debian's core needs a macro that its compiler gives only to C.
const BUILDER: &str = "arduino-builder -prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__ \
    -compile -warnings all -hardware /usr/share/arduino/hardware \
    -hardware /usr/share/arduino-builder -tools /usr/bin -libraries libraries -fqbn arduino:avr:uno";

/// Installs a policy's zip as the Arduino IDE does.
fn install(workshop: &Workshop, policy: &str) {
    workshop.run(&format!("policy export {policy} --source --name robot -o robot.zip"));
    workshop.run_tool("python3 -m zipfile --extract robot.zip libraries");
}

/// Builds one of the library's sketches for an Uno, and returns its ELF file.
fn build(workshop: &Workshop, sketch: &str) -> PathBuf {
    std::fs::create_dir_all(workshop.path("build")).unwrap();
    let mut builder = workshop.tool(BUILDER);
    builder.arg("-build-path").arg(workshop.path("build"));
    let output = succeed(builder.arg(format!("libraries/robot/examples/{sketch}/{sketch}.ino")));
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let is_about_ours = |line: &&str| line.contains("warning") && !line.starts_with("/usr/");
    assert_eq!(printed.lines().find(is_about_ours), None);
    workshop.path(&format!("build/{sketch}.ino.elf"))
}

/// A simulated Uno, which runs the link's sketch on a pseudo-terminal.
struct Uno {
    simavr: Child,
    /// This is what `--on` takes.
    target: String,
}

impl Uno {
    fn with_link(workshop: &Workshop) -> Self {
        let mut simavr =
            simavr("atmega328p", &build(workshop, "Link")).arg("pty").stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(simavr.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { simavr, target: format!("serial:{port}") }
    }
}

impl Drop for Uno {
    fn drop(&mut self) {
        self.simavr.kill().and_then(|()| self.simavr.wait()).unwrap();
    }
}

#[test]
fn an_uno_flies_the_distilled_lander_through_the_link_as_the_host_does() {
    let workshop = Workshop::default();
    workshop.run("trainer distill lander.policy --out small");
    install(&workshop, "small");
    let uno = Uno::with_link(&workshop);
    let fly = |target: &str| workshop.json(&format!("policy eval small --episodes 5 --on {target}"));
    let flown = fly(&uno.target);
    assert!(flown == fly("host") && mean_return(&flown) > 200.0, "{flown}");

    let cost = workshop.json(&format!("policy bench small --on {}", uno.target));
    let [fixed, float] = ["cycles", "f32_cycles"].map(|key| cost[key].as_u64().unwrap());
    assert!(cost["kernel"] == "c-avr" && 448 * 14 < fixed && fixed < float && float < 40_000, "{cost}");
    workshop.fails(
        &format!("policy eval lander.policy --on {}", uno.target),
        "the device runs the policy with CRC",
    );
    workshop.fails(&format!("policy update lander.policy --on {}", uno.target), "takes no updates");
}

/// Returns the reports of the control loop's first three seconds, after this edit of its sketch.
fn reports(workshop: &Workshop, [old, new]: [&str; 2]) -> Vec<String> {
    install(workshop, "lander.policy");
    let path = "libraries/robot/examples/ControlLoop/ControlLoop.ino";
    assert!(workshop.text(path).contains(old));
    workshop.write(path, workshop.text(path).replacen(old, new, 1));
    let mut simavr = simavr("atmega328p", &build(workshop, "ControlLoop"));
    let printed = String::from_utf8(succeed(simavr.arg("3.5").stdin(Stdio::null())).stdout).unwrap();
    printed.lines().map(String::from).collect()
}

#[test]
fn the_control_loop_keeps_its_rate_and_falls_back_on_each_fault() {
    let workshop = Workshop::default();
    assert_eq!(reports(&workshop, ["", ""]), ["50 acts, 0 fallbacks, 0 late, 0 clamped"; 3]);
    // In each second, one reading is missing, two are NaN, one makes the action late, and one is far out of range.
    let faults = "static uint8_t step; step = (step + 1) % 50;
        if (step == 10 || step == 11) observation[0] = NAN;
        if (step == 20) delay(12);
        if (step == 30) observation[1] = 1e9;
        return step != 40;";
    assert_eq!(reports(&workshop, ["return true;", faults]), ["46 acts, 4 fallbacks, 1 late, 1 clamped"; 3]);
    // An actuator that blocks until just after the fifteenth period's start makes it miss fourteen.
    let blocking = "static void drive() { static uint8_t step; if (++step % 36 == 10) while (micros() - periodStart < 301000) {}";
    assert_eq!(
        reports(&workshop, ["static void drive() {", blocking]),
        ["36 acts, 0 fallbacks, 14 late, 0 clamped"; 3]
    );
    assert_eq!(reports(&workshop, ["(&state) == 0;", "(&state) != 0;"]), ["the self-test failed"; 3]);
}
