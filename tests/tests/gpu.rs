//! Tests `trainer gpu-check`, and training on a GPU that `tests/simulated_gpu` stands in for.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use end_to_end::{Workshop, repository, succeed};
use serde_json::Value;

const LIBTORCH: &str = env!("LIBTORCH");
const BRIEFLY: &str = "--evaluation-episodes 1 --scored-episodes 1 --gate-steps 100 --force";

/// This folder holds a `libtorch_cuda.so` that the trainer loads in the place of the real one.
static SIMULATED_GPU: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("simulated_gpu");
    std::fs::create_dir_all(&folder).unwrap();
    // The programs are built first, which installs libtorch.
    end_to_end::built("trainer");
    let libtorch = Path::new(LIBTORCH);
    let mut compile = Command::new("c++");
    compile.args(["-std=c++20", "-shared", "-fPIC", "-isystem"]).arg(libtorch.join("include"));
    compile
        .arg(repository("tests/simulated_gpu/torch_cuda.cpp"))
        .arg("-o")
        .arg(folder.join("libtorch_cuda.so"));
    compile.arg(format!("-Wl,-rpath,{LIBTORCH}/lib"));
    succeed(compile.arg("-L").arg(libtorch.join("lib")).args(["-ltorch_cpu", "-lc10"]));
    folder
});

/// Runs a command with `--json`, on a machine whose one GPU has this much memory.
fn with_gpu(workshop: &Workshop, megabytes: u64, line: &str) -> (Option<Value>, String) {
    let mut command = workshop.command_of_whole_build(&format!("{line} --json"));
    command.env("LD_LIBRARY_PATH", &*SIMULATED_GPU);
    // A trainer whose libtorch has no CUDA half does not look for one.
    if !Path::new(LIBTORCH).join("lib/libtorch_cuda.so").exists() {
        command.env("LD_PRELOAD", "libtorch_cuda.so");
    }
    let Output { status, stdout, stderr } =
        command.env("SIMULATED_GPU_BYTES", (megabytes << 20).to_string()).output().unwrap();
    (status.success().then(|| serde_json::from_slice(&stdout).unwrap()), String::from_utf8(stderr).unwrap())
}

fn succeed_with_gpu(workshop: &Workshop, megabytes: u64, line: &str) -> (Value, String) {
    let (result, notes) = with_gpu(workshop, megabytes, line);
    (result.unwrap_or_else(|| panic!("`{line}`: {notes}")), notes)
}

/// Asserts that the check passed with one wait of each kind, and that every case agrees to 1e-4.
fn assert_passed(report: &Value) {
    assert_eq!((&report["passed"], &report["form"]), (&true.into(), &"short".into()), "{report}");
    for wait in [
        "ppo_update",
        "a2c_update",
        "vpg_update",
        "sac_update",
        "td3_update",
        "dqn_update",
        "distill_update",
        "acting_step",
    ] {
        assert_eq!(report["waits"][wait], 1, "{wait}");
    }
    assert!((1.0..1.5).contains(&report["frames_uploaded_per_step"].as_f64().unwrap()), "{report}");
    assert!(report["speed"]["ppo_steps_per_second"].as_f64().unwrap() > 0.0);
    let cases = report["agreement"].as_array().unwrap();
    for network in
        ["GRU", "LSTM", "nature", "small", "impala", "microrts", "gridnet", "FiLM", "graph convolutions"]
    {
        assert!(cases.iter().any(|case| case["name"].as_str().unwrap().contains(network)), "{network}");
    }
}

#[test]
fn the_check_passes_on_the_cpu_where_each_tensor_loss_equals_the_native_engines() {
    let report = Workshop::default().json("trainer gpu-check --device cpu");
    assert_passed(&report);
    assert!(report["agreement"].as_array().unwrap().iter().all(|case| case["tolerance"] == 1e-4));
}

#[test]
fn the_check_passes_on_a_gpu_which_is_waited_for_only_where_that_is_counted() {
    let (report, notes) = succeed_with_gpu(&Workshop::default(), 2000, "trainer gpu-check --short");
    assert_passed(&report);
    assert_eq!(report["device"], "cuda:0");
    assert!(notes.contains(&format!("was waited for {} times", report["gpu_waits"])), "{report}\n{notes}");
}

#[test]
fn auto_takes_the_gpu_for_a_large_batch_however_small_the_network() {
    for (flags, engine, device) in [
        ("--preset large-batch-lander", "torch", "cuda:0"),
        ("--preset large-batch-quadrotor", "torch", "cuda:0"),
        ("--env CartPole-v1 --algo a2c --envs 4096 --rollout-steps 8", "torch", "cuda:0"),
        ("--env CartPole-v1 --hidden 512,512 --batch-size 32", "torch", "cuda:0"),
        ("--env CartPole-v1 --engine torch", "torch", "cpu"),
        ("--env CartPole-v1 --batch-size 1e6", "native", "cpu"),
        ("--env Crazyflie-v0", "native", "cpu"),
        ("--preset large-batch-lander --device cpu", "native", "cpu"),
    ] {
        let (result, _) =
            succeed_with_gpu(&Workshop::default(), 2000, &format!("trainer {flags} --steps 64 {BRIEFLY}"));
        assert_eq!((&result["engine"], &result["device"]), (&engine.into(), &device.into()), "{flags}");
    }
}

