//! Tests `--env mjcf:`, against a plain loop over MuJoCo, and the Furuta example.

use end_to_end::source::{Platform, Replay};
use end_to_end::{Workshop, mean_return, succeed};
use policy_toolchain::PolicyFile;
use serde_json::{Value, json};

const BRIEFLY: &str = "--steps 1 --gate-steps 100 --scored-episodes 3 --evaluation-episodes 1 --force";
const CRANE: &str = "--env mjcf:crane.xml --task task.py";
const MODEL: &str = r#"<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom name="floor" type="plane" size="9 9 1" friction="0.1"/>
    <body name="sled" pos="0 0 0.1">
      <joint name="rail" type="slide" axis="1 0 0" damping="0.5"/>
      <joint type="slide" axis="0 0 1"/>
      <geom name="runner" type="box" size="0.1 0.1 0.1" mass="2" friction="0.2"/>
      <site name="imu"/>
      <body name="boom" pos="0 0 0.6"><joint name="swing" axis="0 1 0"/><geom size="0.05" pos="0.2 0 0" mass="0.3"/></body>
    </body>
  </worldbody>
  <actuator><motor name="push" joint="rail" gear="9" ctrlrange="1 2"/><position name="servo" joint="swing" kp="3" ctrlrange="0.5 1"/></actuator>
  <sensor><jointpos name="travel" joint="rail"/><jointvel name="swing_rate" joint="swing"/><accelerometer name="imu" site="imu"/></sensor>
</mujoco>"#;
const TASK: &str = "
SUBSTEPS, SECONDS = 4, 0.5
def start(sim, copies, random, lead=0.25):
    sim.joint('rail').qpos[copies, 0] = lead
def reward(sim, gravity=1, effort=0.5):
    return sim.body('boom').xipos[:, 0] + sim.sensor('imu').data[:, 0]
";
/// Plays the same episode in a model whose XML was edited. No gain leaves each control at its lower bound.
const PLAIN_LOOP: &str = "
import sys, mujoco
model = mujoco.MjModel.from_xml_path(sys.argv[1])
data, total = mujoco.MjData(model), 0
data.qpos[0], data.ctrl = float(sys.argv[2]), model.actuator_ctrlrange[:, 0]
for _ in range(25):
    mujoco.mj_step(model, data, 4)
    mujoco.mj_forward(model, data)
    total += data.body('boom').xipos[0] + data.sensor('imu').data[0]
print(total)
";

fn workshop() -> Workshop {
    let workshop = Workshop::with_examples();
    workshop.write("crane.xml", MODEL);
    workshop.write("task.py", TASK);
    workshop
}

