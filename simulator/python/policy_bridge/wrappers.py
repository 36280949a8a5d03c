"""Reaches beneath the wrappers that a policy takes over, and keeps watch on the others.

No wrapper is removed, so one that shapes the reward still sees what it was written for.
"""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import gymnasium
import numpy
from gymnasium import ActionWrapper, ObservationWrapper, RewardWrapper, spaces, wrappers

from policy_bridge.folding import (
    fold_actions,
    fold_observations,
    folds_actions,
    folds_observations,
)
from policy_bridge.spaces import Refusal

LONGEST_UNLIMITED_EPISODE = 100_000
HARMLESS = (
    wrappers.Autoreset,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


def refuse(wrapper: Any, what: str) -> Refusal:
    name = type(wrapper).__name__
    return Refusal(
        f"its wrapper {name} changes {what} in a way that a policy file cannot hold, so "
        "the chip would see other numbers than training did. If the wrapper stands for the "
        f"real machine, or your firmware will do the same, pass --allow-wrapper {name}"
    )


def snapshot(value: Any) -> Any:
    """A copy to compare, as a wrapper may change an array in place."""
    if isinstance(value, dict):
        return {key: snapshot(member) for key, member in value.items()}
    if isinstance(value, tuple):
        return [snapshot(member) for member in value]
    return numpy.asarray(value, dtype=numpy.float32).tobytes()


class Tap(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Lies beneath a wrapper, and remembers what passes."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation: Any = None
        self.reward = 0.0
        self.actions: list[Any] = []
        self.replacement: Any = None

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        self.observation = deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> Any:
        self.actions.append(snapshot(action))
        result = self.env.step(action if self.replacement is None else self.replacement)
        self.observation = deepcopy(result[0])
        self.reward += float(result[1])
        return result

    def forget(self) -> None:
        self.actions, self.reward = [], 0.0


class Guard(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Lies above an unknown wrapper, and fails if that changes what passes."""

    def __init__(self, wrapper: Any, tap: Tap) -> None:
        super().__init__(wrapper)
        self.tap = tap
        if (
            isinstance(wrapper, ActionWrapper)
            or wrapper.action_space != tap.action_space
        ):
            raise refuse(wrapper, "actions")
        if (
            isinstance(wrapper, ObservationWrapper)
            or wrapper.observation_space != tap.observation_space
        ):
            raise refuse(wrapper, "observations")

    def reset(self, **arguments: Any) -> Any:
        return self.checked(self.env.reset(**arguments))

    def step(self, action: Any) -> Any:
        chosen = snapshot(action)
        self.tap.forget()
        result = self.env.step(action)
        if self.tap.actions != [chosen]:
            raise refuse(self.env, "actions")
        return self.checked(result)

    def checked(self, result: Any) -> Any:
        if snapshot(result[0]) != snapshot(self.tap.observation):
            raise refuse(self.env, "observations")
        return result


class Machine:
    """An environment in the units of the machine that it stands for."""

    def __init__(self, env: Any, allowed: list[str]) -> None:
        chain = []
        while isinstance(env, gymnasium.Wrapper):
            chain.append(env)
            env = env.env
        self.has_time_limit = any(isinstance(w, wrappers.TimeLimit) for w in chain)
        self.sensing = outermost(chain, allowed, folds_observations, ActionWrapper)
        self.acting = outermost(chain, allowed, folds_actions, ObservationWrapper)
        self.taps: list[Tap] = []
        self.sensor: Tap | None = None
        self.actuator: Tap | None = None
        self.payer: Tap | None = None
        self.is_guarded = False
        self.length = 0
        for wrapper in reversed(chain):
            wrapper.env = env
            env = self.watched(wrapper, allowed)
        self.env = env
        self.action_lines = fold_actions(self.acting) if self.acting else None
        self.observation_space = (self.sensor or env).observation_space
        self.action_space = (self.actuator or env).action_space

    def watched(self, wrapper: Any, allowed: list[str]) -> Any:
        """The wrapper, with a tap beneath it or a guard above if it needs one."""
        if type(wrapper) is wrappers.NormalizeObservation:
            if wrapper.update_running_mean and wrapper not in self.sensing:
                raise Refusal(
                    "NormalizeObservation lies beneath a wrapper that cannot be folded, so "
                    "its statistics would not reach the chip. Make it the outer one"
                )
        elif type(wrapper) is wrappers.NormalizeReward:
            # Its scale drifts, and the trainer scales rewards by itself.
            self.payer = self.payer or self.tap(wrapper)
        if wrapper in self.sensing[:1]:
            self.sensor = self.tap(wrapper)
        elif wrapper in self.acting[:1]:
            self.actuator = self.tap(wrapper)
        elif not (is_known(wrapper) or is_machines(wrapper, allowed)):
            self.is_guarded = True
            return Guard(wrapper, self.tap(wrapper))
        return wrapper

    def tap(self, wrapper: Any) -> Tap:
        wrapper.env = tap = Tap(wrapper.env)
        self.taps.append(tap)
        return tap

    def described(self) -> dict[str, Any]:
        lines = self.action_lines.described() if self.action_lines else []
        return {**fold_observations(self.sensing), "action_lines": lines}

    def reset(self, seed: int) -> Any:
        self.length = 0
        if self.actuator:
            self.actuator.replacement = None
        observation, _ = self.env.reset(seed=seed)
        return self.sensor.observation if self.sensor else observation

    def stepper(self) -> Any:
        """The shortest way to `step`."""
        return self.step if self.taps or not self.has_time_limit else self.env.step

    def step(self, action: Any) -> Any:
        self.length += 1
        if self.length > LONGEST_UNLIMITED_EPISODE and not self.has_time_limit:
            raise Refusal(
                f"an episode has not ended after {LONGEST_UNLIMITED_EPISODE} steps: give "
                "it a time limit, as with --env-arg max_episode_steps=1000"
            )
        for tap in self.taps:
            tap.forget()
        if self.actuator and self.action_lines:
            self.actuator.replacement = action
            action = self.action_lines.undo(action).astype(action.dtype)
            action = action.reshape(self.actuator.replacement.shape)
        observation, reward, *rest = self.env.step(action)
        return (
            self.sensor.observation if self.sensor else observation,
            self.payer.reward if self.payer else reward,
            *rest,
        )


def is_known(wrapper: Any) -> bool:
    only_pays = type(wrapper).step is RewardWrapper.step and (
        type(wrapper).reset is RewardWrapper.reset
    )
    return (
        type(wrapper) in HARMLESS
        or only_pays
        or folds_observations(wrapper)
        or folds_actions(wrapper)
    )


def is_machines(wrapper: Any, allowed: list[str]) -> bool:
    """Whether the wrapper counts as a part of the machine. A filter only drops fields."""
    is_filter = type(wrapper) is wrappers.FilterObservation and isinstance(
        wrapper.env.observation_space, spaces.Dict
    )
    return is_filter or type(wrapper).__name__ in allowed


def outermost(
    chain: list[Any], allowed: list[str], folds: Any, other_side: type
) -> list[Any]:
    """The wrappers to fold, from the innermost. Those within the machine stay there."""
    found: list[Any] = []
    for wrapper in chain:
        if is_machines(wrapper, allowed):
            if not isinstance(wrapper, other_side):
                break
        elif folds(wrapper):
            found.insert(0, wrapper)
    return found
