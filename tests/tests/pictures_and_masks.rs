//! Tests learning from images and under action masks, in Python environments with known answers.

use end_to_end::{Workshop, mean_return};

const CORNER: &str = "trainer --python ./python --env gym:environments.py:Corner --hidden 16 --gamma 0.5 \
    --gate-steps 600 --scored-episodes 20";

fn hash(workshop: &Workshop, file: &str, flags: &str) -> serde_json::Value {
    workshop.json(&format!("policy eval {file} --python ./python --episodes 5 {flags}"))["trajectory_hash"]
        .clone()
}

#[test]
fn every_algorithm_learns_from_a_picture_and_its_policy_runs_on_a_chip() {
    let workshop = Workshop::with_python();
    let cases = [
        "--algo ppo --steps 3072 --rollout-steps 32 --batch-size 64 --learning-rate 2e-3 --observation-history 2",
        "--algo a2c --steps 6000 --learning-rate 2e-3 --env-arg shape=(3,12,12) --separate-critic true",
        "--algo vpg --steps 6144 --envs 4 --rollout-steps 32 --value-steps 1 --learning-rate 2e-3",
        "--algo dqn --steps 2000 --warmup-steps 200 --learning-rate 2e-3 --target-every 100",
        "--algo ppo --steps 4096 --rollout-steps 32 --network mlp",
    ];
    for (run, flags) in cases.iter().enumerate() {
        let outcome = workshop.json(&format!("{CORNER} {flags} --out {run}"));
        assert!(mean_return(&outcome) >= 4.9, "{flags}: {outcome}");
        let file = format!("{run}/model.policy");
        assert_eq!(hash(&workshop, &file, "--on qemu:cortex-m4"), hash(&workshop, &file, ""), "{flags}");
    }
    // The float export is a policy that can be imported.
    workshop.run("policy import 2/model.onnx --env gym:environments.py:Corner --python ./python --gate-steps 600 -o again.policy");
    assert_eq!(hash(&workshop, "again.policy", ""), hash(&workshop, "2/model.policy", ""));
}

#[test]
fn a_run_on_pictures_depends_neither_on_its_threads_nor_on_being_resumed() {
    let workshop = Workshop::with_python();
    for (algo, flags) in
        [("ppo", "--rollout-steps 16"), ("dqn", "--warmup-steps 100 --exploration-fraction 0.001")]
    {
        let train = format!(
            "{CORNER} --algo {algo} {flags} --envs 4 --observation-history 3 --learning-rate-schedule none --export last \
             --weights int16 --force"
        );
        workshop.run(&format!("{train} --steps 1600 --threads 1 --out whole-{algo}"));
        workshop.run(&format!("{train} --steps 832 --threads 3 --out parts-{algo}"));
        let notes = workshop.notes(&format!("trainer --resume parts-{algo} --steps 1600 --force"));
        assert!(!notes.contains("did not replay"), "{notes}");
        let [whole, parts] =
            ["whole", "parts"].map(|run| workshop.read(&format!("{run}-{algo}/model.policy")));
        assert!(whole == parts, "{algo}");
    }
}

#[test]
fn a_mask_is_kept_in_training_in_the_gate_and_on_a_chip() {
    let workshop = Workshop::with_python();
    let train =
        "trainer --python ./python --env gym:environments.py:Menu --steps 8000 --hidden 8 --gate-steps 500";
    for flags in ["--rollout-steps 32 --out run", "--algo dqn", "--algo sac --batch-size 32"] {
        assert_eq!(mean_return(&workshop.json(&format!("{train} {flags}"))), 1.0, "{flags}");
    }
    for flags in ["", "--sample-actions true"] {
        let on = |target| hash(&workshop, "run/model.policy", &format!("{flags} --on {target}"));
        assert_eq!(on("qemu:cortex-m0"), on("host"));
    }
}

#[test]
fn settings_that_do_not_suit_a_picture_or_a_mask_are_named() {
    let workshop = Workshop::with_python();
    for (flags, cause) in [
        ("--network nature", "a picture of 12 by 12: it needs a larger picture"),
        ("--network gridnet", "multiples of 16"),
        ("--network impala --engine native", "--network mlp"),
        ("--network impala --normalize-observations true", "must be false for a picture"),
        ("--network impala --action-history 1", "cannot be added to a picture"),
    ] {
        workshop.fails(&format!("{CORNER} {flags}"), cause);
    }
    workshop.fails("trainer --env CartPole-v1 --network impala", "does not observe a picture");
}

#[test]
fn a_picture_is_plain_numbers_where_convolutions_cannot_be_had() {
    let workshop = Workshop::with_python();
    let train = format!("{CORNER} --steps 64 --force");
    for flags in ["--engine native", "--action-history 1", "--normalize-observations true"] {
        assert!(workshop.notes(&format!("{train} {flags}")).contains("read as plain numbers"), "{flags}");
    }
}
