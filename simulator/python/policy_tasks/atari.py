"""An Atari game as DQN's authors prepared it: four frames to a step, in 84 by 84 grey."""

from __future__ import annotations

from typing import Any

import ale_py
import cv2
import gymnasium
import numpy
from ale_py import roms

SIDE = 84
FRAMES_PER_STEP = 4
MAX_NO_OPS = 30
MAX_GAME_FRAMES = 108_000
# Steps with no reward, after which FIRE is pressed, and after which the game is cut short.
STALLED, ABANDONED = 500, 1000
NO_OP, FIRE = ale_py.Action.NOOP, ale_py.Action.FIRE


class Atari(gymnasium.Env[Any, Any]):
    """An episode is a whole game. The trainer is told when a life is lost."""

    def __init__(self, game: str) -> None:
        self.metadata = {"period": FRAMES_PER_STEP / 60}
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        cv2.setNumThreads(0)
        self.console = ale_py.ALEInterface()
        self.console.setFloat("repeat_action_probability", 0.0)
        self.console.setInt("random_seed", 0)
        self.console.setInt("max_num_frames_per_episode", MAX_GAME_FRAMES)
        self.console.loadROM(roms.get_rom_path(game))
        # Going back to this is exact, and a hundred times as fast as loading again.
        self.start = self.console.cloneState(include_rng=True)
        self.buttons = self.console.getMinimalActionSet()
        self.has_fire = FIRE in self.buttons
        self.screens = numpy.zeros((2, *self.console.getScreenDims()), numpy.uint8)
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE), numpy.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self.buttons))
        self.idle_steps = 0
        self.has_lost_life = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.console.restoreState(self.start)
        for _ in range(self.np_random.integers(MAX_NO_OPS) + 1):
            self.console.act(NO_OP)
        for button in (FIRE, self.buttons[2]) if self.has_fire else (NO_OP,):
            self.hold(button)
        self.idle_steps, self.has_lost_life = 0, False
        return self.picture(), {}

    def step(self, action: int) -> Any:
        is_waiting = self.has_lost_life or self.idle_steps == STALLED
        lives = self.console.lives()
        reward = self.hold(
            FIRE if is_waiting and self.has_fire else self.buttons[action]
        )
        self.has_lost_life = 0 < self.console.lives() < lives
        self.idle_steps = 0 if reward else self.idle_steps + 1
        is_over = self.console.game_over(with_truncation=False)
        is_cut_short = self.console.game_truncated() or self.idle_steps >= ABANDONED
        info = {"lost_life": self.has_lost_life}
        return self.picture(), reward, is_over, is_cut_short, info

    def render(self) -> Any:
        return self.console.getScreenRGB()

    def hold(self, button: Any) -> float:
        reward = 0.0
        for frames_left in reversed(range(FRAMES_PER_STEP)):
            reward += self.console.act(button)
            if frames_left < len(self.screens):
                self.console.getScreenGrayscale(self.screens[frames_left])
        return reward

    def picture(self) -> Any:
        """The brighter of two frames, as games draw some sprites on every other one."""
        screen = numpy.maximum(*self.screens)
        return cv2.resize(screen, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