#[test]
fn a_replay_buffer_that_does_not_fit_stays_on_the_host_and_teaches_the_same() {
    let workshop = Workshop::default();
    // The buffer goes round twice, and the run is resumed between.
    let task = "--env Pendulum-v1 --algo sac --hidden 16 --device cuda --buffer-size 300 --n-step 3 --warmup-steps 100 \
        --updates-per-step 0.1 --learning-rate-schedule none";
    let [on_device, on_host] = [(2000, false), (100, true)].map(|(megabytes, is_noted)| {
        let (_, notes) = succeed_with_gpu(
            &workshop,
            megabytes,
            &format!("trainer {task} --steps 400 {BRIEFLY} --out {megabytes}"),
        );
        assert_eq!(
            notes.contains("does not fit on cuda:0 with 1.00 GiB to spare, so it stays on the host"),
            is_noted,
            "{notes}"
        );
        succeed_with_gpu(&workshop, megabytes, &format!("trainer --resume {megabytes} --steps 800 --force"));
        workshop.tensor(&format!("{megabytes}/checkpoints/step-0000000800.safetensors"), "actor.parameters")
    });
    assert!(on_device.iter().zip(on_host).all(|(first, second)| (first - second).abs() < 1e-5));
}

/// Each episode is one step, so a step brings two new frames of 192 KiB.
const FLASHES: &str = "
import gymnasium, numpy

class Flashes(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (256, 256, 3), numpy.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return numpy.full((256, 256, 3), (seed or 0) % 256, numpy.uint8), {}

    def step(self, action):
        return numpy.zeros((256, 256, 3), numpy.uint8), float(action), True, False, {}
";

#[test]
fn a_replay_buffer_whose_frames_outgrow_the_gpu_goes_back_to_the_host() {
    let workshop = Workshop::with_python();
    workshop.write("flashes.py", FLASHES);
    // The pool starts with 717 MiB, and growing it for the second time would take over 2,000 at once.
    let task = "--env gym:flashes.py:Flashes --python ./python --algo dqn --network small --hidden 4 --device cuda --envs 50 \
        --buffer-size 3400 --warmup-steps 3300 --steps 3400 --batch-size 2 --updates-per-step 0.02";
    let (_, notes) = succeed_with_gpu(&workshop, 1900, &format!("trainer {task} {BRIEFLY} --out run"));
    assert!(notes.contains("frames have outgrown cuda:0, so it stays on the host"), "{notes}");
    let (result, notes) = succeed_with_gpu(&workshop, 1900, "trainer --resume run --steps 3500 --force");
    assert!(result["steps"] == 3500 && notes.contains("frames have outgrown"), "{notes}");
}

#[test]
fn running_out_of_memory_names_the_setting_and_keeps_the_checkpoint() {
    for (flags, megabytes, setting) in [
        ("--hidden 1024,1024 --envs 16 --rollout-steps 32", 10, "`hidden`"),
        ("--hidden 512 --envs 128 --rollout-steps 256 --batch-size 32768", 100, "`batch_size`"),
        ("--hidden 8 --envs 128 --rollout-steps 256 --batch-size 4096", 1, "`rollout_steps` or `envs`"),
        (
            "--hidden 512 --algo dqn --batch-size 16384 --warmup-steps 10 --updates-per-step 0.01 --train-every 1",
            40,
            "`batch_size`",
        ),
    ] {
        let workshop = Workshop::default();
        let start =
            format!("trainer --env CartPole-v1 {flags} --device cuda --steps 128 {BRIEFLY} --out run");
        succeed_with_gpu(&workshop, 2000, &start);
        let checkpoint = "run/checkpoints/step-0000000128.safetensors";
        let before = workshop.read(checkpoint);

        let (result, notes) = with_gpu(&workshop, megabytes, "trainer --resume run --steps 40000 --force");
        assert!(
            result.is_none() && notes.contains(&format!("ran out of memory: lower {setting}, or")),
            "{flags}: {notes}"
        );
        assert!(workshop.read(checkpoint) == before, "{flags}");
        let notes = workshop.notes("trainer --resume run --steps 256 --device cpu --force");
        assert!(notes.contains("resuming at step 128"), "{notes}");
    }
}

#[test]
fn thousands_of_copies_in_two_halves_give_the_same_policy_on_any_number_of_threads() {
    let workshop = Workshop::default();
    let task = "--preset large-batch-quadrotor --engine torch --device cpu --envs 2000 --rollout-steps 8 --steps 32000";
    let [one, three] = [1, 3].map(|threads| {
        workshop.run(&format!("trainer {task} --threads {threads} {BRIEFLY} --out {threads}"));
        workshop.read(&format!("{threads}/model.onnx"))
    });
    assert!(one == three);
}
