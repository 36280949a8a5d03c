//! A stored file runs no Python that this user has not named.

use std::process::Command;

use end_to_end::{Workshop, succeed};

use crate::own_environments::{TRAIN, with_machines};

const ASKS: &str = "add --env gym:machines.py:Slider --env-arg 'dt=0.02'";
const NAMED: &str = "--env gym:machines.py:Slider --env-arg dt=0.02 --python ./python";
const CHECKPOINT: &str = "run/checkpoints/best.safetensors";

fn copy(from: &Workshop, path: &str, to: &Workshop, place: &str) {
    succeed(Command::new("cp").arg("-r").arg(from.path(path)).arg(to.path(place)));
}

#[test]
fn a_download_runs_its_code_only_once_that_is_named() {
    let (author, reader) = (with_machines(), with_machines());
    author.run(&format!("{TRAIN}:Slider --env-arg dt=0.02 --steps 64 --out run"));
    author.run("policy agents add run Ada");
    author.run(
        "trainer sweep -a ppo -e gym:machines.py:Slider -s 1 --steps 64 --python ./python --set env_arg=dt=0.02 \
         --set envs=1 --set rollout_steps=64 --set gate_steps=400 --set scored_episodes=2 --set force=true",
    );
    for path in ["run", "agents", "runs"] {
        copy(&author, path, &reader, path);
    }
    let jobs = std::fs::read_dir(reader.path("runs/benchmark")).unwrap().flatten();
    let job = jobs.map(|entry| entry.path()).find(|path| path.join("job.json").exists()).unwrap();
    std::fs::remove_file(job.join("result.json")).unwrap();
    reader.write("run/mine.toml", reader.text("run/config.toml").replace("version = 1\n", ""));
    for line in [
        "policy eval run --python ./python",
        "policy eval agents/Ada --python ./python",
        "policy eval run --python ./python --env gym:machines.py:Slider",
        &format!("policy agents add {CHECKPOINT} Theirs"),
        "trainer test --trained-model-path run",
        "trainer distill run",
        "trainer --resume run",
        "trainer --config run/config.toml",
        "trainer --config run/mine.toml",
        &format!("trainer sweep-job {} --threads 1", job.display()),
    ] {
        reader.fails(line, ASKS);
        assert!(!reader.path("imported").exists(), "{line}");
    }
    reader.fails("trainer --resume run --env gym:machines.py:Slider --env-arg dt=0.02", "--python ./python");
    reader.fails(
        "trainer sweep -a ppo -e gym:CartPole-v1 --config run/config.toml --dry-run",
        "--env-arg 'dt=0.02' --python ./python",
    );

    reader.run(&format!("policy agents add {CHECKPOINT} Theirs {NAMED}"));
    assert!(reader.path("imported").exists());
    reader.write("machines.py", reader.text("machines.py") + "# An edit.\n");
    reader.run("policy eval run --python ./python --episodes 1");
    reader.run("trainer --resume run --force");

    // The same name in another folder is other code.
    std::fs::create_dir(reader.path("other")).unwrap();
    copy(&author, "machines.py", &reader, "other");
    let mut elsewhere = reader.command("policy eval ../run --python ../python");
    let output = elsewhere.current_dir(reader.path("other")).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(ASKS) && !reader.path("other/imported").exists()
    );
}

#[test]
fn a_config_that_the_user_wrote_names_its_code() {
    let workshop = with_machines();
    workshop.write("mine.toml", "env = 'gym:machines:Slider'\npython = './python'\nenv_arg = { dt = 0.5 }\n");
    workshop.run(
        "trainer -c mine.toml --steps 64 --envs 1 --rollout-steps 64 --gate-steps 400 --force --out run",
    );
    workshop.run("policy eval run --python ./python --episodes 1");
}

#[test]
fn no_file_in_the_current_folder_stands_in_for_a_standard_module() {
    let workshop = Workshop::with_python();
    workshop.write("signal.py", "open('imported', 'w')\n");
    workshop.run("policy eval lander.policy --env gym:LunarLander-v3 --python ./python --episodes 1");
    assert!(!workshop.path("imported").exists());
}

#[test]
fn a_partner_is_never_a_python_environment() {
    use policy_toolchain::{Activation, FloatPolicy, Head, QuantizeOptions, quantize};
    use simulator::internal::Setup;

    let (workshop, make) = (with_machines(), || simulator::make("CartPole-v1"));
    let mut spec = make().unwrap().spec();
    spec.id = "gym:machines.py:Slider".into();
    let mut setup = Setup::default();
    setup.tasks.overcooked.layout = simulator::tasks::overcooked::Plan::classic("cramped_room");
    let policy = FloatPolicy::new(spec, Head::Argmax)
        .dense(vec![0.0, 0.0, 0.0, 0.0, 0.1, 0.5, 10.0, 2.0], vec![0.0; 2], Activation::Identity)
        .set_up(setup);
    workshop
        .write("cook.policy", quantize(&policy, &QuantizeOptions::with_env(&make)).unwrap().file().unwrap());
    workshop
        .fails("trainer --env overcooked:cramped_room --partner cook.policy", "is not a native environment");
    assert!(!workshop.path("imported").exists());
}
