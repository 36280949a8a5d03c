"""The machines that played no part in choosing the default."""

from math import cos, exp, sin, sqrt

from gymnasium.spaces import MultiDiscrete
from machine import Machine

GRAVITY = 9.81


class Levitator(Machine):
    """Holds a steel ball some millimetres below a coil, at 500 Hz."""

    dt = 0.002
    sensors = ("gap", "gap_rate", "amperes", "wanted")
    actuators = ("volts",)
    bounds = (0.0, 24.0)

    def start(self, uniform):
        self.gap, self.rate = uniform(0.008, 0.012), 0.0
        self.current, self.wanted = 100 * self.gap, uniform(0.008, 0.012)

    def sense(self):
        return self.gap, self.rate, self.current, self.wanted

    def advance(self, action):
        self.current += self.dt * (action[0] - 11 * self.current) / 0.1
        self.rate += self.dt * GRAVITY * (1 - (0.01 * self.current / self.gap) ** 2)
        self.gap += self.dt * self.rate
        reward = exp(-abs(self.gap - self.wanted) / 0.002)
        return reward, not 0.003 < self.gap < 0.02


class Crane(Machine):
    """Moves a hanging load to the origin, and stops its sway. The rope's length varies."""

    dt = 0.05
    sensors = ("position", "speed", "sway", "sway_rate", "rope")
    actuators = ("newtons",)
    bounds = (-400.0, 400.0)
    episode_steps = 300

    def start(self, uniform):
        self.state = (uniform(-5, 5), 0.0, uniform(-0.1, 0.1), 0.0)
        self.rope = uniform(1.5, 4)

    def sense(self):
        return *self.state, self.rope

    def advance(self, action):
        trolley, load = 150, 100
        position, speed, sway, rate = self.state
        s, c = sin(sway), cos(sway)
        pull = load * s * (self.rope * rate * rate + GRAVITY * c)
        acceleration = (action[0] - 20 * speed + pull) / (trolley + load * s * s)
        speed += self.dt * acceleration
        rate -= self.dt * (acceleration * c + GRAVITY * s) / self.rope
        self.state = (position + self.dt * speed, speed, sway + self.dt * rate, rate)
        return -abs(position + self.rope * s) - 2 * abs(sway), False


class Tanks(Machine):
    """Keeps two joined tanks at their levels, with pumps that are off, slow or fast."""

    dt = 1.0
    sensors = ("upper", "lower", "wanted_upper", "wanted_lower")
    actuators = ("upper_pump", "lower_pump")
    episode_steps = 250

    def __init__(self):
        super().__init__()
        self.action_space = MultiDiscrete([3, 3])

    def start(self, uniform):
        self.levels = uniform(5, 60, 2).tolist()
        self.wanted = (uniform(15, 35), uniform(35, 55))

    def sense(self):
        return *self.levels, *self.wanted

    def advance(self, action):
        upper, lower = self.levels
        across = 0.12 * sqrt(upper)
        upper = max(upper + 0.6 * action[0] - across, 0.0)
        lower = max(lower + 0.6 * action[1] + across - 0.18 * sqrt(lower), 0.0)
        self.levels = (upper, lower)
        error = abs(upper - self.wanted[0]) + abs(lower - self.wanted[1])
        return -error / 10 - 0.02 * sum(action), False
