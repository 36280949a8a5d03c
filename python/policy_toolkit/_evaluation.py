"""Plays a policy's episodes, to score, to stress or to record it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy
from numpy.typing import NDArray

from ._environments import opened
from ._keywords import to_keywords
from ._policy import Policy, load
from ._reporting import working
from .errors import InputError


@dataclass(frozen=True)
class Score:
    """The summary of some episodes, as `policy eval --json` prints it."""

    episodes: int
    mean_return: float
    std_return: float
    mean_length: float
    full_episodes: int
    """This many episodes lasted until their time limit."""
    trajectory_hash: str
    """Two scores have the same only if every observation, action and reward was the same."""
    saturated_inputs: int
    """This many observed values were out of the policy's range, and were clamped."""
    saturated_layers: int
    """A layer had a hidden value out of range this many times."""
    returns: NDArray[numpy.float64] = field(repr=False, compare=False)
    """Each episode's return, in the order of their seeds."""
    success_rate: float | None = None
    """The share of episodes that succeeded, in a task that defines success."""
    info: dict[str, dict[str, float]] = field(default_factory=dict)
    """The `sum`, `mean` and `last` value in an episode of each number in the environment's info."""


def evaluate(
    policy: Policy | str | os.PathLike[str],
    env: Any = None,
    *,
    episodes: int = 100,
    on: str = "host",
    quiet: bool = False,
    **options: Any,
) -> Score:
    """Plays some episodes, and reports their return.

    Args:
        policy: A policy, or the path of one.
        env: Anything that `train` takes. By default it is the id that the policy was made for.
        episodes: How many to play.
        on: Where the policy runs: "host", "qemu:CORE" or "serial:PORT".
        quiet: Shows nothing but warnings.
        **options: Any other flag of `policy eval`, such as `seed=7` or `action_delay=2`.
    """
    policy = as_policy(policy)
    keywords = to_keywords({"episodes": episodes, "on": on, **options})
    with working(quiet) as work, opened(env) as native_env:
        printed, returns = work.evaluate(
            policy._model, policy._in_floats, native_env, keywords
        )
    return Score(**json.loads(printed), returns=numpy.array(returns))


@dataclass(frozen=True, repr=False)
class Stress:
    """How a policy does away from its nominal environment. It prints as `policy stress` does."""

    result: dict[str, Any]
    """All that `policy stress --json` prints."""
    text: str
    svg: str
    """The figure, which a notebook shows."""

    def __repr__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return self.svg


def stress(
    policy: Policy | str | os.PathLike[str],
    env: Any = None,
    *,
    vary: Mapping[str, tuple[float, float]] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Stress:
    """Varies each argument and condition, and finds where 95% of the nominal return is kept.

    Args:
        policy: A policy, or the path of one. Its quantized form plays.
        env: Anything that `train` takes. By default it is the id that the policy was made for.
        vary: The only keys to vary, with their ranges, such as `{"mass": (0.5, 2.0)}`.
        quiet: Shows nothing but warnings.
        **options: Any other flag of `policy stress`, such as `episodes=20`.
    """
    model = as_policy(policy)._quantized()
    keywords = to_keywords({"vary": vary, **options})
    with working(quiet) as work, opened(env) as native_env:
        printed, text, svg = work.stress(model, native_env, keywords)
    return Stress(json.loads(printed), text, svg)


def record(
    policy: Policy | str | os.PathLike[str],
    path: str | os.PathLike[str],
    env: Any = None,
    *,
    quiet: bool = False,
    **options: Any,
) -> Score:
    """Plays one episode, and saves it as a GIF. A Python environment draws it in `rgb_array`.

    Args:
        policy: A policy, or the path of one.
        path: The file to write.
        env: Anything that `train` takes. By default it is the id that the policy was made for.
        quiet: Shows nothing but warnings.
        **options: Any other flag of `trainer test`, such as `seed=7`.
    """
    model = as_policy(policy)._quantized()
    keywords = to_keywords({"num_test_run": 1, "record_video": path, **options})
    with working(quiet) as work, opened(env) as native_env:
        printed, returns = work.play(model, native_env, keywords)
    return Score(**json.loads(printed), returns=numpy.array(returns))


def as_policy(policy: Any) -> Policy:
    if isinstance(policy, (str, os.PathLike)):
        return load(policy)
    if not isinstance(policy, Policy):
        raise InputError(
            f"`policy` is a {type(policy).__name__}, and must be a Policy or the path of one"
        )
    return policy
