//! Tests `--chip`, `--max-instructions` and `--max-cycles`, and the cost that the commands print.

use end_to_end::{Workshop, networks, repository};
use policy_toolchain::export_onnx;
use policy_toolchain::internal::CHIPS;
use policy_toolchain::{Activation, Head};
use serde_json::Value;
use simulator::Field;

const BRIEF: &str = "trainer --env CartPole-v1 --steps 2048 --gate-steps 2000 --force";

fn count(result: &Value, unit: &str, core: &str) -> u64 {
    result[unit][core].as_u64().unwrap_or_else(|| panic!("no {unit} for {core} in {result}"))
}

/// Runs a command that must be refused, and returns the hidden widths that the refusal suggests.
fn advice(workshop: &Workshop, line: &str) -> String {
    let output = workshop.command(line).output().unwrap();
    let refusal = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success(), "{line}");
    refusal.split_once("with --hidden ").expect(&refusal).1.split_whitespace().next().unwrap().to_owned()
}

#[test]
fn inspect_gives_every_cores_instructions_and_three_cores_cycles() {
    let workshop = Workshop::default();
    let (contents, text) =
        (workshop.json("policy inspect lander.policy"), workshop.run("policy inspect lander.policy"));
    for chip in CHIPS {
        assert!(
            text.contains(&format!("{} instructions", count(&contents, "instructions", chip.name))),
            "{text}"
        );
    }
    let timed: Vec<_> = contents["cycles"].as_object().unwrap().keys().collect();
    assert_eq!(timed, ["cortex-m0", "cortex-m3", "cortex-m4"]);
    assert!(
        text.contains(&format!("{} modelled cycles on cortex-m4", count(&contents, "cycles", "cortex-m4")))
    );
}

#[test]
fn a_time_budget_is_checked_exactly_before_training() {
    let workshop = Workshop::default();
    let printed = workshop.run(&format!("{BRIEF} --weights int8 --chip Cortex-M0+ --out run"));
    let contents = workshop.json("policy inspect run");
    let [instructions, cycles] = ["instructions", "cycles"].map(|unit| count(&contents, unit, "cortex-m0"));
    assert!(
        printed.contains(&format!("{instructions} instructions, {cycles} modelled cycles on cortex-m0")),
        "{printed}"
    );
    assert!(printed.contains(&format!("{} bytes of flash", contents["flash_bytes"])), "{printed}");

    let on_m0 = format!("{BRIEF} --chip cortex-m0");
    workshop.fails(
        &format!("{on_m0} --max-instructions {}", instructions - 1),
        &format!("needs {instructions} instructions"),
    );
    workshop
        .fails(&format!("{on_m0} --max-cycles {}", cycles - 1), &format!("needs {cycles} modelled cycles"));
    assert!(!workshop.path("runs").exists());
    let outcome =
        workshop.json(&format!("{on_m0} --max-instructions {instructions} --set max_cycles=1M --out tight"));
    assert_eq!(outcome["instructions"], contents["instructions"]);
    workshop.run("trainer --resume tight --chip cortex-m4 --max-instructions 8k");
}

#[test]
fn a_refusal_names_widths_that_fit() {
    let workshop = Workshop::default();
    for (index, flags) in
        ["--max-instructions 3000", "--hidden 96,48 --memory gru --memory-size 8 --max-cycles 7k"]
            .iter()
            .enumerate()
    {
        let widths = advice(&workshop, &format!("{BRIEF} {flags}"));
        let flags = flags.trim_start_matches("--hidden 96,48");
        let outcome = workshop.json(&format!("{BRIEF} {flags} --hidden {widths} --out run{index}"));
        let (unit, limit) = [("instructions", 3000), ("cycles", 7000)][index];
        assert!((limit * 2 / 3..=limit).contains(&count(&outcome, unit, "cortex-m4")), "{widths}: {outcome}");
    }
    workshop.fails(&format!("{BRIEF} --max-instructions 100"), "No narrower --hidden would fit");

    let widths = advice(&workshop, "trainer distill lander.policy --hidden 64,64 --max-instructions 2000");
    assert!(["20,20", "24,24"].contains(&widths.as_str()), "{widths}");
    let lander = repository("models/LunarLander-v2.onnx");
    let import = format!("policy import {} --env LunarLander-v2 -o out.policy", lander.display());
    assert_eq!(advice(&workshop, &format!("{import} --max-instructions 2000")), widths);
    assert!(!workshop.path("out.policy").exists());
}

#[test]
fn the_gate_widens_only_within_the_budget() {
    let workshop = Workshop::default();
    // The worst of many actions is too far off with 8-bit weights.
    let torque = |joint| Field::continuous(&format!("torque_{joint}"), "", -1.0, 1.0);
    let spec = networks::spec(32, (0..24).map(torque).collect());
    workshop.write(
        "net.onnx",
        export_onnx(&networks::network(spec, &[64, 64], Activation::Relu, Head::Tanh)).unwrap(),
    );
    workshop.write("states.csv", networks::csv(&networks::observations(2000, 32, 1)));
    let import = |flags: &str| {
        workshop
            .json(&format!("policy import net.onnx --calibration states.csv -o net.policy --force {flags}"))
    };
    let (free, narrow) = (import(""), import("--weights int8"));
    let [wide, least] = [&free, &narrow].map(|result| count(result, "instructions", "cortex-m0"));
    assert!(free["gate"] == "passed" && wide > least, "{free}");
    assert_eq!(
        import(&format!("--chip cortex-m0 --max-instructions {wide}"))["instructions"],
        free["instructions"]
    );
    assert_eq!(
        count(
            &import(&format!("--weights int8 --chip cortex-m0 --max-instructions {least}")),
            "instructions",
            "cortex-m0"
        ),
        least
    );
    let limited = import(&format!("--chip cortex-m0 --max-instructions {}", wide - 1));
    assert!(count(&limited, "instructions", "cortex-m0") < wide && limited["gate"] == "refused", "{limited}");
    assert!(limited["report"]["over_budget"].as_u64().unwrap() > 0);

    // On the Cortex-M4 the wider weights take fewer cycles, so a limit can call for them.
    let cycles = count(&narrow, "cycles", "cortex-m4") - 1;
    assert!(count(&import(&format!("--max-cycles {cycles}")), "cycles", "cortex-m4") <= cycles);
}

#[test]
fn mistakes_are_named() {
    let workshop = Workshop::default();
    for (flags, cause) in [
        ("--chip esp32", "cortex-m55"),
        ("--set chip=cortexm4", "did you mean `cortex-m4`?"),
        ("--chip cortex-m7 --max-cycles 1e4", "give --max-instructions for cortex-m7"),
        ("--max-cycles 1ms", "write a count as"),
        ("--max-instructions 0", "at least 1"),
    ] {
        workshop.fails(&format!("{BRIEF} {flags}"), cause);
    }
}
