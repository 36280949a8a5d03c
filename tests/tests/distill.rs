//! Tests `trainer distill`.

use end_to_end::scores::score;
use end_to_end::{Workshop, mean_return, repository};

const BRIEFLY: &str = "--gate-steps 2000 --scored-episodes 10 --evaluation-episodes 2 --force";

#[test]
fn the_lander_shrinks_to_under_2_kib_and_still_lands() {
    let workshop = Workshop::default();
    let outcome = workshop.json("trainer distill lander.policy --hidden 16,16 --out run");
    assert!(workshop.read("run/model.policy").len() < 2048 && score(&workshop, "run") >= 250.0, "{outcome}");
    assert!(outcome["teacher_mean_return"].as_f64().unwrap() >= 270.0);
}

#[test]
fn a_student_learns_continuous_actions_a_memory_and_both_seats_of_a_kitchen() {
    for (model, flags, mark) in [
        ("Pendulum-v1", "--steps 2e5", -250.0),
        ("CartPoleNoVel-v1", "--steps 1e5", 400.0),
        ("cramped_room", "--steps 1e5 --hidden 32", 200.0),
    ] {
        let (workshop, teacher) = (Workshop::default(), repository(&format!("models/{model}.policy")));
        std::fs::copy(teacher, workshop.path("teacher")).unwrap();
        let outcome = workshop.json(&format!("trainer distill teacher {flags} {BRIEFLY} --out run"));
        assert!(mean_return(&outcome) >= mark, "{model}: {outcome}");
        assert!(workshop.read("run/model.policy").len() < workshop.read("teacher").len() * 2 / 3, "{model}");
    }
}

#[test]
fn a_python_task_keeps_its_mask_its_pictures_and_its_history() {
    let workshop = Workshop::with_python();
    let corner = "--gamma 0.5 --batch-size 64 --learning-rate 2e-3 --observation-history 2 --steps 3072";
    for (task, flags, mark) in [("Menu", "--steps 8000", 1.0), ("Corner", corner, 4.9)] {
        let briefly = "--python ./python --gate-steps 300 --scored-episodes 20 --force";
        workshop.run(&format!(
            "trainer --env gym:environments.py:{task} --hidden 16 --rollout-steps 32 {flags} {briefly} --out {task}"
        ));
        let outcome = workshop.json(&format!("trainer distill {task} --hidden 8 --steps 8192 {briefly}"));
        assert!(mean_return(&outcome) >= mark, "{task}: {outcome}");
    }
}

#[test]
fn a_run_resumes_exactly_when_its_teacher_is_gone() {
    let workshop = Workshop::default();
    let flags = "--steps 8192 --checkpoint-seconds 0 --weights int16";
    workshop.run(&format!("trainer distill lander.policy {flags} {BRIEFLY} --out run"));
    let unbroken = workshop.read("run/model.policy");
    for file in ["lander.policy", "run/checkpoints/step-0000008192.safetensors"] {
        std::fs::remove_file(workshop.path(file)).unwrap();
    }
    assert!(workshop.notes("trainer --resume run --threads 1 --force").contains("resuming at step 4096"));
    assert!(workshop.read("run/model.policy") == unbroken);
}

#[test]
fn a_student_that_falls_short_of_its_teacher_is_pointed_out() {
    let notes = Workshop::default()
        .notes(&format!("trainer distill lander.policy --hidden 2 --steps 2048 {BRIEFLY}"));
    assert!(notes.contains("warning: the student returns") && notes.contains("--hidden"), "{notes}");
}

#[test]
fn a_mistake_gets_its_cause_and_leaves_no_folder() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/babyai/GoToObj-sender.policy"), workshop.path("sender.policy")).unwrap();
    for (arguments, cause) in [
        ("missing.policy", "missing.policy"),
        ("sender.policy", "one of a pair"),
        ("lander.policy --algo ppo", "leave out --algo"),
        ("lander.policy --env CartPole-v1", "does not fit CartPole-v1"),
        ("lander.policy --hidden 256,256 --max-flash 2K", "does not fit the chip"),
    ] {
        workshop.fails(&format!("trainer distill {arguments}"), cause);
    }
    assert!(!workshop.path("runs").exists());
}
