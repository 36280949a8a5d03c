"""Saves agents whose files show something of their training. Their weights are set by hand.

Usage: sb3_trained.py FOLDER
"""

import os
import sys
import warnings

import torch
from gymnasium.wrappers import RescaleAction
from sb3_contrib import ARS
from sb3_environments import Alternate, Follow
from stable_baselines3 import PPO, TD3
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

LINEAR = {"net_arch": []}


def normalized(env):
    return VecNormalize(DummyVecEnv([lambda: Monitor(env)]))


def on_policy(env, weight, bias):
    agent = PPO("MlpPolicy", env, 0.0, 512, n_epochs=1, policy_kwargs=LINEAR, seed=0)
    agent.policy.action_net.weight.data.fill_(weight)
    agent.policy.action_net.bias.data = torch.tensor(bias)
    if hasattr(agent.policy, "log_std"):
        agent.policy.log_std.data.fill_(-2.0)
    return agent.learn(512)


def off_policy(env):
    return TD3("MlpPolicy", env, buffer_size=9, policy_kwargs=LINEAR, seed=0).learn(3)


def main():
    os.chdir(sys.argv[1])
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    on_policy(Follow(), 1.0, [0.0]).save("follow")
    on_policy(RescaleAction(Follow(), -2, 2), 2.0, [0.0]).save("rescaled")
    on_policy(Alternate(), 0.0, [9.0, 9.0, 0.0, 0.0, 0.0, 0.0]).save("alternate")

    search = ARS("LinearPolicy", Follow(), learning_rate=0.0, seed=0)
    search.weights += 1
    search.learn(1).save("search")

    env = normalized(Follow(0.02))
    on_policy(env, 0.75, [0.0]).save("normalized")
    PPO.load("normalized", env=env).save("saved_again")
    env.save("right.pkl")
    env.obs_rms.mean += 1
    env.save("wrong.pkl")

    unmonitored = off_policy(DummyVecEnv([Follow]))
    unmonitored.actor.mu[0].weight.data.fill_(-5.0)
    unmonitored._n_updates = 1000
    unmonitored.save("unmonitored")
    off_policy(Follow(0.02)).save("off_policy")
    off_policy(Follow(0.02)).save("model_100_steps")
    env.save("model_vecnormalize_100_steps.pkl")
    off_policy(normalized(Follow(0.02))).save("off_policy_normalized")
    off_policy(normalized(Follow(dtype="float64"))).save("off_policy_doubles")


if __name__ == "__main__":
    main()
