//! Tests privileged fields from the command line: a `Dict`'s groups, `--privileged`, and a teacher with its student.

use end_to_end::{Workshop, mean_return};
use serde_json::Value;

const SLIDER: &str = "--env gym:varied.py:Slider --python ./python";
const BRIEFLY: &str = "--gate-steps 2000 --force";

fn fields(workshop: &Workshop, run: &str) -> Vec<Value> {
    let inspection = workshop.json(&format!("policy inspect {run}"));
    inspection["observations"].as_array().unwrap().iter().map(|field| field["name"].clone()).collect()
}

#[test]
fn a_teacher_that_sees_the_speed_is_distilled_into_a_student_that_remembers() {
    let workshop = Workshop::with_python();
    let teacher =
        workshop.json(&format!("trainer {SLIDER} --reveal-privileged --steps 6e4 {BRIEFLY} --out teacher"));
    assert_eq!(fields(&workshop, "teacher"), ["position", "critic"]);
    let distil = format!("trainer distill teacher --python ./python --steps 1e5 {BRIEFLY}");
    let student = workshop.json(&format!("{distil} --checkpoint-seconds 0 --out student"));
    assert_eq!(fields(&workshop, "student"), ["position"]);
    assert!(workshop.run("policy inspect student").contains("gru"));
    assert_eq!(student["teacher_mean_return"], teacher["mean_return"]);
    assert!(mean_return(&student) > 0.95 * mean_return(&teacher), "{student} and {teacher}");
    let forgetful = workshop.json(&format!("{distil} --memory none"));
    assert!(mean_return(&forgetful) < 0.9 * mean_return(&teacher), "{forgetful}");
    workshop.run("policy eval student --episodes 2 --on qemu:cortex-m4");
    workshop.check_resumes_exactly("student");
}

#[test]
fn the_critics_group_reaches_no_export() {
    let workshop = Workshop::with_python();
    let notes =
        workshop.notes(&format!("trainer {SLIDER} --observation-history 2 --steps 4096 {BRIEFLY} --out run"));
    assert!(notes.contains("only the critic reads the privileged critic"), "{notes}");
    assert_eq!(fields(&workshop, "run"), ["position"]);
    workshop.run("policy export run --source --name slider -o slider");
    assert!(!workshop.text("slider/src/slider.h").to_lowercase().contains("critic"));
    workshop.run(&format!("policy eval run/model.onnx {SLIDER} --observation-history 2 --episodes 2"));
    workshop.run("trainer export run/checkpoints/best.safetensors --out again");
    assert_eq!(fields(&workshop, "again"), ["position"]);
}

#[test]
fn any_field_or_randomised_key_can_be_privileged_and_a_student_can_lose_more() {
    let workshop = Workshop::default();
    let pole = format!("trainer --env CartPole-v1 --randomize length=0.4..0.6 --steps 2048 {BRIEFLY}");
    workshop.run(&format!("{pole} --privileged velocity,length --out run"));
    assert_eq!(fields(&workshop, "run"), ["position", "angle", "angular_velocity"]);
    workshop.run(&format!("{pole} --privileged length --reveal-privileged --out teacher"));
    assert_eq!(fields(&workshop, "teacher").last().unwrap(), "length");
    workshop.run(&format!(
        "trainer distill teacher --privileged velocity,angular_velocity --steps 2048 {BRIEFLY} --out student"
    ));
    assert_eq!(fields(&workshop, "student"), ["position", "angle"]);
    for run in ["run", "teacher", "student"] {
        workshop.run(&format!("policy eval {run} --episodes 2 --env-arg length=0.7"));
    }

    workshop.fails(&format!("{pole} --privileged velocty"), "did you mean `velocity`?");
    workshop.fails(
        &format!("{pole} --privileged position,velocity,angle,angular_velocity"),
        "nothing to observe",
    );
    workshop.fails(&format!("{pole} --reveal-privileged"), "is for a teacher");
    workshop.fails("trainer --resume run --privileged velocity", "cannot change on resume");
}

#[test]
fn no_condition_touches_a_privileged_field() {
    let workshop = Workshop::default();
    let pole = format!("trainer --env CartPole-v1 --privileged velocity --steps 2048 {BRIEFLY}");
    let policies = ["0.1,0.01,0.2", "0.1,0,0.01,0.2", "0.1,1000,0.01,0.2"].map(|steps| {
        workshop.run(&format!("{pole} --observation-resolution {steps} --out run{steps}"));
        workshop.read(&format!("run{steps}/model.onnx"))
    });
    assert!(policies.iter().all(|policy| *policy == policies[0]));
    workshop.fails(&format!("{pole} --observation-noise 1,1"), "each of the 3 fields");
    workshop.fails(&format!("{pole} --randomize observation_bias.velocity=0..1"), "no continuous sensor");
}
