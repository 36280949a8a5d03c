"""Sorts out the wrappers around a batched simulator, and those within its copies.

The outermost ones that a policy can take over are taken off. Each gets a twin around one
stand-in copy, which is then folded as any environment is. The caller's objects stay as they are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy
from gymnasium import spaces, wrappers
from gymnasium.vector import VectorRewardWrapper, VectorWrapper

from policy_bridge.batches import Batch, open_batch
from policy_bridge.pictures import picture_of
from policy_bridge.spaces import Refusal
from policy_bridge.timing import time_step

NORMALIZERS = {"NormalizeObservation", "VecNormalize"}
# These only record, or serve the trainer that they were written for.
NEEDLESS = {
    "DictInfoToList",
    "NormalizeReward",
    "RecordEpisodeStatistics",
    "VecCheckNan",
    "VecMonitor",
    "VecTransposeImage",
}
FOLDED = {
    "ClipAction",
    "FlattenObservation",
    "RescaleAction",
    "RescaleObservation",
    "VecFrameStack",
    *NORMALIZERS,
}
# These change no observation and no action, around a batch or within it.
HARMLESS = {
    "ArrayConversion",
    "ClipReward",
    "DictInfoToList",
    "JaxToNumpy",
    "JaxToTorch",
    "Monitor",
    "NumpyToTorch",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "TimeLimit",
    "TransformReward",
    "VecCheckNan",
    "VecMonitor",
}
# Each holds ordinary environments, and has this method to call them all.
CONTAINERS = {
    "AsyncVectorEnv": "call",
    "DummyVecEnv": "env_method",
    "SubprocVecEnv": "env_method",
    "SyncVectorEnv": "call",
}
ONE_BY_ONE = "give a function that makes one copy, and not a batch"


class StandIn(gymnasium.Env[Any, Any]):
    """One copy's spaces, names and period."""

    def __init__(self, batch: Batch, core: Any) -> None:
        self.observation_space = batch.observation_space
        self.action_space = batch.action_space
        self.metadata = dict(getattr(batch.env, "metadata", None) or {})
        self.dt = getattr(core, "step_dt", None) or time_step(core)
        if copies := getattr(core, "envs", None) if container_call(core) else None:
            self.dt = time_step(copies[0].unwrapped)
        elif call := container_call(core):
            self.metadata = {**call("get_wrapper_attr", "metadata")[0], **self.metadata}
            if call("has_wrapper_attr", "dt")[0]:
                self.dt = call("get_wrapper_attr", "dt")[0]


def unwrap(env: Any, allowed: list[str]) -> tuple[Batch, Any, Any]:
    """The batch to step, the simulator at its core, and the stand-in with its twins."""
    removed = []
    while is_removable(env, allowed):
        removed.append(env)
        env = inner(env)
    batch = open_batch(env)
    while inner(env) is not None:
        if (
            not isinstance(env, VectorRewardWrapper)
            or name_of(env) == "NormalizeReward"
        ):
            check_wrapper(
                name_of(env), allowed, "Put it outermost if it is Gymnasium's"
            )
        env = inner(env)
    check_copies(env, batch, allowed)
    stand_in: Any = StandIn(batch, getattr(env, "unwrapped", env))
    for wrapper in reversed(removed):
        stand_in = twin(wrapper, stand_in)
    return batch, env, stand_in


def name_of(env: Any) -> str:
    return type(env).__name__


def inner(env: Any) -> Any:
    return env.env if isinstance(env, VectorWrapper) else vars(env).get("venv")


def is_removable(env: Any, allowed: list[str]) -> bool:
    library = type(env).__module__.partition(".")[0]
    name = name_of(env)
    is_known = (
        library in ("gymnasium", "stable_baselines3") and name in NEEDLESS | FOLDED
    )
    return is_known and (name not in allowed or name in NORMALIZERS)


