//! The runs that are compared, which between them have every network, loss and optimiser.

use std::path::Path;

use super::random_images::Layout;
use crate::run::Registry;

/// A run that is small enough to repeat many times.
pub(super) struct Case {
    pub name: &'static str,
    /// These `KEY=VALUE` words are its settings.
    pub words: String,
    /// Without this, the `env` setting names the environment.
    pub images: Option<Layout>,
    pub teacher: Option<String>,
}

const ONE_CHOICE: Layout = Layout { side: 8, choices: &[5], acts_per_cell: false };
const THREE_CHOICES: Layout = Layout { choices: &[3, 5, 3], ..ONE_CHOICE };
const SCREEN: Layout = Layout { side: 36, ..ONE_CHOICE };
const GRID: Layout = Layout { side: 16, choices: &[3, 4], acts_per_cell: true };

// Unlike ReLU, tanh has no kink at which rounding could switch a gradient on or off.
const NETWORK: &str = "hidden=24,24 activation=tanh";
// A rate this high moves the policy far enough for PPO to clip.
const PPO: &str =
    "algo=ppo envs=8 rollout_steps=32 batch_size=100 epochs=2 learning_rate=0.01 entropy_bonus=0.01";
const A2C: &str = "algo=a2c envs=8 rollout_steps=16 learning_rate=0.003";
const VPG: &str = "algo=vpg envs=8 rollout_steps=32 value_steps=3 learning_rate=0.01";
const CONVOLVING: &str = "algo=ppo envs=8 rollout_steps=16 batch_size=64 epochs=2 learning_rate=0.001";
// Each iteration is 100 steps and 5 updates, and the buffer is full within the second.
const REPLAY: &str = "envs=4 warmup_steps=0 buffer_size=150 updates_per_step=0.05 train_every=1 batch_size=48 learning_rate=0.003";

/// Each case has its name, its family's settings, its own, and any images.
const BUILT_IN: &[(&str, &str, &str, Option<Layout>)] = &[
    ("PPO, ReLU, clipped values", PPO, "env=CartPole-v1 activation=relu value_clip=0.05", None),
    (
        "PPO, tanh, continuous actions",
        PPO,
        "env=Pendulum-v1 value_lambda=1 normalize_advantages=minibatch",
        None,
    ),
    ("PPO, KL penalty, gSDE", PPO, "env=Pendulum-v1 surrogate_objective=kl-penalty gsde=true", None),
    ("PPO, KL penalty, masks", PPO, "network=mlp surrogate_objective=fixed-kl", Some(THREE_CHOICES)),
    ("PPO, LayerNorm, SiLU", PPO, "env=LunarLander-v2 activation=silu layer_norm=true", None),
    ("PPO, ELU, privileged critic", PPO, "env=Crazyflie-v0 activation=elu", None),
    ("PPO, two halves", PPO, "env=Quadrotor-v0 envs=300 rollout_steps=8 batch_size=2400", None),
    ("PPO, GRU", PPO, "network=mlp memory=gru memory_size=16 sequence_steps=8", Some(ONE_CHOICE)),
    ("PPO, LSTM", PPO, "env=Pendulum-v1 memory=lstm memory_size=16 sequence_steps=16", None),
    ("PPO, nature", CONVOLVING, "network=nature observation_history=4", Some(SCREEN)),
    ("PPO, small, contrast", CONVOLVING, "network=small contrast=2 separate_critic=true", Some(SCREEN)),
    ("PPO, impala", CONVOLVING, "network=impala", Some(THREE_CHOICES)),
    ("PPO, microrts, LSTM", CONVOLVING, "network=microrts memory=lstm memory_size=16", Some(THREE_CHOICES)),
    ("PPO, gridnet", CONVOLVING, "network=gridnet rollout_steps=4 batch_size=32", Some(GRID)),
    ("A2C, RMSprop, leaky ReLU", A2C, "env=CartPole-v1 optimizer=rmsprop activation=leaky-relu", None),
    ("VPG", VPG, "env=LunarLanderContinuous-v2", None),
    ("DQN, double, 3 steps", REPLAY, "algo=dqn env=CartPole-v1 target_every=60 n_step=3", None),
    ("DQN, masks", REPLAY, "algo=dqn network=mlp double_q=false", Some(ONE_CHOICE)),
    (
        "DQN, nature",
        REPLAY,
        "algo=dqn network=nature observation_history=4 n_step=2 learning_rate=0.001",
        Some(SCREEN),
    ),
    (
        "SAC",
        REPLAY,
        "algo=sac env=LunarLanderContinuous-v2 tau=0.5 policy_delay=2 normalize_observations=true",
        None,
    ),
    ("SAC, discrete, masks", REPLAY, "algo=sac network=mlp tau=0.5", Some(THREE_CHOICES)),
    ("TD3", REPLAY, "algo=td3 env=Pendulum-v1 tau=0.5", None),
];

/// Returns every case. Distillation is among them if there is a policy to learn from.
pub(super) fn all(registry: &Registry, teacher: Option<&Path>) -> Vec<Case> {
    let case = |name, words: String, images| Case { name, words, images, teacher: None };
    let built_in = BUILT_IN
        .iter()
        .map(|&(name, family, own, images)| case(name, format!("{NETWORK} {family} {own}"), images));
    let distillation = teacher.map(|path| Case {
        teacher: Some(format!("teacher={}", toml::Value::from(path.to_string_lossy().as_ref()))),
        ..case("distillation", format!("{NETWORK} algo=distill envs=2 batch_size=400"), None)
    });
    let of_tasks = registry
        .tasks
        .iter()
        .flat_map(|task| task.gpu_checks())
        .map(|&[name, words]| case(name, words.into(), None));
    built_in.chain(distillation).chain(of_tasks).collect()
}
