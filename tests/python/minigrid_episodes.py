"""Plays the minigrid package at random, and prints every state.

Half of the episodes are its GoToObj as it is. The others have doors, keys and more added.
"""

import contextlib
import json
import random
import sys

EPISODES = 400
STEPS = 64


def furnish(env, rng):
    from minigrid.core.constants import COLOR_TO_IDX
    from minigrid.core.world_object import Ball, Box, Door, Key

    # Few colours, so that keys often fit. None is the target's, which then stays the only one.
    colours = [colour for colour in COLOR_TO_IDX if colour != env.instrs.desc.color][:2]
    makers = [Key, Key, Ball, Box, Door, lambda colour: Door(colour, is_locked=True)]
    makers += [makers[-1], lambda colour: Door(colour, is_open=True)]
    for x in range(1, 7):
        for y in range(1, 7):
            if (
                not env.grid.get(x, y)
                and (x, y) != tuple(env.agent_pos)
                and rng.random() < 0.4
            ):
                env.grid.set(x, y, rng.choice(makers)(rng.choice(colours)))
    env.carrying = rng.choice([None, Key(colours[0])])


def state(env):
    x, y = env.agent_pos
    return {
        "cells": env.grid.encode().transpose(1, 0, 2).reshape(-1, 3).tolist(),
        "position": int(y * env.width + x),
        "direction": int(env.agent_dir),
        "carried": env.carrying and env.carrying.encode(),
    }


def episode(env, seed):
    rng = random.Random(seed)
    env.reset(seed=seed)
    if seed % 2:
        furnish(env, rng)
    played = {
        "target": env.instrs.desc.obj_set[0].encode(),
        "first": state(env),
        "steps": [],
    }
    for action in rng.choices(range(7), weights=[2, 2, 4, 2, 1, 3, 1], k=STEPS):
        _, reward, terminated, truncated, _ = env.step(action)
        played["steps"].append([action, reward, terminated, truncated, state(env)])
        if terminated:
            break
    return played


with contextlib.redirect_stdout(sys.stderr):
    from minigrid.envs.babyai import GoToObj

    level = GoToObj()
    episodes = [episode(level, seed) for seed in range(EPISODES)]
print(json.dumps(episodes))