#[test]
fn sensors_and_actuators_are_fields_and_a_constant_by_name_is_that_of_an_edited_model() {
    let workshop = workshop();
    workshop.run(&format!("trainer {CRANE} --action-gain 0 {BRIEFLY} --out run"));
    let inspection = workshop.json("policy inspect run");
    let fields = |side: &str| {
        json!(
            inspection[side]
                .as_array()
                .unwrap()
                .iter()
                .map(|field| [&field["name"], &field["unit"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        fields("observations"),
        json!([
            ["travel", "m"],
            ["swing_rate", "rad/s"],
            ["imu_x", "m/s^2"],
            ["imu_y", "m/s^2"],
            ["imu_z", "m/s^2"]
        ])
    );
    assert_eq!(fields("actions"), json!([["push", ""], ["servo", ""]]));
    assert_eq!(inspection["period_seconds"], 0.02);

    let python = simulator::internal::cache().unwrap().join("mujoco/bin/python");
    let mut returns = Vec::new();
    for (argument, [before, after]) in [
        ("lead=0.25", ["", ""]),
        ("lead=2", ["", ""]),
        ("boom.mass=0.9", [r#"mass="0.3""#, r#"mass="0.9""#]),
        ("runner.friction=0.3", [r#"friction="0.2""#, r#"friction="0.3""#]),
        ("rail.damping=4", [r#"damping="0.5""#, r#"damping="4""#]),
        ("push.gear=12", [r#"gear="9""#, r#"gear="12""#]),
        ("servo.gain=7", [r#"kp="3""#, r#"kp="7""#]),
        ("gravity=3", ["<option ", r#"<option gravity="0 0 -3" "#]),
    ] {
        workshop.write("edited.xml", MODEL.replacen(before, after, 1));
        let mut plain = std::process::Command::new(&python);
        plain
            .args(["-c", PLAIN_LOOP])
            .arg(workshop.path("edited.xml"))
            .arg(argument.strip_prefix("lead=").unwrap_or("0.25"));
        let expected: f64 = serde_json::from_slice(&succeed(&mut plain).stdout).unwrap();
        let found =
            mean_return(&workshop.json(&format!("policy eval run --episodes 2 --env-arg {argument}")));
        assert!(
            (found - expected).abs() < 1e-6 && !returns.contains(&found),
            "{argument}: {found} against {expected}"
        );
        returns.push(found);
    }
    let stressed = workshop.run("policy stress run --episodes 5");
    assert!(stressed.contains("gravity, nominally 9.81") && !stressed.contains("effort"), "{stressed}");
}

#[test]
fn what_a_task_reads_depends_neither_on_earlier_episodes_nor_on_the_size_of_the_batch() {
    let workshop = workshop();
    // Without an accelerometer, the forces are not computed again after a step.
    workshop.write("crane.xml", MODEL.replace(r#"<accelerometer name="imu" site="imu"/>"#, ""));
    workshop.write(
        "task.py",
        "
SUBSTEPS, SECONDS = 4, 0.5
def start(sim, copies, random):
    height = sim.body('boom').xpos[copies, 2]
    assert abs(height - 0.7).max() < 1e-9, height
def reward(sim):
    return sim.actuator('servo').force
",
    );
    workshop.run(&format!("trainer {CRANE} --action-gain 0 {BRIEFLY} --out run"));
    let [first, many] =
        [1, 200].map(|episodes| workshop.json(&format!("policy eval run --episodes {episodes}")));
    assert!((mean_return(&first) - mean_return(&many)).abs() < 1e-9, "{first} against {many}");

    // One worker has too many copies to keep an MjData for each, and two have not.
    for threads in [1, 2] {
        workshop.run(&format!("trainer {CRANE} --envs 128 --threads {threads} {BRIEFLY} --out on{threads}"));
    }
    assert!(workshop.read("on1/model.policy") == workshop.read("on2/model.policy"));
}

#[test]
fn a_broken_model_or_task_is_named_before_a_folder_is_made() {
    let workshop = workshop();
    for (model, cause) in [
        (MODEL.replace("<site", "<sight"), "Element 'sight', line 9"),
        (MODEL[..300].to_owned(), "cannot read the model crane.xml"),
        (MODEL.replace(r#"joint="swing""#, r#"joint="swnig""#), "swnig"),
        (MODEL.replace("<sensor>", "<!--").replace("</sensor>", "-->"), "has no <sensor>"),
        (MODEL.replace(r#"kp="3""#, r#"kp="3e15""#), "became unstable"),
    ] {
        workshop.write("crane.xml", model);
        workshop.fails(&format!("trainer {CRANE}"), cause);
    }
    workshop.write("crane.xml", MODEL);
    for (task, cause) in [
        (TASK.replace("def reward", "def rewards"), "has no function reward(sim)"),
        (TASK.replace("'boom'", "'bom'"), "no such body"),
        (
            TASK.replace("xipos[:, 0] + sim.sensor('imu').data[:, 0]", "xipos"),
            "a number for each of the 3 copies",
        ),
        (
            TASK.replace("[copies, 0] = lead", "[:, 0] = random.random()"),
            "changed copies that it was not given",
        ),
        (TASK.replace("4, 0.5", "0.5, 4"), "SUBSTEPS in task.py"),
        (TASK.replace("xipos[:, 0] + sim.sensor('imu').data[:, 0]", "xipos.sum()"), "pass axis=1"),
        (TASK.replace("def start", "def reset"), "nothing calls reset"),
        (TASK.replace("SUBSTEPS", "SUB_STEPS"), "did you mean SUBSTEPS?"),
        (TASK.replace("return sim", "return 1 / 0 + sim"), "line 6, in reward"),
    ] {
        workshop.write("task.py", task);
        workshop.fails(&format!("trainer {CRANE}"), cause);
    }
    workshop.write("task.py", TASK);
    for (flags, cause) in [
        ("--env mjcf:crane.xml", "needs --task"),
        ("--env mjcf:crate.xml --task task.py", "there is no file `crate.xml`"),
        ("--env crane.xml", "mjcf:crane.xml"),
        ("--env Pendulum-v1 --task task.py", "`task` is for a MuJoCo model"),
        (&format!("{CRANE} --randomize boom.mas=1..2"), "did you mean `boom.mass`?"),
        (&format!("{CRANE} --randomize boom.mass=0..2"), "`boom.mass` must be positive"),
    ] {
        workshop.fails(&format!("trainer {flags}"), cause);
    }
    assert!(!workshop.path("runs").exists() && !workshop.path("MUJOCO_LOG.TXT").exists());
}

#[test]
fn a_strangers_task_file_runs_only_once_it_is_named() {
    let [theirs, ours] = [(); 2].map(|()| workshop());
    theirs.run(&format!("trainer {CRANE} {BRIEFLY} --out run"));
    ours.write("theirs.policy", theirs.read("run/model.policy"));
    ours.fails("policy eval theirs.policy --env mjcf:crane.xml", "--task task.py");
    ours.run(&format!("policy eval theirs.policy --episodes 1 {CRANE}"));
}

/// Trains the example, checks that its C source has the runtime's bits, and records it.
fn furuta(flags: &str) -> Value {
    let workshop = Workshop::with_examples();
    assert!(workshop.text("examples/furuta/task.py").lines().count() < 40);
    let outcome = workshop.json(&format!("trainer --config examples/furuta/furuta.toml {flags} --out run"));
    let file = PolicyFile::read(workshop.path("run")).unwrap();
    assert_eq!(
        file.spec().observations.iter().map(|field| &field.name).collect::<Vec<_>>(),
        ["arm_angle", "rod_angle"]
    );
    Replay::new(&file, 100, 0).check(&Platform::hosts()[0], "-O2", "the Furuta pendulum");
    workshop.run("trainer test --trained-model-path run --num-test-run 1 --record-video run.gif");
    assert!(workshop.read("run.gif").len() > 20_000);
    outcome
}

#[test]
fn the_furuta_example_is_exported_and_filmed() {
    let outcome = furuta("--steps 2e4 --gate-steps 500 --scored-episodes 2 --evaluation-episodes 1 --force");
    assert!(
        outcome["info"]["reward/upright"]["sum"].is_number() && outcome["success_rate"].is_number(),
        "{outcome}"
    );
}

#[test]
#[ignore = "a long run: `cargo xtask test --full` runs it"]
fn the_furuta_example_swings_up_and_balances() {
    let outcome = furuta("");
    assert!(outcome["gate"] == "passed" && outcome["success_rate"].as_f64() >= Some(0.95), "{outcome}");
}
