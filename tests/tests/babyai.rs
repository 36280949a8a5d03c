//! Tests training and playing BabyAI's senders and receivers, and recording their messages.

use std::collections::HashSet;

use end_to_end::{Workshop, networks, python_script, repository, succeed};
use policy_toolchain::PolicyFile;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde_json::Value;
use simulator::internal::{Encoding, History};
use simulator::tasks::babyai::Level;

const BRIEFLY: &str = "--envs 4 --rollout-steps 32 --gate-steps 200 --scored-episodes 2 --evaluation-episodes 1 --weights int16";

fn with_pairs() -> Workshop {
    let workshop = Workshop::default();
    for entry in std::fs::read_dir(repository("models/babyai")).unwrap().flatten() {
        std::fs::copy(entry.path(), workshop.path("").join(entry.file_name())).unwrap();
    }
    workshop
}

fn figure(result: &Value, key: &str) -> f64 {
    result[key].as_f64().unwrap()
}

fn stored(workshop: &Workshop, path: &str) -> Value {
    serde_json::from_slice(&workshop.read(path)).unwrap()
}

#[test]
fn each_shipped_pair_succeeds_within_the_originals_steps() {
    let workshop = with_pairs();
    for (level, steps) in Level::ALL.into_iter().zip([10.2, 12.0, 22.3, 22.3]) {
        let score = workshop.json(&format!("policy eval {}-receiver.policy --episodes 1000", level.name()));
        assert!(
            figure(&score, "success_rate") >= 0.98 && figure(&score, "mean_length") <= steps,
            "{level:?}: {score}"
        );
    }
}

#[test]
fn shuffled_messages_make_episodes_longer() {
    let workshop = with_pairs();
    for name in ["GoToObj", "GoToObjUnlocked"] {
        let [plain, shuffled] = ["", "--shuffle-messages"].map(|flag| {
            figure(
                &workshop.json(&format!("policy eval {name}-sender.policy --episodes 500 {flag}")),
                "mean_length",
            )
        });
        assert!(shuffled > 1.3 * plain, "{name}: {shuffled} against {plain}");
    }
}

#[test]
fn a_pair_learns_to_talk() {
    let length = |flag: &str| {
        let flags = "--n 8 --frames 1.5e6 --gate-steps 2000 --scored-episodes 500 --weights int16";
        figure(
            &Workshop::default().json(&format!("trainer --env BabyAI-GoToObj-v0 {flags} {flag}")),
            "mean_length",
        )
    };
    let [talking, silent] = ["", "--no-comm"].map(length);
    assert!(silent > 1.3 * talking, "{silent} against {talking}");
}

#[test]
fn two_chips_that_pass_only_the_message_play_the_hosts_episodes() {
    let workshop = with_pairs();
    let play = |targets| {
        workshop.json(&format!("policy eval GoToObjLocked_ambiguous-receiver.policy --episodes 10 {targets}"))
    };
    assert_eq!(play("--on qemu:cortex-m4"), play(""));
    assert_eq!(play("--on qemu:cortex-m0 --sender-on qemu:riscv32"), play(""));
}