def container_call(env: Any) -> Any:
    names = (kind.__name__ for kind in type(env).__mro__)
    method = next((CONTAINERS[name] for name in names if name in CONTAINERS), None)
    return method and getattr(env, method)


def check_wrapper(name: str, allowed: list[str], remedy: str) -> None:
    if name in NORMALIZERS or name == "NormalizeReward":
        raise Refusal(
            f"its wrapper {name} lies where its statistics cannot be taken over: "
            f"put it outermost around the batch, or {ONE_BY_ONE}"
        )
    if name not in HARMLESS and name not in allowed:
        raise Refusal(
            f"its wrapper {name} may change observations or actions, so that the chip would "
            f"see other numbers than training did. {remedy}. If it changes only rewards, stands "
            f"for the real machine, or your firmware will do the same, pass --allow-wrapper {name}"
        )


def check_copies(core: Any, batch: Batch, allowed: list[str]) -> None:
    has_masks = hasattr(core, "action_masks")
    if call := container_call(core):
        for name in wrappers_within(core, {*HARMLESS, *allowed}):
            check_wrapper(name, allowed, f"To have it checked, {ONE_BY_ONE}")
        has_masks = any(call("has_wrapper_attr", "action_masks"))
    if has_masks and not isinstance(batch.action_space, spaces.Box):
        raise Refusal(f"a batch cannot have action masks: {ONE_BY_ONE}")


def wrappers_within(container: Any, known: set[str]) -> Iterator[str]:
    """The wrappers of copies in other processes are read from how those print."""
    for env in getattr(container, "envs", []):
        while isinstance(env, gymnasium.Wrapper):
            yield name_of(env)
            env = env.env
    is_remote = not hasattr(container, "envs")
    for text in set(container_call(container)("__str__")) if is_remote else ():
        # Each wrapper opens a bracket before its name, and the innermost one's text follows.
        for name in re.sub(r"<\w+( instance|<[^<> ]+>)>+$", "", text).split("<")[1:]:
            is_innermost = text.rstrip(">").endswith(name)
            yield next(
                (own for own in known if is_innermost and name.startswith(own)), name
            )


def twin(wrapper: Any, env: Any) -> Any:
    """Wraps one copy as `wrapper` wraps them all."""
    name = name_of(wrapper)
    if name == "RescaleAction":
        space = wrapper.single_action_space
        return wrappers.RescaleAction(env, space.low, space.high)
    if name == "RescaleObservation":
        space = wrapper.single_observation_space
        return wrappers.RescaleObservation(env, space.low, space.high)
    if name in ("ClipAction", "FlattenObservation"):
        return getattr(wrappers, name)(env)
    if name == "VecFrameStack":
        space = env.observation_space
        if len(space.shape or ()) != 1 and not picture_of(space):
            raise Refusal(
                "VecFrameStack can be taken over only for a flat Box or a picture: "
                "take it off, and pass --observation-history"
            )
        frames = wrapper.stacked_obs.n_stack
        return wrappers.FrameStackObservation(env, frames, padding_type="zero")
    if name in NORMALIZERS and getattr(wrapper, "norm_obs", True):
        return normalizing_twin(wrapper, env)
    return env


def normalizing_twin(wrapper: Any, env: Any) -> Any:
    is_gymnasiums = name_of(wrapper) == "NormalizeObservation"
    is_learning = wrapper.update_running_mean if is_gymnasiums else wrapper.training
    if not isinstance(env.observation_space, spaces.Box):
        if not is_learning:
            raise Refusal("fixed statistics can be taken over only for a Box")
        env = wrappers.FlattenObservation(env)
    env = wrappers.NormalizeObservation(env, wrapper.epsilon)
    env.update_running_mean = is_learning
    if is_learning:
        return env
    env.obs_rms = wrapper.obs_rms
    bound = numpy.inf if is_gymnasiums else wrapper.clip_obs
    return wrappers.TransformObservation(
        env, lambda values: numpy.clip(values, -bound, bound), env.observation_space
    )
