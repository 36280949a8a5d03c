"""Environments for the bridge's tests: with every space, every fault, and wrappers."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy
from gymnasium import spaces, wrappers


class Counter(gymnasium.Env):
    """Shows its episode's number and its step, and goes wrong once a file says so."""

    def __init__(self, fault=None):
        self.observation_space = spaces.Box(0, 1000, (2,))
        self.action_space = spaces.Discrete(2)
        self.fault = fault
        Path(f"worker-{os.getpid()}.pid").touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.np_random.integers(1000), 0
        return numpy.array([self.episode, 0], numpy.float32), {}

    def step(self, action):
        self.steps += 1
        result = [numpy.array([self.episode, self.steps], numpy.float32), action]
        if self.fault and Path("go-wrong").exists():
            getattr(self, self.fault)(result)
        return *result, self.steps == 3 + self.episode % 9, False, {}

    def raises(self, result):
        raise ValueError("the gearbox has jammed")

    def hangs(self, result):
        helper = subprocess.Popen(["sleep", "600"])
        Path(f"worker-{helper.pid}.pid").touch()
        Path("hanging").touch()
        # Without letting go of the interpreter's lock.
        ctypes.PyDLL(None).sleep(600)
        time.sleep(600)

    def exits(self, result):
        os._exit(7)

    def crashes(self, result):
        ctypes.string_at(0)

    def prints(self, result):
        self.fault = None
        print("from Python")
        os.write(1, b"from native code\n")

    def observes_nan(self, result):
        result[0][1] = numpy.nan

    def pays_nan(self, result):
        result[1] = numpy.nan

    def changes_shape(self, result):
        result[0] = result[0][:1]


gymnasium.register(
    "Counter-v0", lambda **arguments: Counter(**arguments), max_episode_steps=8
)
gymnasium.register(
    "Restarting-v0", lambda: wrappers.Autoreset(wrappers.TimeLimit(Counter(), 8))
)


class Echo(gymnasium.Env):
    """Shows one of three signs in the given space, and pays for repeating it."""

    def __init__(self, sees, does):
        signs = spaces.Discrete(3, start=5)
        self.observation_space, self.show = {
            "box": (spaces.Box(0, 2, (2, 2)), lambda sign: numpy.full((2, 2), sign)),
            "discrete": (signs, lambda sign: 5 + sign),
            "multi": (spaces.MultiDiscrete([2, 3]), lambda sign: [1, sign]),
            "dict": (
                spaces.Dict(sign=signs, gyro=spaces.Box(-1, 1, (2,))),
                lambda sign: {"sign": 5 + sign, "gyro": self.np_random.random(2)},
            ),
        }[sees]
        self.action_space, self.read = {
            "box": (spaces.Box(-1, 3, (1, 1)), lambda action: action[0, 0]),
            "discrete": (signs, lambda action: action - 5),
            "multi": (spaces.MultiDiscrete([2, 3]), lambda action: action[1]),
            "dict": (spaces.Dict(sign=signs), lambda action: action["sign"] - 5),
        }[does]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.integers(3)
        return self.show(self.sign), {}

    def step(self, action):
        assert action in self.action_space, action
        reward = abs(self.read(action) - self.sign) < 0.5
        return self.show(self.sign), reward, True, False, {}


class Keyed(gymnasium.Env):
    def __init__(self, units):
        self.metadata = {"observation_units": units}
        box = spaces.Box(-1, 1, (1,))
        self.observation_space = spaces.Dict({"tilt": box, "rate": box})
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {
            "tilt": os.urandom(1)[0] / 256,
            "rate": numpy.random.default_rng().random(),
        }, {}

    def step(self, action):
        return {"tilt": 0, "rate": 0}, 0, False, False, {}


class Shaping(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - abs(action[0]) + numpy.ravel(observation)[0], *rest


class Costly(gymnasium.Wrapper):
    """Reaches into the wrapper beneath it, which is a time limit."""

    def step(self, action):
        self.env._max_episode_steps = 2
        observation, _, *rest = self.env.step(action)
        return observation, -100 * self.env._elapsed_steps, *rest


class Doubling(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class Damping(gymnasium.Wrapper):
    def step(self, action):
        action *= 0.5
        return self.env.step(action)


def frozen_normalizer(env):
    env = wrappers.NormalizeObservation(env)
    rng, shape = numpy.random.default_rng(0), env.observation_space.shape
    env.obs_rms.mean, env.obs_rms.var = (
        rng.normal(0, 0.3, shape),
        0.5 + rng.random(shape),
    )
    env.update_running_mean = False
    return env


WRAPPERS = {
    "rescale": lambda env: wrappers.RescaleObservation(env, 0.0, 1.0),
    "frozen": frozen_normalizer,
    "normalize": wrappers.NormalizeObservation,
    "clip": lambda env: wrappers.TransformObservation(
        env, lambda observation: numpy.clip(observation, -0.5, 1), None
    ),
    "stack": lambda env: wrappers.FrameStackObservation(env, 3),
    "zero_stack": lambda env: wrappers.FrameStackObservation(
        env, 3, padding_type="zero"
    ),
    "flatten": wrappers.FlattenObservation,
    "rescale_action": lambda env: wrappers.RescaleAction(env, 0.0, 1.0),
    "clip_action": wrappers.ClipAction,
    "normalize_reward": wrappers.NormalizeReward,
    "shaping": Shaping,
    "clip_reward": lambda env: wrappers.ClipReward(env, -1, 1),
    "costly": Costly,
    "doubling": Doubling,
    "damping": Damping,
    "square": lambda env: wrappers.TransformObservation(env, numpy.square, None),
}


def wrapped(by, steps=20):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=steps)
    for name in by.split("+"):
        env = WRAPPERS[name](env)
    return env


gymnasium.register("Wrapped-v0", wrapped)


class Corner(gymnasium.Env):
    """Lights a quarter of a picture, and pays for naming it."""

    def __init__(self, shape=(12, 12, 3)):
        self.observation_space = spaces.Box(0, 255, shape, numpy.uint8)
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.quarter = self.np_random.integers(4)
        picture = self.np_random.integers(40, size=(12, 12, 3), dtype=numpy.uint8)
        row, column = divmod(self.quarter, 2)
        picture[6 * row : 6 * row + 6, 6 * column : 6 * column + 6, 1] = 255
        is_planar = self.observation_space.shape[0] == 3
        return picture.transpose(2, 0, 1) if is_planar else picture

    def step(self, action):
        self.steps += 1
        reward = float(action == self.quarter)
        return self.draw(), reward, self.steps == 5, False, {}


class Menu(gymnasium.Env):
    """Shows nothing, and pays more for a later choice. Half of them are forbidden."""

    def __init__(self):
        self.observation_space = spaces.Box(0, 1, (1,))
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.allowed = self.np_random.permutation([True, True, False, False])
        return [0], {}

    def action_masks(self):
        return self.allowed

    def step(self, action):
        assert self.allowed[action], "it was forbidden"
        return (
            [0],
            float(action == numpy.flatnonzero(self.allowed)[-1]),
            True,
            False,
            {},
        )