#[test]
fn a_corpus_has_a_line_for_each_episode_and_its_own_statistics() {
    let (workshop, pair) = (
        with_pairs(),
        "trainer corpus --sender GoToObjLocked-sender.policy --receiver GoToObjLocked-receiver.policy",
    );
    let printed = workshop.json(&format!(
        "{pair} --episodes 333 --out c --env BabyAI-GoToObjLocked-v0 --n 8 --len-message 8 --seed 1 --tb"
    ));
    let lines: Vec<Vec<u8>> =
        workshop.text("c/corpus.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() == 333 && lines.iter().all(|line| !line.is_empty() && line.len() % 8 == 0));
    let (tokens, metadata) = (lines.concat(), stored(&workshop, "c/metadata.json"));
    let share =
        |token: &u8| tokens.iter().filter(|&other| other == token).count() as f64 / tokens.len() as f64;
    let distinct: HashSet<u8> = tokens.iter().copied().collect();
    let played = workshop.json("policy eval GoToObjLocked-receiver.policy --episodes 333");
    for (key, expected) in [
        ("lines", 333.0),
        ("tokens", tokens.len() as f64),
        ("tokens_per_line", tokens.len() as f64 / 333.0),
        ("distinct_tokens", distinct.len() as f64),
        ("distinct_lines", lines.iter().collect::<HashSet<_>>().len() as f64),
        ("unigram_entropy", distinct.iter().map(|token| -share(token) * share(token).log2()).sum()),
        ("success_rate", figure(&played, "success_rate")),
        ("mean_length", figure(&played, "mean_length")),
    ] {
        assert!((figure(&metadata, key) - expected).abs() < 1e-9, "{key}: {metadata}");
    }
    assert_eq!(printed, metadata);

    workshop.fails(&format!("{pair} --episodes 3 --out c"), "--overwrite");
    workshop.run(&format!("{pair} --episodes 333 --out drawn --sample"));
    assert!(workshop.read("drawn/corpus.jsonl") != workshop.read("c/corpus.jsonl"));
    for (flag, cause) in [
        ("--n 4", "--n is 4 in the command and 8 in the files"),
        ("--no-comm", "--no-comm is true in the command"),
        ("--frames 5e7", "--frames is 50000000 in the command"),
        ("--env BabyAI-GoToObj-v0", "\"BabyAI-GoToObjLocked-v0\" in the files"),
        ("--episodes 2e6", "from 1 to 1000000"),
    ] {
        workshop.fails(&format!("{pair} --out no {flag}"), cause);
    }
}

#[test]
fn a_sender_and_a_receiver_from_two_runs_are_refused_with_what_differs() {
    let workshop = with_pairs();
    for (out, flags) in
        [("a", ""), ("b", "--learning-rate 0.01"), ("c", "--n 2 --num-symbols 5 --conventional")]
    {
        workshop.run(&format!(
            "trainer --env BabyAI-GoToObj-v0 --name x --frames 256 {BRIEFLY} {flags} --force --out {out}"
        ));
    }
    for (sender, cause) in [
        ("b/x-sender.policy", "come from two trainings"),
        ("c", "--num-symbols is 5 in the sender and 8 in the receiver"),
        ("GoToObjLocked-sender.policy", "--env is \"BabyAI-GoToObjLocked-v0\" in the sender"),
        ("a/x-receiver.policy", "is a receiver, and not a sender"),
        ("lander.policy", "is no sender: it was trained for LunarLander-v2"),
    ] {
        workshop.fails(
            &format!("trainer corpus --sender {sender} --receiver a/x-receiver.policy --out no"),
            cause,
        );
        workshop.fails(&format!("policy eval a --partner {sender}"), cause);
    }
    std::fs::remove_file(workshop.path("a/x-sender.policy")).unwrap();
    workshop.fails("policy eval a", "its sender is not beside it");
}

#[test]
fn each_variant_trains_and_resumes_exactly() {
    for variant in [
        "--informed-sender --archimedean --tb",
        "--conventional --memory lstm",
        "--no-comm --memory none",
        "--algo a2c",
    ] {
        let workshop = Workshop::default();
        let flags = format!(
            "--env BabyAI-GoToObjLocked-v0 --n 3 --len-message 2 --name x --frames 640 {BRIEFLY} {variant}"
        );
        let outcome = workshop.json(&format!("trainer {flags} --export last --checkpoint-seconds 0"));
        let run = outcome["run_dir"].as_str().unwrap();
        assert!(
            run.starts_with("runs/x-seed1-") && outcome["sender"] == format!("{run}/x-sender.policy"),
            "{outcome}"
        );
        let files = || ["sender", "receiver"].map(|role| workshop.read(&format!("{run}/x-{role}.policy")));
        let unbroken = files();
        std::fs::remove_file(workshop.path(&format!("{run}/checkpoints/step-0000000640.safetensors")))
            .unwrap();
        assert!(
            workshop
                .notes(&format!("trainer --resume {run} --threads 1 --num-symbols 8"))
                .contains("resuming at step 512")
        );
        assert!(files() == unbroken, "{variant}");
    }
}

#[test]
fn settings_that_cannot_apply_are_refused() {
    for (flags, cause) in [
        ("CartPole-v1 --n 8", "are for BabyAI"),
        ("CartPole-v1 --memory-size 8", "needs `memory`"),
        ("BabyAI-GoToObj-v0 --max-flash 60K", "the sender does not fit"),
        ("CartPole-v1 --network film", "for BabyAI"),
        ("BabyAI-GoToObj-v0 --n 0", "`n` must be at least 1"),
        ("BabyAI-GoToObj-v0 --num-symbols 1000", "from 2 to 256"),
        ("BabyAI-GoToObj-v0 --algo dqn", "These do, with --algo: ppo, a2c"),
        ("BabyAI-GoToObj-v0 --name ../x", "not a plain name"),
        ("BabyAI-GoToObj-v0 --action-delay 1", "one agent"),
        ("BabyAI-GoToObj-v0 --observation-history 2", "one agent"),
    ] {
        Workshop::default().fails(&format!("trainer --env {flags}"), cause);
    }
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn the_originals_network_trains_exports_and_passes_the_open_loop() {
    let workshop = Workshop::default();
    let flags =
        "--preset babyai-paper --n 8 --frames 192 --envs 4 --rollout-steps 16 --epochs 1 --gate-steps 200";
    workshop.run(&format!("trainer --env BabyAI-GoToObj-v0 {flags} --scored-episodes 1 --evaluation-episodes 1 --weights int16 --out run"));
    for role in ["sender", "receiver"] {
        let report = stored(&workshop, &format!("run/GoToObj-{role}-quantization.json"));
        assert_eq!(report["attempts"][0]["open_loop"]["passed"], true, "{report}");
        assert!(workshop.read(&format!("run/GoToObj-{role}.policy")).len() > 20 << 20);
    }
}

#[test]
fn a_small_film_sender_says_the_same_in_the_runtime_in_tract_and_in_onnxruntime() {
    let (workshop, id, mut rng) = (Workshop::default(), "BabyAI-GoToObjLocked-v0", Pcg64::seed_from_u64(0));
    let flags = "--preset babyai-paper --memory-size 40 --n 1 --len-message 3 --informed-sender --frames 256 --name x";
    workshop.run(&format!("trainer --env {id} {flags} {BRIEFLY} --out run"));
    let spec = PolicyFile::read(workshop.path("run/x-sender.policy")).unwrap().spec();
    let (mut features, mut fields, mut encoder) =
        (String::new(), String::new(), History::new(&Encoding::new(spec.clone())));
    let line = |row: &[f32]| row.iter().map(f32::to_string).collect::<Vec<_>>().join(",") + "\n";
    let mut env = simulator::make(id).unwrap();
    let mut turn = vec![0.0; env.spec().observations.len()];
    for seed in 0..200 {
        env.reset(seed, &mut turn).unwrap();
        let rest = spec.observations[98..].iter().map(|field| field.domain.sample(&mut rng));
        let observation: Vec<f32> = turn[1..99].iter().copied().chain(rest).collect();
        features += &line(encoder.observe(&observation));
        fields += &line(&observation);
    }
    workshop.write("fresh.csv", features);
    workshop.write("fields.csv", fields);
    let replay = succeed(
        python_script("recurrent_exports.py").arg("run/x-sender.onnx").current_dir(workshop.path("")),
    );
    let expected: Vec<f32> = serde_json::from_slice(&replay.stdout).unwrap();
    for target in ["host", "tract", "qemu:cortex-m4"] {
        let found = workshop.run(&format!("policy run run/x-sender.policy --input fields.csv --on {target}"));
        let same = found
            .split([',', '\n'])
            .zip(&expected)
            .filter(|(found, expected)| found.parse() == Ok(**expected))
            .count();
        assert!(
            same >= 585 && expected.chunks(3).any(|message| *message != expected[..3]),
            "{target}: {same} of 600"
        );
    }
}

#[test]
fn both_exports_of_a_pair_import_again() {
    let (workshop, mut rng) = (Workshop::default(), Pcg64::seed_from_u64(0));
    let mut actions = HashSet::new();
    for (name, network) in [("dense", ""), ("film", "--preset babyai-paper --memory-size 16")] {
        workshop.run(&format!("trainer --env BabyAI-GoToObj-v0 {network} --len-message 3 --frames 2048 --name {name} {BRIEFLY} --force --out {name}"));
        for role in ["sender", "receiver"] {
            let path = format!("{name}/{name}-{role}");
            let spec = PolicyFile::read(workshop.path(&format!("{path}.policy"))).unwrap().spec();
            let mut encoder = History::new(&Encoding::new(spec.clone()));
            let mut draw = || spec.observations.iter().map(|field| field.domain.sample(&mut rng)).collect();
            let fields: Vec<Vec<f32>> = (0..300).map(|_| draw()).collect();
            let features: Vec<Vec<f32>> = fields.iter().map(|row| encoder.observe(row).to_vec()).collect();
            workshop.write("fresh.csv", networks::csv(&features));
            workshop.run(&format!(
                "policy import {path}.onnx --calibration fresh.csv --weights int16 --force -o back.policy"
            ));
            workshop.write("fields.csv", networks::csv(&fields));
            let before = workshop.run(&format!("policy run {path}.policy --input fields.csv"));
            let after = workshop.run("policy run back.policy --input fresh.csv");
            let same = before.lines().zip(after.lines()).filter(|(before, after)| before == after).count();
            actions.extend(before.lines().map(|line| (role, line.to_owned())));
            assert!(same >= 285, "{path}: {same} of 300");
        }
    }
    for role in ["sender", "receiver"] {
        assert!(actions.iter().filter(|(own, _)| *own == role).count() > 2, "{actions:?}");
    }
}

#[test]
fn a_pair_is_recorded_and_becomes_an_agent() {
    let workshop = with_pairs();
    workshop.run("policy agents add GoToObj-sender.policy talkers");
    assert_eq!(
        workshop.json("policy eval agents/talkers"),
        workshop.json("policy eval GoToObj-receiver.policy")
    );
    let trial = workshop
        .json("trainer test --trained-model-path agents/talkers --num-test-run 1 --record-video a.gif");
    let mut recording =
        gif::DecodeOptions::new().read_info(std::fs::File::open(workshop.path("a.gif")).unwrap()).unwrap();
    let frames = std::iter::from_fn(|| recording.read_next_frame().unwrap().map(drop)).count();
    assert_eq!(frames as f64, figure(&trial, "mean_length") + 1.0);
}

#[test]
fn one_sweep_trains_the_eighteen_configurations_and_writes_their_corpora() {
    let workshop = Workshop::default();
    let planned = workshop.run("trainer sweep --babyai --dry-run");
    assert!(planned.lines().count() == 18 && planned.contains("GoToObjLocked_ambiguous-msg_32"), "{planned}");
    workshop.fails("trainer sweep --babyai --set n=4", "sets `n` itself");
    let small = "envs=4 rollout_steps=16 hidden=4 memory_size=4 gate_steps=64 scored_episodes=1 evaluation_episodes=1 weights=int16 force=true";
    let sweep = format!("trainer sweep --babyai --frames 64 -p s --set {}", small.replace(' ', " --set "));
    for job in workshop.json(&sweep)["jobs"].as_array().unwrap() {
        let folder = job["run_dir"].as_str().unwrap();
        assert_eq!(workshop.text(&format!("{folder}/corpus.jsonl")).lines().count(), 5000);
        let name = stored(&workshop, &format!("{folder}/metadata.json"))["name"].clone();
        assert_eq!(job["policy"], format!("{folder}/{}-receiver.policy", name.as_str().unwrap()));
    }
    assert!(workshop.notes(&sweep).contains("18 of 18 jobs are finished"));
}
