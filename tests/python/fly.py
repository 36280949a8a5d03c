"""Flies a policy for `Crazyflie-v0` in other simulators, with another mass and late commands.

Usage: fly.py FILE.policy|LIBRARY.so|raptor DELAY_MS
It prints a row of JSON for each simulator and mass. A library is exported C source that is
named `pilot`, and `raptor` is the `foundation-policy` package's own evaluator.
"""

import ctypes
import json
import sys
from collections import deque

import numpy as np
from flyers import STOCK_MASS, L2f, Mujoco

# The default settings were chosen on lower seeds than these.
SEEDS = range(1_000_000, 1_000_100)
STEPS = 500
PERIOD_MS = 10
# An episode has stayed up if it was never further than this from the setpoint, along any axis.
REACH = 1.5


class Source:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)
        self.state = (ctypes.c_uint64 * 4096)()

    def reset(self):
        self.library.pilot_reset(self.state)

    def act(self, observation):
        action = (ctypes.c_float * 4)()
        given = (ctypes.c_float * 18)(*observation)
        assert self.library.pilot_act(self.state, given, action) == 0
        return np.array(action)


class Raptor:
    def __init__(self):
        import foundation_policy

        self.policy = foundation_policy.Raptor()

    def reset(self):
        self.policy.reset()
        self.action = np.zeros(4, np.float32)

    def act(self, observation):
        row = np.concatenate([observation, self.action])[None]
        self.action = self.policy.evaluate_step(row)[0].clip(-1, 1)
        return self.action


def load(name):
    if name == "raptor":
        return Raptor()
    if name.endswith(".so"):
        return Source(name)
    import policy_toolkit

    return policy_toolkit.load(name)


def final_error(pilot, simulator, seed, delay_ms):
    """Returns the last distance from the setpoint, which is infinite after a crash."""
    *_, rotors = simulator.reset(seed)
    pilot.reset()
    pending = deque([2 * rotors - 1] * (delay_ms // PERIOD_MS))
    observation = simulator.observe()
    for _ in range(STEPS):
        pending.append(pilot.act(observation[:18]))
        simulator.step(pending.popleft())
        observation = simulator.observe()
        if np.abs(observation[:3]).max() > REACH:
            return np.inf
    return float(np.linalg.norm(observation[:3]))


def fly(pilot, delay_ms):
    for name, make in [("l2f", L2f.with_mass), ("MuJoCo", Mujoco)]:
        for factor in (0.8, 1.0, 1.2):
            simulator = make(factor * STOCK_MASS)
            errors = [final_error(pilot, simulator, seed, delay_ms) for seed in SEEDS]
            median = float(np.median(errors))
            yield {
                "simulator": name,
                "mass_factor": factor,
                "stayed_up": int(np.isfinite(errors).sum()),
                "median_error": median if np.isfinite(median) else None,
            }


if __name__ == "__main__":
    print(json.dumps(list(fly(load(sys.argv[1]), int(sys.argv[2])))))
