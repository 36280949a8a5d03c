//! Tests `--angle`: whole turns make no difference to a policy, on any core.

use end_to_end::source::{Platform, Replay};
use end_to_end::{Workshop, largest_difference, mean_return};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::CHIPS;

const DIAL: &str = "--env gym:varied.py:Dial --python ./python --angle heading";
/// The gate allows 0.5% of an action's range at the 99th percentile, and this is a fifth of that.
const TOLERANCE: f32 = 0.002;

/// Returns the actions for one episode of headings, to each of which a number of turns is added.
fn actions(workshop: &Workshop, turn: f64, turns: impl Fn(i32) -> i32, target: &str) -> Vec<f32> {
    let row = |step: i32| format!("0.2,{},11\n", turn * (f64::from(step) / 61.0 + f64::from(turns(step))));
    workshop.write("rows.csv", (-30..=30).map(row).collect::<String>());
    let printed = workshop.run(&format!("policy run run --input rows.csv --on {target}"));
    let actions: Vec<f32> = printed.lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(actions.len(), 61, "{printed}");
    actions
}

#[test]
fn whole_turns_leave_the_action_as_it_is_on_every_core() {
    for (flags, turn) in [
        ("", std::f64::consts::TAU),
        ("--env-arg unit=deg --observation-history 3 --action-history 1 --history-padding zeros", 360.0),
        ("--observation-history 2", std::f64::consts::TAU),
        ("--memory gru --memory-size 8", std::f64::consts::TAU),
    ] {
        let workshop = Workshop::with_python();
        let outcome = workshop.json(&format!("trainer {DIAL} {flags} --hidden 16 --gamma 0 --learning-rate 5e-3 --steps 6e4 --gate-steps 3000 --out run"));
        assert!(outcome["gate"] == "passed" && mean_return(&outcome) > -1.0, "{flags}: {outcome}");
        assert_eq!(workshop.json("policy inspect run")["inputs"], 3);

        let within = actions(&workshop, turn, |_| 0, "host");
        let wandering = |step: i32| [1, -1, 0, 7, -40][step.unsigned_abs() as usize % 5];
        for turns in [|_| 1, |_| -1, wandering] {
            let difference = largest_difference(&within, &actions(&workshop, turn, turns, "host"));
            assert!(difference < TOLERANCE, "{flags}: {difference}");
        }
        let on_the_host = actions(&workshop, turn, wandering, "host");
        for chip in CHIPS {
            assert_eq!(
                actions(&workshop, turn, wandering, &format!("qemu:{}", chip.name)),
                on_the_host,
                "{flags}"
            );
        }
        let file = PolicyFile::read(workshop.path("run")).unwrap();
        Replay::new(&file, 100, 0).check(&Platform::hosts()[0], "-O2", flags);
    }
}

#[test]
fn the_onnx_file_takes_the_raw_angle_too() {
    let workshop = Workshop::with_python();
    let outcome =
        workshop.json(&format!("trainer {DIAL} --hidden 16 --steps 2e4 --gate-steps 1000 --force --out run"));
    let flags = format!("--env gym:varied.py:Dial --python ./python --seed {}", 5u64 << 40);
    let float = workshop.json(&format!("policy eval run/model.onnx {flags}"));
    assert!((mean_return(&float) - mean_return(&outcome)).abs() < 0.05, "{float} and {outcome}");
}

#[test]
fn a_student_keeps_its_teachers_angles() {
    let workshop = Workshop::with_python();
    let briefly = "--steps 2e4 --gate-steps 1000 --force";
    workshop.run(&format!("trainer {DIAL} --hidden 16 {briefly} --out teacher"));
    workshop.run(&format!("trainer distill teacher --python ./python {briefly} --out run"));
    let [within, beyond] =
        [|_| 0, |_| 9].map(|turns: fn(i32) -> i32| actions(&workshop, std::f64::consts::TAU, turns, "host"));
    assert!(largest_difference(&within, &beyond) < TOLERANCE);
}

#[test]
fn a_field_that_is_no_angle_is_named() {
    let workshop = Workshop::with_python();
    workshop.fails(&format!("trainer {DIAL},heding"), "did you mean `heading`?");
    workshop.fails(&format!("trainer {DIAL} --env-arg unit=counts"), "whose unit is [counts]");
    workshop.fails(&format!("trainer {DIAL} --privileged heading"), "which is privileged");
}
