"""Times Stable-Baselines3, and prints the seconds and the return as JSON.

Usage: stable_baselines.py ppo|sac|lander|cart_pole SEED

`ppo` and `sac` are RLtools' Pendulum workloads. `lander` trains with the Zoo's settings
until 100 fresh episodes score 200, and counts the time that evaluation takes.
`cart_pole` is PPO on its defaults.
"""

import json
import math
import sys
import time

import numpy
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

SMALL_NETWORK = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
FIRST_FRESH_SEED = 1_000_000
LANDER_GOAL = 200
# Looking only this often, and first at ten episodes, keeps evaluation a small part of the time.
LANDER_STEPS_BETWEEN_LOOKS = 2 * 16 * 1024
LANDER_MOST_STEPS = 2_000_000


def score(model: PPO | SAC, env: VecEnv, episodes: int) -> float:
    returns, _ = evaluate_policy(model, env, episodes, return_episode_rewards=True)
    return float(numpy.mean(returns))


def pendulum_ppo(seed: int) -> tuple[float, float]:
    env = VecNormalize(make_vec_env("Pendulum-v1", 4, seed), gamma=0.9)
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=1e-3,
        n_steps=1024,
        batch_size=256,
        n_epochs=2,
        gamma=0.9,
        policy_kwargs={**SMALL_NETWORK, "log_std_init": math.log(2)},
        seed=seed,
        device="cpu",
    )
    start = time.perf_counter()
    model.learn(300_000 // 4096 * 4096)
    seconds = time.perf_counter() - start
    fresh = VecNormalize(
        make_vec_env("Pendulum-v1", 100, FIRST_FRESH_SEED), training=False
    )
    fresh.obs_rms = env.obs_rms
    return seconds, score(model, fresh, 1000)


def pendulum_sac(seed: int) -> tuple[float, float]:
    model = SAC(
        "MlpPolicy",
        make_vec_env("Pendulum-v1", 1, seed),
        learning_rate=1e-3,
        batch_size=100,
        learning_starts=100,
        ent_coef="auto_0.5",
        policy_kwargs=SMALL_NETWORK,
        seed=seed,
        device="cpu",
    )
    start = time.perf_counter()
    model.learn(10_000)
    seconds = time.perf_counter() - start
    return seconds, score(
        model, make_vec_env("Pendulum-v1", 100, FIRST_FRESH_SEED), 1000
    )


def lander(seed: int) -> tuple[float, float]:
    model = PPO(
        "MlpPolicy",
        make_vec_env("LunarLander-v3", 16, seed),
        n_steps=1024,
        batch_size=64,
        n_epochs=4,
        gamma=0.999,
        gae_lambda=0.98,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    )
    fresh = make_vec_env("LunarLander-v3", 10, FIRST_FRESH_SEED)
    start = time.perf_counter()
    mean_return = -math.inf
    while mean_return < LANDER_GOAL and model.num_timesteps < LANDER_MOST_STEPS:
        model.learn(LANDER_STEPS_BETWEEN_LOOKS, reset_num_timesteps=False)
        mean_return = score(model, fresh, 10)
        if mean_return >= LANDER_GOAL:
            mean_return = score(model, fresh, 100)
    return time.perf_counter() - start, mean_return


def cart_pole(seed: int) -> tuple[float, float]:
    model = PPO(
        "MlpPolicy", make_vec_env("CartPole-v1", 8, seed), seed=seed, device="cpu"
    )
    start = time.perf_counter()
    model.learn(6 * 8 * 2048)
    seconds = time.perf_counter() - start
    return seconds, score(
        model, make_vec_env("CartPole-v1", 100, FIRST_FRESH_SEED), 100
    )


def main() -> None:
    workload, seed = sys.argv[1:]
    torch.set_num_threads(1)
    run = {
        "ppo": pendulum_ppo,
        "sac": pendulum_sac,
        "lander": lander,
        "cart_pole": cart_pole,
    }[workload]
    seconds, mean_return = run(int(seed))
    json.dump({"seconds": seconds, "mean_return": mean_return}, sys.stdout)


if __name__ == "__main__":
    main()
