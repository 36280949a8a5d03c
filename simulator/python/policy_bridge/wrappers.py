"""Reaches beneath the wrappers that a policy takes over, and keeps watch on the others.

Those stay in place, so one that shapes the reward still sees what it was written for.
"""

from __future__ import annotations

import math
from typing import Any

import gymnasium
import numpy
from gymnasium import ActionWrapper, ObservationWrapper, RewardWrapper, spaces, wrappers

from policy_bridge.attributes import Attributes
from policy_bridge.folding import (
    fold_actions,
    fold_observations,
    folds_actions,
    folds_observations,
)
from policy_bridge.pictures import picture_of
from policy_bridge.spaces import Layout, Refusal
from policy_bridge.taps import Guard, Tap, Traffic, checked_start

MAX_UNLIMITED_EPISODE = 100_000
HARMLESS = (
    wrappers.Autoreset,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


class Machine:
    """An environment in the units of the machine that it stands for."""

    def __init__(self, env: Any, allowed: list[str], is_hosted: bool = False) -> None:
        chain = []
        while isinstance(env, gymnasium.Wrapper):
            chain.append(env)
            env = env.env
        chain = without_reward_scaling(chain)
        self.chain: list[Any] = chain
        self.attributes = Attributes([*chain, env], carries_classes=not is_hosted)
        self.has_started = False
        # The JSON of the arguments that it was made with for one episode, if it was.
        self.arguments = b""
        self.has_time_limit = any(isinstance(w, wrappers.TimeLimit) for w in chain)
        self.sensing = outermost(chain, allowed, folds_observations, ActionWrapper)
        self.acting = outermost(chain, allowed, folds_actions, ObservationWrapper)
        self.taps: list[Traffic] = []
        self.sensor: Traffic | None = None
        self.actuator: Traffic | None = None
        self.is_guarded = False
        self.length = 0
        for wrapper in reversed(chain):
            wrapper.env = env
            env = self.watched(wrapper, allowed)
        self.env = env
        self.action_maps = fold_actions(self.acting) if self.acting else None
        self.observation_space = (
            self.sensing[0].env if self.sensing else env
        ).observation_space
        self.action_space = (self.acting[0].env if self.acting else env).action_space
        try:
            masks = env.get_wrapper_attr("action_masks")
        except AttributeError:
            masks = None
        is_continuous = isinstance(self.action_space, spaces.Box)
        self.action_masks = masks if callable(masks) and not is_continuous else None

    def watched(self, wrapper: Any, allowed: list[str]) -> Any:
        """The wrapper, with a tap beneath it or a guard above if it needs one."""
        is_learning = (
            type(wrapper) is wrappers.NormalizeObservation
            and wrapper.update_running_mean
        )
        if is_learning and wrapper not in self.sensing:
            raise Refusal(
                "NormalizeObservation lies beneath a wrapper that cannot be folded, so "
                "its statistics would not reach the chip. Make it the outer one"
            )
        if wrapper in self.sensing[:1]:
            self.sensor = self.tap(wrapper)
        elif wrapper in self.acting[:1]:
            self.actuator = self.tap(wrapper)
        elif not (is_known(wrapper) or is_machines(wrapper, allowed)):
            self.is_guarded = True
            return Guard(wrapper, self.tap(wrapper))
        return wrapper

    def tap(self, wrapper: Any) -> Traffic:
        self.taps.append(Traffic())
        wrapper.env = Tap(wrapper.env, self.taps[-1])
        return self.taps[-1]

    def described(self, observations: Layout, actions: Layout) -> dict[str, Any]:
        """All that the Rust side is told, but for the period."""
        metadata, picture = self.metadata(), self.picture()
        return {
            "image": picture,
            "observations": [] if picture else observations.fields(metadata),
            "is_masked": bool(self.action_masks),
            "actions": actions.fields(metadata),
            "action_maps": self.action_maps.described() if self.action_maps else [],
            **fold_observations(self.sensing),
        }

    def layouts(self, ignores_action_start: bool) -> tuple[Layout, Layout]:
        observations = Layout(self.observation_space, "observation")
        actions = Layout(self.action_space, "action")
        if ignores_action_start:
            for part in actions.parts.values():
                part.start, part.first = 0 * part.start, 0
        return observations, actions

    def metadata(self) -> dict[str, Any]:
        """Lists that describe a Tuple's values lose those that a filter drops."""
        metadata = dict(self.env.metadata)
        for wrapper in reversed(self.chain):
            space = wrapper.env.observation_space
            is_filter = type(wrapper) is wrappers.FilterObservation
            if not (is_filter and isinstance(space, spaces.Tuple)):
                continue
            ends = numpy.cumsum([0, *(math.prod(part.shape or ()) for part in space)])
            kept = [range(ends[key], ends[key + 1]) for key in wrapper.filter_keys]
            for key in ("names", "units", "fraction_bits"):
                given = metadata.get(f"observation_{key}")
                if isinstance(given, (list, tuple)) and len(given) == ends[-1]:
                    metadata[f"observation_{key}"] = [
                        given[index] for part in kept for index in part
                    ]
        return metadata

    def picture(self) -> dict[str, int] | None:
        """Once a wrapper has rescaled or flattened one, it is only numbers."""
        are_stacks = all(
            type(wrapper) is wrappers.FrameStackObservation for wrapper in self.sensing
        )
        return picture_of(self.observation_space) if are_stacks else None

    def mask(self, length: int) -> bytes:
        if not self.action_masks:
            return b""
        masks = self.action_masks()
        parts = masks if isinstance(masks, (list, tuple)) else [masks]
        allowed = numpy.concatenate([numpy.ravel(part) for part in parts])
        if allowed.dtype != bool and not numpy.isin(allowed, (0, 1)).all():
            raise Refusal(
                f"its action_masks() gave {masks!r:.200}, and must give true or false "
                "for each choice"
            )
        if len(allowed) != length:
            raise Refusal(
                f"its action_masks() gave {len(allowed)} values, "
                f"and its actions have {length} choices"
            )
        return bytes(allowed.astype(bool).tobytes())

    def reset(self, seed: int) -> Any:
        self.has_started = True
        self.length = 0
        if self.actuator:
            self.actuator.replacement = None
        observation, _ = checked_start(self.env.reset(seed=seed))
        return self.sensor.observation if self.sensor else observation

    def stepper(self) -> Any:
        """The shortest way to `step`."""
        return self.step if self.taps or not self.has_time_limit else self.env.step

    def step(self, action: Any) -> Any:
        self.length += 1
        if self.length > MAX_UNLIMITED_EPISODE and not self.has_time_limit:
            raise Refusal(
                f"an episode has not ended after {MAX_UNLIMITED_EPISODE} steps: give "
                "it a time limit, as with --env-arg max_episode_steps=1000"
            )
        for traffic in self.taps:
            traffic.actions.clear()
        if self.actuator and self.action_maps:
            self.actuator.replacement = action
            space = self.acting[-1].action_space
            action = self.action_maps.undo(action).astype(space.dtype)
            action = action.reshape(space.shape).clip(space.low, space.high)
        observation, *rest = self.env.step(action)
        return self.sensor.observation if self.sensor else observation, *rest


def without_reward_scaling(chain: list[Any]) -> list[Any]:
    """NormalizeReward's scale drifts, and the trainer scales rewards by itself."""
    kept: list[Any] = []
    for wrapper in chain:
        if type(wrapper) is not wrappers.NormalizeReward:
            kept.append(wrapper)
        elif kept and clips_rewards(kept[-1]):
            # Its bounds were meant for the scaled rewards.
            kept.pop()
    return kept


def clips_rewards(wrapper: Any) -> bool:
    is_plain = type(wrapper) in (wrappers.ClipReward, wrappers.TransformReward)
    return is_plain and bool(wrapper.func(0.25) == 0.25 and wrapper.func(1e9) < 1e9)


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
    is_filter = type(wrapper) is wrappers.FilterObservation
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
