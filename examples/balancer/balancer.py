"""A two-wheeled robot that must stay upright, with noisy sensors and a late motor."""

import math
from collections import deque
from typing import Any

import gymnasium
import numpy

GRAVITY = 9.81
BASE_MASS = 0.6  # kg, with the wheels' inertia
BODY_MASS = 0.9
STALL_FORCE = 14.0  # N at the ground, at full duty
FREE_SPEED = 1.5  # m/s, at which the motor's own voltage cancels full duty
FALLEN = math.radians(40)
SENSOR_NOISE = (0.005, 0.03, 0.002, 0.02)
SHOVES_PER_SECOND = 0.5


class Balancer(gymnasium.Env[Any, Any]):
    dt = 0.02  # The control period, in seconds.

    def __init__(self, height: float = 0.25, delay: int = 2) -> None:
        """`height` is that of the centre of mass in metres, and `delay` is in steps."""
        self.metadata = {
            "observation_names": ["tilt", "tilt_rate", "position", "speed"],
            "observation_units": ["rad", "rad/s", "m", "m/s"],
            "action_names": ["duty"],
        }
        self.observation_space = gymnasium.spaces.Box(-numpy.inf, numpy.inf, (4,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self.height, self.delay = height, delay

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.tilt, self.tilt_rate = self.np_random.uniform(-0.1, 0.1, 2).tolist()
        self.position = self.speed = 0.0
        self.commands = deque([0.0] * self.delay)
        return self.sense(), {}

    def step(self, action: Any) -> Any:
        self.commands.append(float(action[0]))
        duty = self.commands.popleft()
        if self.np_random.random() < SHOVES_PER_SECOND * self.dt:
            self.tilt_rate += self.np_random.uniform(-0.5, 0.5)
        self.move(STALL_FORCE * (duty - self.speed / FREE_SPEED))

        has_fallen = abs(self.tilt) > FALLEN
        straying = min(self.position**2, 1.0)
        reward = 1.0 - self.tilt**2 - 0.3 * straying - 0.1 * duty**2
        return self.sense(), reward, has_fallen, False, {}

    def move(self, force: float) -> None:
        """The body is a uniform rod on a driven base."""
        sin, cos = math.sin(self.tilt), math.cos(self.tilt)
        mass, moment = BASE_MASS + BODY_MASS, BODY_MASS * self.height
        drive = (force + moment * self.tilt_rate**2 * sin) / mass
        lever = 4 / 3 * self.height - moment * cos**2 / mass
        toppling = (GRAVITY * sin - drive * cos) / lever
        self.tilt_rate += self.dt * toppling
        self.speed += self.dt * (drive - moment * toppling * cos / mass)
        self.tilt += self.dt * self.tilt_rate
        self.position += self.dt * self.speed

    def sense(self) -> Any:
        exact = [self.tilt, self.tilt_rate, self.position, self.speed]
        noise = self.np_random.standard_normal(4) * SENSOR_NOISE
        return (exact + noise).astype(numpy.float32)


gymnasium.register("Balancer-v0", entry_point=Balancer, max_episode_steps=500)  # type: ignore[arg-type]
