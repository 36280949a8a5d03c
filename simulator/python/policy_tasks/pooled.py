"""The procgen games and CarRacing, as EnvPool builds them."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

import cv2
import envpool
import gymnasium
import numpy

TRACK_SIDE = 64


class Pooled(gymnasium.Env[Any, Any]):
    """A pool of one. It takes its seed only when it is made, so each episode has its own."""

    def __init__(self, task: str, **settings: Any) -> None:
        self.task, self.settings = task, settings
        self.pool = self.new_pool(0)
        with warnings.catch_warnings(action="ignore"):
            self.observation_space = self.pool.observation_space
            self.action_space = self.pool.action_space

    def new_pool(self, seed: int) -> Any:
        return envpool.make_gymnasium(self.task, num_envs=1, seed=seed, **self.settings)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.pool = self.new_pool(int(self.np_random.integers(2**31)))
        pictures, _ = self.pool.reset()
        return self.seen(pictures[0]), {}

    def step(self, action: Any) -> Any:
        pictures, rewards, ends, cuts, _ = self.pool.step(numpy.array([action]))
        return self.seen(pictures[0]), float(rewards[0]), ends[0], cuts[0], {}

    def seen(self, picture: Any) -> Any:
        return picture


class Procgen(Pooled):
    """Every level of the easy distribution, in RGB with the channels first."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": [], "period": 1 / 15}  # type: ignore[misc]

    def __init__(self, game: str) -> None:
        super().__init__(f"{game.title()}Easy-v0")


class CarRacing(Pooled):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": [], "period": 1 / 50}  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__("CarRacing-v3")
        cv2.setNumThreads(0)
        shape = (TRACK_SIDE, TRACK_SIDE)
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, numpy.uint8)

    def seen(self, picture: Any) -> Any:
        small = cv2.resize(
            picture, (TRACK_SIDE, TRACK_SIDE), interpolation=cv2.INTER_AREA
        )
        return cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
