//! Tests training and evaluating Overcooked agents.

use end_to_end::{Workshop, mean_return, python, repository};
use simulator::tasks::overcooked::{Plan, Split, View, human_steps};

const BRIEFLY: &str = "--envs 6 --rollout-steps 150 --gate-steps 800 --scored-episodes 4 --evaluation-episodes 1 --weights int16";

fn with_cooks() -> Workshop {
    let workshop = Workshop::default();
    for Plan { name, .. } in Plan::classics() {
        std::fs::copy(repository(&format!("models/{name}.policy")), workshop.path(&name)).unwrap();
    }
    workshop
}

#[test]
fn each_shipped_cook_meets_its_mark() {
    let workshop = with_cooks();
    for (Plan { name, .. }, mark) in Plan::classics().zip([230.0, 400.0, 240.0, 180.0, 160.0]) {
        let score = workshop.json(&format!("policy eval {name}"));
        assert!(mean_return(&score) >= mark && score["mean_length"] == 400.0, "{name}: {score}");
    }
}

#[test]
fn a_cook_on_a_chip_plays_the_hosts_game() {
    let workshop = with_cooks();
    let play = |target| workshop.json(&format!("policy eval cramped_room --episodes 2 --on {target}"));
    assert_eq!(play("qemu:cortex-m4"), play("host"));
}

#[test]
fn a_cook_is_refused_in_any_kitchen_but_its_own() {
    let workshop = with_cooks();
    let elsewhere = "trained for the layout coordination_ring, and not for forced_coordination";
    workshop.fails("policy eval coordination_ring --env overcooked:random0", elsewhere);
    workshop.fails("policy eval forced_coordination --partner coordination_ring", elsewhere);
    workshop.fails("trainer test --trained-model-path coordination_ring --env overcooked:random0", elsewhere);
    workshop.fails("trainer --env overcooked:random0 --partner coordination_ring", elsewhere);
    workshop.fails("policy eval cramped_room --partner lander.policy", "trained for LunarLander-v2");
    workshop
        .fails("trainer --env overcooked:cramped_room --rules new --partner cramped_room", "the old rules");
    workshop.run("policy eval forced_coordination --env overcooked:random0 --episodes 1");
}

#[test]
fn settings_that_cannot_apply_are_refused() {
    let workshop = Workshop::default();
    for (flags, cause) in [
        ("CartPole-v1 --partner stay", "`partner` is for Overcooked"),
        ("CartPole-v1 --rules new", "are for Overcooked"),
        ("CartPole-v1 --algo bc", "Overcooked's human games"),
        ("cramped_room", "did you mean `overcooked:cramped_room`"),
        ("overcooked:mine.layout", "cannot use the layout mine.layout"),
        ("overcooked:random3 --algo dqn", "one agent alone"),
        ("overcooked:random3 --action-history 2", "one agent"),
        ("overcooked:random3 --action-delay 2", "one agent"),
        ("overcooked:random3 --algo bc --rules new", "the old rules"),
        ("overcooked:random3 --shaping-horizon 5e6", "a share of the run"),
    ] {
        workshop.fails(&format!("trainer --env {flags}"), cause);
    }
}

#[test]
fn a_policy_carries_its_own_layout_and_rules() {
    let workshop = Workshop::default();
    workshop.write("galley.txt", "\u{feff}XPXXX\r\nO1 2D\r\nXXSXX\r\n");
    workshop
        .run(&format!("trainer --env overcooked:galley.txt --rules new --steps 1800 {BRIEFLY} --out run"));
    let score = workshop.json("policy eval run --episodes 3");
    workshop.write("galley.txt", "XXPXX\nO1 2D\nXXSXX");
    assert_eq!(workshop.json("policy eval run --episodes 3"), score);
    assert_eq!(workshop.json("policy inspect run")["env_setup"]["rules"], "new");
    workshop.fails("policy eval run --env overcooked:galley.txt", "another layout named galley");
    workshop.run("policy agents add run/checkpoints/best.safetensors early");
    workshop.fails("policy eval agents/early --env overcooked:galley.txt", "another layout named galley");
    workshop.fails("policy eval early", "the agent is agents/early");
    std::fs::remove_file(workshop.path("galley.txt")).unwrap();
    workshop.run("trainer --resume run");
    assert_eq!(workshop.json("policy eval run --episodes 3"), score);
}

