//! Tests `policy agents`.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use end_to_end::{Workshop, repository};

fn with_cooks() -> Workshop {
    let workshop = Workshop::default();
    for (folder, layout) in [("room", "cramped_room"), ("ring", "coordination_ring")] {
        fs::create_dir(workshop.path(folder)).unwrap();
        let model = fs::read(repository(&format!("models/{layout}.policy"))).unwrap();
        workshop.write(&format!("{folder}/model.policy"), model);
    }
    workshop
}

/// Returns the path and the bytes of every file below a folder.
fn contents(workshop: &Workshop, folder: &str) -> Vec<(String, Vec<u8>)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(workshop.path(folder)).unwrap() {
        let path = format!("{folder}/{}", entry.unwrap().file_name().display());
        match workshop.path(&path).is_dir() {
            true => found.extend(contents(workshop, &path)),
            false => found.push((path.clone(), workshop.read(&path))),
        }
    }
    found.sort();
    found
}

#[test]
fn a_run_a_checkpoint_and_a_policy_each_become_an_agent() {
    let workshop = Workshop::default();
    workshop.run("trainer --env CartPole-v1 --steps 4096 --gate-steps 1000 --out run");
    let sources = ["run", "run/checkpoints/step-0000004096.safetensors", "run/model.policy"];
    for (source, name) in sources.iter().zip(["RllibPole", "stay", "Köchin№1"]) {
        workshop.run(&format!("policy agents add {source} {name}"));
        assert_eq!(workshop.read(&format!("agents/{name}/model.policy")), workshop.read("run/model.policy"));
        assert!(workshop.text(&format!("agents/{name}/config.toml")).contains("steps = 4096"));
    }
    workshop.run("policy agents add lander.policy lander");
    workshop
        .run("trainer --config agents/lander/config.toml --steps 100 --gate-steps 100 --scored-episodes 1");
    workshop.run("policy agents remove stay");
    let listed = workshop.json("policy agents list");
    let pairs = listed["agents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|agent| format!("{} {}", agent["name"], agent["env"]));
    assert_eq!(
        pairs.collect::<Vec<_>>(),
        [r#""Köchin№1" "CartPole-v1""#, r#""RllibPole" "CartPole-v1""#, r#""lander" "LunarLander-v2""#]
    );
}

#[test]
fn an_agent_stored_in_version_1_is_listed_plays_as_it_did_and_trains_again() {
    let workshop = Workshop::default();
    fs::create_dir_all(workshop.path("agents/pole")).unwrap();
    for name in ["config.toml", "model.policy"] {
        let stored = fs::read(repository("tests/golden/agent-version-1").join(name)).unwrap();
        workshop.write(&format!("agents/pole/{name}"), stored);
    }
    assert_eq!(workshop.json("policy agents list")["agents"][0]["env"], "CartPole-v1");
    assert_eq!(workshop.json("policy eval agents/pole --episodes 10")["trajectory_hash"], "54ebcc95a4a3bc70");
    assert_eq!(
        workshop.json("trainer --config agents/pole/config.toml --gate-steps 100 --force")["steps"],
        10_240
    );
}

#[test]
fn a_partner_comes_along_and_must_fit() {
    let workshop = with_cooks();
    workshop.run("policy agents add room cook --bc room");
    workshop.run("policy agents add agents/cook copy --store elsewhere");
    assert_eq!(workshop.read("elsewhere/copy/partner/model.policy"), workshop.read("room/model.policy"));
    workshop.run("policy eval agents/cook --partner agents/cook/partner --episodes 1");
    workshop.fails("policy agents add room other --bc ring", "trained for the layout coordination_ring");
    workshop.fails("policy agents add lander.policy other --bc ring", "only a cook");
}

#[test]
fn a_refused_change_leaves_the_store_as_it_was() {
    let workshop = with_cooks();
    workshop.run("policy agents add room cook --bc room");
    for folder in ["empty", "demo/agent", "agents/notes", "agents/tool/.git", "agents/deep/partner"] {
        fs::create_dir_all(workshop.path(folder)).unwrap();
    }
    let strangers = [
        "notes/config.toml",
        "tool/model.policy",
        "tool/.git/HEAD",
        "deep/model.policy",
        "deep/partner/log.csv",
    ];
    strangers.iter().for_each(|file| workshop.write(&format!("agents/{file}"), "?"));
    for file in ["demo/agent/.is_checkpoint", "demo/agent/checkpoint-550", "bad.safetensors"] {
        workshop.write(file, "?");
    }
    workshop.write("cut.policy", &workshop.read("lander.policy")[..999]);
    workshop.write("ring/config.toml", "steps = = 1");
    let before = contents(&workshop, "agents");
    for (arguments, cause) in [
        ("add room cook", "--overwrite"),
        ("add missing cook --overwrite", "cannot use missing"),
        ("add cut.policy cook --overwrite", "cannot load cut.policy"),
        ("add empty cook --overwrite", "holds no model.policy"),
        ("add ring cook --overwrite", "config.toml"),
        ("add bad.safetensors cook --overwrite", "cannot read bad.safetensors"),
        ("add room cook --overwrite --bc empty", "cannot use empty"),
        ("add demo cook --overwrite", "RLlib checkpoint"),
        ("add demo/agent cook --overwrite", "ONNX"),
        ("add demo/agent/checkpoint-550 cook --overwrite", "policy import"),
        ("add room ../x", "not a plain name"),
        ("add room .workbench", "not a plain name"),
        ("add room notes --overwrite", "no part of an agent"),
        ("remove notes", "no part of an agent"),
        ("remove tool", "\".git\", which is no part"),
        ("remove deep", "\"log.csv\", which is no part"),
        ("remove ..", "not a plain name"),
        ("remove nobody", "no agent named `nobody`"),
    ] {
        workshop.fails(&format!("policy agents {arguments}"), cause);
        assert!(contents(&workshop, "agents") == before && !workshop.path("x").exists(), "{arguments}");
    }
}

#[test]
fn a_kill_leaves_the_old_agent_or_the_new_one() {
    const KILLS: u32 = 100;
    let workshop = with_cooks();
    let [old, new] =
        ["room", "ring"].map(|cook| format!("policy agents add {cook} cook --overwrite --bc {cook}"));
    let start = Instant::now();
    let wholes = [&new, &old].map(|line| (workshop.run(line), contents(&workshop, "agents/cook")).1);
    let duration = start.elapsed() / 2;
    for kill in 0..KILLS {
        let mut child = workshop.command(&new).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(duration * kill / KILLS);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(wholes.contains(&contents(&workshop, "agents/cook")));
        assert_eq!(workshop.json("policy agents list")["agents"].as_array().unwrap().len(), 1);
        workshop.run(&old);
        assert!(contents(&workshop, "agents") == wholes[1], "something was left behind");
    }
}

#[test]
fn a_damaged_agent_hides_no_other_and_can_be_removed() {
    let workshop = with_cooks();
    for name in ["a", "b", "c"] {
        workshop.run(&format!("policy agents add room {name}"));
    }
    workshop.write("agents/b/model.policy", "?");
    let listed = workshop.run("policy agents list");
    let kinds: Vec<_> = listed.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    assert_eq!(kinds, ["overcooked:cramped_room,", "damaged:", "overcooked:cramped_room,"]);
    workshop.run("policy agents remove b");
    assert_eq!(workshop.run("policy agents list").lines().count(), 2);
}
