"""What the machines of this folder share. They have no presets, and so measure the default."""

import gymnasium
import numpy
from gymnasium.spaces import Box

UNBOUNDED = (-numpy.inf, numpy.inf)


class Machine(gymnasium.Env):
    """A subclass gives `start`, `sense` and `advance`, which returns the reward and the end."""

    sensors = ()
    actuators = ()
    bounds = (-1.0, 1.0)
    episode_steps = 500

    def __init__(self):
        self.metadata = {
            "observation_names": list(self.sensors),
            "action_names": list(self.actuators),
        }
        self.observation_space = Box(*UNBOUNDED, (len(self.sensors),))
        self.action_space = Box(*self.bounds, (len(self.actuators),))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.start(self.np_random.uniform)
        return numpy.array(self.sense(), numpy.float32), {}

    def step(self, action):
        self.steps += 1
        reward, has_failed = self.advance(action.tolist())
        observation = numpy.array(self.sense(), numpy.float32)
        return observation, reward, has_failed, self.steps >= self.episode_steps, {}
