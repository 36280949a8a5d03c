"""A small quadrotor that learns to hover, with all its copies in NumPy arrays.

trainer --env gym:examples/quadrotor/quadrotor.py:Quadrotor --envs 1024
"""

from __future__ import annotations

from typing import Any

import numpy
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

GRAVITY = 9.81
MASS = 0.03
ARM = 0.03
INERTIA = numpy.array([1.6e-5, 1.6e-5, 2.9e-5])
YAW_PER_THRUST = 0.006
PERIOD = 0.01
EPISODE_STEPS = 500
MAX_DISTANCE = 2.0
# Each row gives one axis's torque from the four thrusts.
MIXER = numpy.array([[-1, -1, 1, 1], [-1, 1, 1, -1], [-1, 1, -1, 1]]) * numpy.array(
    [[ARM], [ARM], [YAW_PER_THRUST]]
)
NAMES = {
    **{axis: "m" for axis in ("x", "y", "z")},
    **{f"rotation_{index}": "" for index in range(9)},
    **{f"speed_{axis}": "m/s" for axis in "xyz"},
    **{f"rate_{axis}": "rad/s" for axis in "xyz"},
}


def turn(vectors: Any) -> Any:
    """The rotation about each vector, by its length."""
    angle = numpy.linalg.norm(vectors, axis=1)[:, None, None] + 1e-12
    cross = numpy.cross(numpy.eye(3), vectors[:, None]) / angle
    sine, versine = numpy.sin(angle), 1 - numpy.cos(angle)
    return numpy.eye(3) + sine * cross + versine * cross @ cross


class Quadrotor(VectorEnv[Any, Any, Any]):
    """A perfect episode earns 500. The mass and the thrust differ from one to the next."""

    def __init__(
        self,
        num_envs: int = 1024,
        spread: float = 0.15,
        substeps: int = 1,
        motor_lag: float = 0.05,
    ) -> None:
        """The physics takes `substeps` steps in each control period."""
        self.metadata = {
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "period": PERIOD,
            "observation_names": list(NAMES),
            "observation_units": list(NAMES.values()),
            "action_names": [f"motor_{index}" for index in range(4)],
        }
        self.num_envs, self.spread, self.substeps = num_envs, spread, substeps
        self.single_observation_space = Box(-numpy.inf, numpy.inf, (len(NAMES),))
        self.single_action_space = Box(-1.0, 1.0, (4,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.position, self.speed, self.rate = numpy.zeros((3, num_envs, 3))
        self.rotation = numpy.zeros((num_envs, 3, 3))
        self.throttle = numpy.zeros((num_envs, 4))
        self.mass, self.hover_thrust = numpy.zeros((2, num_envs, 1))
        self.motor_lag = numpy.full((num_envs, 1), motor_lag)
        self.steps = numpy.zeros(num_envs, int)

    def set_arguments(self, copies: Any, motor_lag: Any) -> None:
        """`--randomize motor_lag=LOW..HIGH` calls this as these copies start an episode."""
        self.motor_lag[copies, 0] = motor_lag

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.start(numpy.arange(self.num_envs))
        return self.observe(), {}

    def start(self, copies: Any) -> None:
        def draw(size: float, width: int) -> Any:
            return self.np_random.uniform(-size, size, (len(copies), width))

        self.position[copies], self.speed[copies] = draw(0.5, 3), draw(0.5, 3)
        self.rotation[copies], self.rate[copies] = turn(draw(0.3, 3)), draw(1.0, 3)
        self.mass[copies] = MASS * (1 + draw(self.spread, 1))
        self.hover_thrust[copies] = MASS * GRAVITY / 4 * (1 + draw(self.spread, 1))
        self.throttle[copies], self.steps[copies] = 0, 0

    def observe(self) -> Any:
        parts = [self.position, self.rotation.reshape(-1, 9), self.speed, self.rate]
        return numpy.hstack(parts, dtype=numpy.float32)

    def move(self, actions: Any, seconds: float) -> None:
        self.throttle += (actions - self.throttle) * seconds / self.motor_lag
        thrusts = self.hover_thrust * (1 + self.throttle)
        lift = self.rotation[:, :, 2] * thrusts.sum(axis=1, keepdims=True)
        self.speed += seconds * (lift / self.mass - [0, 0, GRAVITY])
        self.position += seconds * self.speed
        torque = thrusts @ MIXER.T - numpy.cross(self.rate, INERTIA * self.rate)
        self.rate += seconds * torque / INERTIA
        self.rotation = self.rotation @ turn(seconds * self.rate)

    def step(self, actions: Any) -> Any:
        for _ in range(self.substeps):
            self.move(actions, PERIOD / self.substeps)
        self.steps += 1

        distance = numpy.linalg.norm(self.position, axis=1)
        spin = numpy.linalg.norm(self.rate, axis=1)
        rewards = numpy.exp(-distance - 0.05 * spin)
        terminated = (distance > MAX_DISTANCE) | (self.rotation[:, 2, 2] < 0)
        truncated = self.steps >= EPISODE_STEPS
        observations, info = self.observe(), {}
        if len(ended := numpy.flatnonzero(terminated | truncated)):
            self.start(ended)
            observations, info = self.observe(), {"final_obs": observations}
        return observations, rewards, terminated, truncated, info
