//! Prints hashes of short seeded runs across the algorithms, engines and tasks.
//!
//! Float sums depend on the CPU's vector instructions, so only tables from one machine can be compared.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use end_to_end::Workshop;
use safetensors::SafeTensors;
use xxhash_rust::xxh64::Xxh64;

const BRIEFLY: &str = "--gate-steps 400 --scored-episodes 2 --evaluation-episodes 1 --weights int16 --force";

/// Each line holds a run's name and its flags. A later run may start from an earlier one's folder.
const RUNS: &str = "
ppo             --env LunarLander-v2 --steps 8192
ppo-torch       --env LunarLander-v2 --steps 4096 --engine torch
ppo-continuous  --env Pendulum-v1 --steps 8192 --export best --evaluate-every 2000 --tb
ppo-kl          --env Pendulum-v1 --steps 8192 --surrogate-objective kl-penalty --activation leaky-relu
ppo-fixed-kl    --env Acrobot-v1 --steps 8192 --surrogate-objective fixed-kl --value-clip 0.2 --value-lambda 1
ppo-unclipped   --env CartPole-v1 --steps 4096 --surrogate-objective no-clipping-penalty --activation tanh
ppo-gsde        --env MountainCarContinuous-v0 --steps 8192 --gsde true --normalize-advantages minibatch
ppo-real        --env Pendulum-v1 --steps 4096 --action-delay 1 --observation-noise 0.01 --jerk-penalty 0.1 --observation-history 2 --action-history 1
ppo-gru         --env CartPoleNoVel-v1 --steps 4096
ppo-lstm-torch  --env CartPoleNoVel-v1 --steps 2048 --memory lstm --engine torch
ppo-tuned       --env LunarLander-v2 --steps 4096 --init-from ppo
a2c             --env CartPole-v1 --algo a2c --steps 4000
a2c-torch       --env Pendulum-v1 --algo a2c --steps 2000 --engine torch
vpg             --env MountainCar-v0 --algo vpg --steps 16000
vpg-torch       --env CartPole-v1 --algo vpg --steps 4000 --engine torch
dqn             --env CartPole-v1 --algo dqn --steps 3000 --warmup-steps 500
dqn-torch       --env LunarLander-v2 --algo dqn --steps 1200 --warmup-steps 500 --engine torch
sac             --env Pendulum-v1 --algo sac --steps 1500 --warmup-steps 500
sac-torch       --env LunarLanderContinuous-v2 --algo sac --steps 700 --warmup-steps 500 --engine torch
sac-noise       --env MountainCarContinuous-v0 --algo sac --steps 1500 --warmup-steps 500
sac-discrete    --env CartPole-v1 --algo sac --steps 1500 --warmup-steps 500
sac-tuned       --env Pendulum-v1 --algo sac --steps 800 --warmup-steps 500 --init-from sac
td3             --env Pendulum-v1 --algo td3 --steps 1500 --warmup-steps 500 --activation elu
td3-torch       --env LunarLanderContinuous-v2 --algo td3 --steps 700 --warmup-steps 500 --engine torch --activation silu
distill         distill lander.policy --steps 4096
distill-memory  distill ppo-gru --steps 4096
distill-sac     distill sac --steps 4096 --engine torch
bridge          --python ./python --env gym:environments.py:Menu --steps 2048 --hidden 8 --rollout-steps 32
bridge-sac      --python ./python --env gym:environments.py:Menu --algo sac --steps 600 --warmup-steps 300 --hidden 8
image           --python ./python --env gym:environments.py:Corner --steps 512 --hidden 16 --rollout-steps 32
image-dqn       --python ./python --env gym:environments.py:Corner --algo dqn --steps 400 --warmup-steps 200 --hidden 16
cooks           --env overcooked:cramped_room --steps 1800 --envs 6 --rollout-steps 150
cooks-partner   --env overcooked:cramped_room --steps 3600 --envs 6 --rollout-steps 150 --partner cooks --partner-ramp 0.2
cooks-grid      --env overcooked:cramped_room --preset overcooked-paper --steps 900 --envs 6 --rollout-steps 150 --epochs 1
cooks-clone     --env overcooked:cramped_room --algo bc --steps 20000
pair            --env BabyAI-GoToObj-v0 --n 8 --frames 2048 --envs 4 --rollout-steps 32
pair-watching   --env BabyAI-GoToObj-v0 --n 4 --frames 1024 --envs 4 --rollout-steps 32 --conventional --algo a2c
pair-film       --env BabyAI-GoToObjLocked-v0 --preset babyai-paper --memory-size 40 --n 1 --len-message 3 --frames 128 --envs 4 --rollout-steps 32
grader          --env chemistry --objects 3 --colours 3 --trials 2 --episodes 20 --test-every 10 --distill-steps 512
grader-mlp      --env chemistry --objects 3 --colours 3 --trials 1 --episodes 12 --test-every 6 --distill-steps 512 --grader-model mlp
grader-gru      --env chemistry --preset grader-paper --trials 1 --episodes 12 --test-every 12 --candidates 20 --fit-epochs 1 --distill-steps 512
chemistry-sac   --env chemistry --algo sac --objects 3 --colours 3 --trials 1 --episodes 20 --test-every 10
chemistry-ppo   --env chemistry --algo ppo --steps 4096
";

