"""Environments that state a period, check their actions, or change with use."""

import itertools
from collections import deque
from pathlib import Path

import gymnasium
import numpy
from gymnasium import spaces, wrappers

Path("imported").touch()


class Slider(gymnasium.Env):
    """Pays less the further its episode starts from the middle, whatever it is told."""

    def __init__(self, takes="float32", metadata=None, dt=None):
        self.metadata = {
            "observation_names": ["position", "speed"],
            "observation_units": ["m", "m/s"],
            "render_fps": 30,
            **(metadata or {}),
        }
        self.dt = dt
        self.observation_space = spaces.Box(-9, 9, (2,))
        self.action_space, self.kind = {
            "float32": (spaces.Box(-1, 1, (1,)), numpy.ndarray),
            "float64": (spaces.Box(-0.1, 0.1, (1,), numpy.float64), numpy.ndarray),
            "integer": (spaces.Box(-3, 3, (1,), numpy.int32), numpy.ndarray),
            "discrete": (spaces.Discrete(3), numpy.int64),
            "shifted": (spaces.Discrete(3, start=-1), numpy.int64),
        }[takes]

    def distance(self):
        return 0

    def see(self):
        return numpy.float32([self.start, self.np_random.uniform(-1, 1)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.steps = self.distance(), 0
        return self.see(), {}

    def step(self, action):
        assert type(action) is self.kind and action in self.action_space, repr(action)
        self.steps += 1
        return self.see(), -float(self.start), False, self.steps == 8, {}


class Pushed(Slider):
    """Pays for actions that follow its speed, so that they span their space."""

    def step(self, action):
        speed = self.observation[1]
        self.observation, _, *rest = super().step(action)
        return (
            self.observation,
            float(speed * action[0] / self.action_space.high[0]),
            *rest,
        )

    def reset(self, **arguments):
        self.observation, info = super().reset(**arguments)
        return self.observation, info


class Skipping(gymnasium.Wrapper):
    def __init__(self, env, counts):
        super().__init__(env)
        self.counts = itertools.cycle(counts)

    def step(self, action):
        for _ in range(next(self.counts)):
            result = self.env.step(action)
            if result[3]:
                break
        return result


gymnasium.register("Skipping-v0", lambda counts: Skipping(Slider(dt=0.01), counts))


class Pair(Slider):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Tuple([spaces.Box(-9, 9, (1,))] * 2)

    def see(self):
        return tuple(super().see().reshape(2, 1))


gymnasium.register("Filtered-v0", lambda: wrappers.FilterObservation(Pair(), [1]))


class Levels:
    def __init__(self):
        self.episodes = deque(maxlen=20)


class Hardening(Slider):
    """Starts 4 m away once it has played 20 episodes, which a helper counts."""

    def __init__(self):
        super().__init__()
        self.levels = Levels()

    def distance(self):
        self.levels.episodes.append(True)
        return len(self.levels.episodes) / 5


class Secretive(Slider):
    """The same, with its count where no attribute shows it."""

    def __init__(self):
        super().__init__()
        self.counter = itertools.count(1)

    def distance(self):
        return min(next(self.counter), 20) / 5


class Traced(Slider):
    """Keeps a count that changes nothing, and a trace that is hidden, as PyBullet's is."""

    episodes = 0

    def __init__(self):
        super().__init__()
        self.trace = numpy.random.default_rng(0)

    def distance(self):
        self.episodes += 1
        return self.np_random.uniform(1, 2) + 1e-4 * self.trace.random()
