"""Trains Stable-Baselines3's PPO on its defaults, and prints its return on fresh episodes.

Usage: untuned.py ID STEPS SEED, where ID is what follows `gym:` in the trainer's.
"""

import importlib
import sys
from pathlib import Path

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

FIRST_FRESH_SEED = 1_000_000
EPISODES = 100
# The example in its manual has this many.
COPIES = 4
# This is its own optimiser, in a form that saves a fifth of the time.
ADAM = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}


def make(env_id):
    file, _, name = env_id.rpartition(":")
    if not file:
        return gymnasium.make(name)
    sys.path.insert(0, str(Path(file).parent))
    kind = getattr(importlib.import_module(Path(file).stem), name, None)
    return kind() if kind else gymnasium.make(name)


if __name__ == "__main__":
    env_id, steps, seed = sys.argv[1:]
    torch.set_num_threads(1)
    envs = make_vec_env(lambda: make(env_id), COPIES)
    model = PPO("MlpPolicy", envs, policy_kwargs=ADAM, seed=int(seed), device="cpu")
    model.learn(int(steps))
    fresh = Monitor(make(env_id))
    fresh.reset(seed=FIRST_FRESH_SEED)
    print(evaluate_policy(model, fresh, EPISODES)[0])
