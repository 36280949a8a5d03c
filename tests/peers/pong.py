"""Prints the seconds that Stable-Baselines3's PPO takes on Pong, with the suite's settings.

Usage: pong.py dummy|subprocesses STEPS THREADS
"""

import sys
import time
from typing import Any

import ale_py
import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack


def pong(**arguments: Any) -> gymnasium.Env:
    gymnasium.register_envs(ale_py)
    return gymnasium.make("PongNoFrameskip-v4", **arguments)


def main() -> None:
    layout, steps, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    kind = {"dummy": DummyVecEnv, "subprocesses": SubprocVecEnv}[layout]
    model = PPO(
        "CnnPolicy",
        VecFrameStack(make_atari_env(pong, 8, seed=1, vec_env_cls=kind), 4),
        learning_rate=lambda left: 2.5e-4 * left,
        clip_range=lambda left: 0.1 * left,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        ent_coef=0.01,
        seed=1,
        device="cpu",
    )
    start = time.perf_counter()
    model.learn(int(steps))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
