"""Environments that show what they were given, for the tests of randomisation."""

import gymnasium
import numpy
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv

UNIT = Box(-1, 1, (1,))


class Scales(gymnasium.Env):
    """Pays its weight at each of five steps. The constructor works that out from the mass."""

    dt = 0.1
    observation_space, action_space = Box(-numpy.inf, numpy.inf, (1,)), UNIT

    def __init__(self, mass: float = 1, legs=2, label="kitchen"):
        if mass > 3.5:
            raise ValueError("too heavy")
        self.weight, self.legs = 10 * mass, range(legs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 1), {"ignored_at_reset": 1}

    def step(self, action):
        self.steps += 1
        terms = {"weight": self.weight, "effort": -(action[0] ** 2)}
        info = {"terms": terms, "legs": len(self.legs), "text": "no number"}
        info["=formula"] = numpy.float32(self.steps)
        if self.steps == 5:
            info["is_success"] = self.weight > 15
        observation = self.np_random.uniform(-1, 1, 1)
        return observation, sum(terms.values()), False, self.steps == 5, info


class Veteran(Scales):
    """Has a curriculum of its own, which must outlive the copies that an argument replaces."""

    def __init__(self, mass: float = 1):
        super().__init__(mass)
        self.played = 0

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        self.played += truncated
        info["played"] = self.played
        return observation, reward + self.played, False, truncated, info


class Dial(gymnasium.Env):
    """Pays for the sine of an angle that is within half a turn in training."""

    action_space = UNIT

    def __init__(self, unit="rad"):
        self.half_turn = {"rad": numpy.pi, "deg": 180.0, "counts": 1024.0}[unit]
        bounds = numpy.array([1, self.half_turn, 12], "f")
        self.observation_space = Box(-bounds, bounds)
        self.metadata = {
            "observation_names": ["offset", "heading", "volts"],
            "observation_units": ["", unit, "V"],
        }

    def draw(self):
        offset, turn, ripple = self.np_random.uniform(-1, 1, 3)
        self.wanted = 0.6 * numpy.sin(numpy.pi * turn + 1) + 0.3 * offset
        return numpy.array([offset, turn * self.half_turn, 11 + 0.01 * ripple], "f")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        self.steps += 1
        reward = -abs(action[0] - self.wanted)
        return self.draw(), reward, False, self.steps == 10, {}


class Slider(gymnasium.Env):
    """A mass to bring to rest. Only the critic's group has its speed."""

    dt = 0.1
    action_space = UNIT
    observation_space = Dict(policy=Box(-9, 9, (1,)), critic=Box(-9, 9, (1,)))

    def __init__(self):
        self.metadata = {"observation_names": ["position"]}

    def observe(self):
        return {"policy": [self.position], "critic": [self.speed]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed, self.steps = self.np_random.uniform(-1, 1), 0.0, 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.speed += 2 * self.dt * float(action[0])
        self.position += self.dt * self.speed
        reward = 1 - min(abs(self.position), 1)
        return self.observe(), reward, abs(self.position) > 3, self.steps == 60, {}


class ManyScales(VectorEnv):
    """Each copy starts at its height, and is paid its mass at each of five steps."""

    single_observation_space, single_action_space = Box(-99, 99, (1,)), UNIT

    def __init__(self, num_envs=8, mass=1.0, height=0.0, tare=0.5):
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs, self.tare = num_envs, tare
        self.mass, self.height = numpy.outer([mass, height], numpy.ones(num_envs))

    def set_arguments(self, copies, mass=None, height=None):
        for own, values in [(self.mass, mass), (self.height, height)]:
            if values is not None:
                own[copies] = values

    def reset(self, *, seed=None, options=None):
        self.steps, self.start = 0, self.height.copy()
        return self.start[:, None], {}

    def step(self, actions):
        self.steps += 1
        is_over = numpy.full(self.num_envs, self.steps == 5)
        info = {"mass": self.mass.copy(), "start": self.start}
        if is_over.all():
            last = self.start[:, None]
            self.reset()
            info = {"final_obs": last, "final_info": info, "_final_info": is_over}
        rewards = self.mass - self.tare
        return self.start[:, None], rewards, numpy.zeros_like(is_over), is_over, info
