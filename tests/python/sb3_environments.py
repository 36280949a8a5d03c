"""Environments for Stable-Baselines3's agents: with many spaces, and with a known best policy."""

import gymnasium
import numpy
from gymnasium import spaces


def box(*reaches):
    high = numpy.array(reaches, numpy.float32)
    return spaces.Box(-high, high)


OBSERVATIONS = {
    "vector": box(1, 1, 8),
    "even": spaces.Box(-2, 2, (4,)),
    "doubles": spaces.Box(-numpy.inf, numpy.inf, (3,), numpy.float64),
    "matrix": box([1, 2], [3, 4]),
    "square": spaces.Box(-2, 2, (3, 2)),
    "transposed": spaces.Box(-box([1, 2, 3], [4, 5, 6]).high.T, 7),
    "counts": spaces.Box(0, 9, (3,), numpy.int64),
    "choice": spaces.Discrete(4),
    "choices": spaces.MultiDiscrete([2, 3]),
    "switches": spaces.MultiBinary(3),
    "shifted": spaces.Discrete(3, start=1),
    "image": spaces.Box(0, 255, (1, 36, 36), numpy.uint8),
    "colours": spaces.Box(0, 255, (36, 38, 3), numpy.uint8),
    "camera": spaces.Dict(
        speed=box(3, 4), view=spaces.Box(0, 255, (1, 36, 36), numpy.uint8)
    ),
    # Keywords keep their order, which VecFrameStack then sorts.
    "terms": spaces.Dict(speed=box(3, 4), angle=box(1), grid=box([5, 6], [7, 8])),
    "mixed": spaces.Dict(mode=spaces.Discrete(3), gyro=box(1, 2)),
}
ACTIONS = {
    "box": spaces.Box(numpy.float32([-1, -3]), numpy.float32([2, 1])),
    "unit": spaces.Box(-1, 1, (2,)),
    "counts": spaces.Box(-3, 3, (2,), numpy.int64),
    "choice": spaces.Discrete(3),
    "choices": spaces.MultiDiscrete([3, 2]),
    "switches": spaces.MultiBinary(3),
    "shifted": spaces.Discrete(3, start=-1),
    "shifted_choices": spaces.MultiDiscrete([3, 2], start=[-1, 4]),
}


class Tape(gymnasium.Env):
    """Shows random observations, and pays a sum that tells actions apart."""

    def __init__(self, sees, does):
        self.observation_space, self.action_space = OBSERVATIONS[sees], ACTIONS[does]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.shown = [self.observation_space.sample()]
        return self.shown[-1], {}

    def step(self, action):
        values = numpy.ravel(action)
        reward = float(values @ numpy.cos(len(self.shown) + numpy.arange(values.size)))
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], reward, False, len(self.shown) > 40, {}


class Follow(gymnasium.Env):
    """Pays for repeating a number, which its sensor multiplies by `gain`."""

    def __init__(self, gain=1.0, dtype="float32"):
        self.gain, self.action_space = gain, spaces.Box(-1, 1, (1,))
        self.observation_space = spaces.Box(-numpy.inf, numpy.inf, (1,), dtype)

    def show(self):
        self.number = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.5, 1)
        return numpy.array([self.gain * self.number], self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        reward = -abs(float(action[0]) - self.number)
        return self.show(), reward, False, self.steps == 5, {}


class Alternate(gymnasium.Env):
    """Pays for changing between its first two choices, which only drawn actions do."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        self.steps, self.last = 0, None
        return numpy.zeros(1, numpy.float32), {}

    def step(self, action):
        reward = float({self.last, int(action)} == {0, 1})
        self.steps, self.last = self.steps + 1, int(action)
        return numpy.zeros(1, numpy.float32), reward, False, self.steps == 20, {}
