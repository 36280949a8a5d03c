"""A machine that also reads a battery, which the simulation hardly models."""

import gymnasium
import numpy
from gymnasium import spaces


class Slider(gymnasium.Env):
    """Pays for keeping a slider in the middle. `size` scales its action.

    `offset` moves what it reads of its place, which then hardly varies beside its size.
    """

    def __init__(self, size=1.0, bits=None, offset=0.0):
        self.metadata = {"observation_names": ["place", "volts", "celsius"]}
        if bits:
            self.metadata["action_fraction_bits"] = [bits]
        low, high = numpy.float32([[-9, 9, 0], [9 + 3 * offset, 13, 60]])
        self.observation_space = spaces.Box(low, high)
        self.action_space = spaces.Box(-size, size, (1,))
        self.size, self.offset = size, offset

    def observe(self):
        celsius = 25 + 0.001 * self.np_random.normal()
        return numpy.float32([self.place + self.offset, 12, celsius])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-1, 1), 0
        return self.observe(), {}

    def step(self, action):
        self.place += 0.3 * float(action[0]) / self.size
        self.steps += 1
        return self.observe(), -abs(self.place), False, self.steps == 20, {}
