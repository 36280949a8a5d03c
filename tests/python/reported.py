"""Environments for the tests of reports: one with markup in every name, and some that fail to draw."""

import os

import gymnasium
import numpy

MARKUP = "<img src=x onerror=alert(1)>"


class Slider(gymnasium.Env):
    """A point is pushed to the origin."""

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "observation_names": [f"place {MARKUP}"],
        "observation_units": ["</td><!-- stress -->"],
        "action_names": [f"push </svg>{MARKUP}"],
        "period": 0.05,
    }
    observation_space = gymnasium.spaces.Box(-2, 2, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, strength=0.2, render_mode=None):
        self.strength = strength

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-1, 1), 0
        return numpy.float32([self.place]), {}

    def step(self, action):
        self.place = numpy.clip(self.place + self.strength * action[0], -2, 2)
        self.steps += 1
        terms = {
            f"reward/near {MARKUP}": 1 - abs(self.place),
            "reward/effort": -0.01 * action[0] ** 2,
        }
        observation = numpy.float32([self.place])
        return observation, sum(terms.values()), False, self.steps == 20, terms

    def render(self):
        image = numpy.full((20, 80, 3), 230, numpy.uint8)
        image[5:15, int(38 + 19 * self.place) :][:, :4] = (0, 114, 178)
        return image


class Raising(Slider):
    def render(self):
        raise RuntimeError(f"no screen {MARKUP}")


class Crashing(Slider):
    def render(self):
        os.abort()


class Undeclared(Crashing):
    metadata = {"period": 0.05, "render_modes": None}  # noqa: RUF012

    def step(self, action):
        *outcome, terms = super().step(action)
        return *outcome, terms | {"reward/unbounded": numpy.inf}


class Quitting(Slider):
    """Every step costs something, so it pays to run off the end."""

    def step(self, action):
        observation, _, _, truncated, _ = super().step(action)
        info = {"is_success": abs(self.place) < 0.1}
        return observation, -1.0, abs(self.place) > 1.5, truncated, info


class Unlabelled(Quitting):
    """It does not say whether an episode has succeeded."""

    def step(self, action):
        return *super().step(action)[:-1], {}


class Arriving(Quitting):
    """The end is the goal, and it says so."""

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated, truncated, {"is_success": terminated}


class Finishing(Slider):
    """It succeeds at a random time, so longer episodes earn more."""

    def step(self, action):
        observation, reward, _, truncated, _ = super().step(action)
        is_done = self.np_random.random() < 0.2
        return observation, 10 + reward, is_done, truncated, {"is_success": is_done}


class ManyUnlabelled(gymnasium.vector.SyncVectorEnv):
    def __init__(self, num_envs=16):
        super().__init__([Unlabelled] * num_envs)
