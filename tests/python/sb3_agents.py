"""Saves an agent of each of Stable-Baselines3's algorithms, after a few steps of learning.

Prints each one's environment, its flags, and its mean return on the first seeds.

Usage: sb3_agents.py FOLDER EPISODES
"""

import json
import os
import sys
from pathlib import Path

import gymnasium
import numpy
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

PENDULUM = ("Pendulum-v1", {"max_episode_steps": 30})
CART = ("CartPole-v1", {})
ECHO = "environments:Echo"
SMALL = {"net_arch": [16, 8]}
AGENTS = {
    "ppo": (PPO, CART, {}),
    "a2c": (A2C, PENDULUM, {"activation_fn": torch.nn.ELU}),
    "squashed": (PPO, PENDULUM, {"squash_output": True}),
    "dqn": (DQN, CART, SMALL),
    "sac": (SAC, PENDULUM, SMALL),
    "sac_gsde": (SAC, PENDULUM, SMALL),
    "td3": (TD3, PENDULUM, SMALL),
    "normalized": (PPO, PENDULUM, {}),
    "normalized_stack": (PPO, PENDULUM, {}),
    "dictionary": (PPO, (ECHO, {"sees": "dict", "does": "multi"}), {}),
    "normalized_dictionary": (PPO, (ECHO, {"sees": "dict", "does": "discrete"}), {}),
}


class Planted:
    """Makes a folder, if its pickle is run."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def make(name, arguments):
    if name == ECHO:
        from environments import Echo

        env = Echo(**arguments)
        # Stable-Baselines3 takes no choices that start above zero.
        return gymnasium.wrappers.TransformAction(
            gymnasium.wrappers.TransformObservation(
                env,
                lambda seen: {**seen, "sign": seen["sign"] - 5},
                gymnasium.spaces.Dict(
                    sign=gymnasium.spaces.Discrete(3),
                    gyro=env.observation_space["gyro"],
                ),
            ),
            lambda action: action + (5 if arguments["does"] == "discrete" else 0),
            gymnasium.spaces.Discrete(3) if arguments["does"] == "discrete" else None,
        )
    return gymnasium.make(name, **arguments)


def mean_return(model, env, episodes):
    total = 0.0
    for seed in range(episodes):
        env.seed(seed)
        observation, done = env.reset(), False
        while not done:
            action, _ = model.predict(observation, deterministic=True)
            observation, reward, done, _ = env.step(action)
            total += float(reward[0])
    return total / episodes


def save(name, folder, episodes):
    algorithm, (env_id, arguments), options = AGENTS[name]
    env, normalizer = DummyVecEnv([lambda: make(env_id, arguments)]), None
    flags = [f"--env gym:{env_id.replace(':', '.py:')}"]
    flags += [f"--env-arg {key}={value}" for key, value in arguments.items()]
    if "normalized" in name:
        keys = ["gyro"] if "dictionary" in name else None
        env = normalizer = VecNormalize(
            env, norm_reward=False, clip_obs=1.5, norm_obs_keys=keys
        )
        flags.append(f"--normalize {name}.pkl")
    if "stack" in name:
        env = VecFrameStack(env, 3)
        flags.append("--observation-history 3 --history-padding zeros")
    settings = {"n_steps": 64} if algorithm is PPO else {}
    if name in ("squashed", "sac_gsde"):
        settings["use_sde"] = True
    policy = "MultiInputPolicy" if "dictionary" in name else "MlpPolicy"
    model = algorithm(
        policy, env, policy_kwargs=dict(options), seed=0, device="cpu", **settings
    )
    model.learn(110)
    with torch.no_grad():
        # Far enough from zero for every clip to matter.
        for parameter in model.policy.parameters():
            parameter += torch.randn_like(parameter) * (
                0.2 if algorithm in (PPO, A2C) else 0.6
            )
    model.planted = Planted(folder / "executed")
    model.save(folder / name)
    if normalizer:
        normalizer.training, normalizer.planted = False, model.planted
        normalizer.save(folder / f"{name}.pkl")
    return " ".join(flags), mean_return(model, env, episodes)


def main():
    folder, episodes = Path(sys.argv[1]), int(sys.argv[2])
    torch.set_num_threads(1)
    numpy.random.seed(0)
    json.dump({name: save(name, folder, episodes) for name in AGENTS}, sys.stdout)


if __name__ == "__main__":
    main()
