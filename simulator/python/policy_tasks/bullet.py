"""PyBullet's robots, without the lines that its C++ prints for each of them."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator
from typing import Any

import gymnasium


@contextlib.contextmanager
def silence() -> Iterator[None]:
    kept = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "wb") as nowhere:
        for stream in kept:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for stream, copy in kept.items():
            os.dup2(copy, stream)
            os.close(copy)


class Robot(gymnasium.Env[Any, Any]):
    def __init__(self, task: str) -> None:
        with silence():
            self.robot = gymnasium.make(
                f"pybullet_envs_gymnasium:{task}",
                disable_env_checker=True,
                render_mode="rgb_array",
            )
            # The first reset builds the world, and every later one goes back to it.
            self.robot.reset(seed=0)
        self.observation_space = self.robot.observation_space
        self.action_space = self.robot.action_space
        period = self.robot.get_wrapper_attr("scene").dt
        self.metadata = {"period": period, "render_modes": ["rgb_array"]}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.robot.reset(seed=seed)

    def step(self, action: Any) -> Any:
        return self.robot.step(action)

    def render(self) -> Any:
        return self.robot.render()

    def close(self) -> None:
        self.robot.close()