#[test]
fn self_play_learns_to_serve_soup() {
    let flags = "--steps 400000 --gate-steps 800 --scored-episodes 10 --weights int16";
    let outcome = Workshop::default().json(&format!("trainer --env overcooked:cramped_room {flags}"));
    assert!(mean_return(&outcome) > 100.0, "{outcome}");
}

#[test]
fn a_clone_cooks_and_a_run_beside_it_resumes_exactly() {
    let workshop = Workshop::default();
    let clone = workshop
        .json("trainer --env overcooked:cramped_room --algo bc --steps 400000 --weights int16 --out bc");
    assert!(mean_return(&clone) > 25.0, "{clone}");

    let flags =
        format!("--env overcooked:cramped_room --partner bc --partner-ramp 1 --steps 54000 {BRIEFLY}");
    workshop.run(&format!("trainer {flags} --checkpoint-seconds 0 --out run"));
    let unbroken = workshop.read("run/model.policy");
    assert_eq!(workshop.read("run/partner/model.policy"), workshop.read("bc/model.policy"));
    std::fs::remove_dir_all(workshop.path("bc")).unwrap();
    // Without the last checkpoint, the run resumes from one in the middle of an episode.
    std::fs::remove_file(workshop.path("run/checkpoints/step-0000054000.safetensors")).unwrap();
    assert!(workshop.notes("trainer --resume run --threads 1").contains("resuming at step 53100"));
    assert_eq!(workshop.read("run/model.policy"), unbroken);

    std::fs::copy(workshop.path("run/checkpoints/best.safetensors"), workshop.path("lone.safetensors"))
        .unwrap();
    workshop.run("policy agents add lone.safetensors lone");
    assert_eq!(workshop.read("agents/lone/partner/model.policy"), workshop.read("run/partner/model.policy"));
}

#[test]
fn the_originals_network_trains_and_exports() {
    let workshop = Workshop::default();
    let flags = format!("--preset overcooked-paper --steps 1800 --epochs 2 {BRIEFLY}");
    workshop.run(&format!("trainer --env overcooked:cramped_room {flags} --out run"));
    let report: serde_json::Value = serde_json::from_slice(&workshop.read("run/quantization.json")).unwrap();
    assert_eq!(report["attempts"][0]["open_loop"]["passed"], true, "{report}");
    assert_eq!(workshop.run("policy inspect run").matches("conv16").count(), 3);
    workshop.run("policy eval run --partner random --episodes 1");
}

#[test]
fn a_network_of_the_originals_shape_imports_and_becomes_an_agent() {
    let (workshop, mut grid) = (Workshop::default(), Vec::new());
    let steps = human_steps(Split::Test, &[Plan::classic("cramped_room").unwrap()], &drop).unwrap();
    let rows = steps.iter().step_by(50).map(|step| {
        View::Grid.observe(&step.before, 0, &mut grid);
        grid.iter().map(f32::to_string).collect::<Vec<_>>().join(",") + "\n"
    });
    workshop.write("grids.csv", rows.collect::<String>());
    let expected: Vec<u8> =
        python("overcooked_network.py", ["net.onnx", "grids.csv"].map(|name| workshop.path(name)));

    workshop
        .run("policy import net.onnx --env overcooked:cramped_room --gate-steps 3200 --force -o net.policy");
    workshop.run("policy agents add net.policy RllibCrampedRoomSP");
    let found = workshop.run("policy run agents/RllibCrampedRoomSP --input grids.csv");
    let found = found.lines().filter_map(|line| line.parse::<u8>().ok());
    let same = found.zip(&expected).filter(|(found, expected)| found == *expected).count();
    assert!(
        same * 100 >= expected.len() * 97 && expected.iter().any(|&choice| choice != expected[0]),
        "{same}"
    );
    assert_eq!(workshop.json("policy eval agents/RllibCrampedRoomSP --episodes 1")["mean_length"], 400.0);
}
