"""Works out an environment's control period. A video's frame rate says nothing of it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy

from policy_bridge.spaces import Refusal
from policy_bridge.taps import Unseen

NUMBERS = (float, int, numpy.floating, numpy.integer)


def period(env: Any, trial: Iterable[bool | None] | None) -> float:
    """The seconds between two actions, or zero if they are unknown.

    A `trial` is given if a wrapper may repeat steps. Each of its items is a reset, as
    None, or a step, as whether the episode ended there.
    """
    layer = stating_layer(env)
    stated, step_time = layer.metadata.get("period"), time_step(env.unwrapped)
    if stated is None:
        seconds = step_time
    elif isinstance(stated, NUMBERS) and 0 <= stated < math.inf:
        seconds = float(stated)
    else:
        raise Refusal(f'its metadata["period"] is {stated!r}: give a number of seconds')
    if not seconds or trial is None:
        return seconds
    repeats = count_repeats(layer, trial)
    # A wrapper may have written its own period into the metadata that it shares.
    return seconds if math.isclose(seconds, repeats * step_time) else repeats * seconds


def stating_layer(env: Any) -> Any:
    """The outermost wrapper with a period of its own, or else the environment."""
    while isinstance(env, gymnasium.Wrapper):
        is_own = env.metadata.get("period") not in (
            None,
            env.env.metadata.get("period"),
        )
        if is_own and not isinstance(env, Unseen):
            break
        env = env.env
    return env


def time_step(env: Any) -> float:
    """The attribute `dt`, which a few of Gymnasium's own keep under another name."""
    seconds = getattr(env, "dt", None)
    if isinstance(seconds, NUMBERS):
        return float(seconds) if 0 < seconds < math.inf else 0.0
    for kind in type(env).__mro__:
        if kind.__module__ == "gymnasium.envs.classic_control.cartpole":
            return float(env.tau)
        if kind.__module__.startswith("gymnasium.envs.box2d."):
            return 1 / float(sys.modules[kind.__module__].FPS)
    return 0.0


def count_repeats(layer: Any, trial: Iterable[bool | None]) -> int:
    """How many steps `layer` takes for each action, or zero if that varies."""
    step, calls = layer.step, 0

    def counted(action: Any) -> Any:
        nonlocal calls
        calls += 1
        return step(action)

    layer.step = counted
    whole: set[int] = set()
    cut_short: set[int] = set()
    for has_ended in trial:
        if has_ended is not None:
            (cut_short if has_ended else whole).add(calls)
        calls = 0
    layer.step = step
    counts = whole or {max(cut_short)}
    return counts.pop() if len(counts) == 1 else 0