pub fn table() {
    let workshop = Workshop::with_python();
    println!("| Run | Policies | Checkpoints | Configs |\n|---|---|---|---|");
    for (name, flags) in RUNS.lines().filter_map(|line| line.split_once(' ')) {
        workshop.run(&format!("trainer {flags} {BRIEFLY} --out {name}"));
        let files = files_in(&workshop.path(name));
        let policies = hash(&files, &["policy", "onnx"], <[u8]>::to_vec);
        let checkpoints = hash(&files, &["safetensors"], without_times);
        let configs = hash(&files, &["toml"], <[u8]>::to_vec);
        println!("| {name} | {policies:016x} | {checkpoints:016x} | {configs:016x} |");
    }
}

/// Returns the files below `folder` in a fixed order. Of the `step-` checkpoints it keeps only the last, as a
/// slow machine may write more.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    let is_step = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("step-");
    let last_step = entries.iter().rfind(|path| is_step(path)).cloned();
    entries.retain(|path| !is_step(path) || Some(path) == last_step.as_ref());
    entries.into_iter().flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn hash(files: &[PathBuf], extensions: &[&str], contents: impl Fn(&[u8]) -> Vec<u8>) -> u64 {
    let is_wanted =
        |path: &&PathBuf| extensions.iter().any(|wanted| path.extension() == Some(wanted.as_ref()));
    let mut hash = Xxh64::new(0);
    for path in files.iter().filter(is_wanted) {
        hash.update(&contents(&std::fs::read(path).unwrap()));
    }
    hash.digest()
}

/// Returns a checkpoint's tensors and metadata, without the parts that depend on the clock.
fn without_times(checkpoint: &[u8]) -> Vec<u8> {
    let metadata = SafeTensors::read_metadata(checkpoint).unwrap().1.metadata().clone().unwrap();
    let mut metadata: BTreeMap<_, _> = metadata.into_iter().collect();
    let mut run: serde_json::Value = serde_json::from_str(&metadata["run"]).unwrap();
    run["train_seconds"].take();
    // The log's length depends on the digits of its times.
    run["log"].take();
    metadata.insert("run".into(), run.to_string());
    metadata.remove("checksum");
    let tensors: BTreeMap<_, _> =
        SafeTensors::deserialize(checkpoint).unwrap().tensors().into_iter().collect();
    let tensors = tensors.iter().flat_map(|(name, tensor)| [name.as_bytes(), tensor.data()].concat());
    serde_json::to_vec(&metadata).unwrap().into_iter().chain(tensors).collect()
}
