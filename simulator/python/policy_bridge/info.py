"""Adds up the numbers in an environment's `info`, for each episode."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

from policy_bridge.spaces import to_numpy

MAX_NAMES = 256
# The libraries' own bookkeeping is no measurement of the task.
IGNORED = {
    "episode",
    "final_obs",
    "final_observation",
    "lost_life",
    "observations",
    "terminal_observation",
    "time_outs",
    "TimeLimit.truncated",
}
PLAIN = {float, int, bool}


def entries(info: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each name with its value, and with Gymnasium's mask of the copies that gave it."""
    for key, value in info.items() if isinstance(info, Mapping) else ():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in info
        if key in IGNORED or is_mask:
            continue
        if isinstance(value, Mapping):
            yield from entries(
                value, prefix if key == "final_info" else f"{prefix}{key}/"
            )
        else:
            yield f"{prefix}{key}", to_numpy(value), info.get(f"_{key}")


def reported(name: str, total: float, count: float, last: float) -> list[Any]:
    """One entry of the JSON that simulator/src/info.rs reads."""
    return [name, {"sum": total, "count": count, "last": last}]


class Tallies:
    """One copy's sum, count and last value for each name."""

    def __init__(self) -> None:
        self.by_name: dict[Any, list[float]] = {}

    def add(self, info: Any) -> None:
        by_name = self.by_name
        for name, value in info.items() if isinstance(info, Mapping) else ():
            # This runs at every step, so a plain number that is known takes the short way.
            if name in by_name and isinstance(value, float) and math.isfinite(value):
                tally = by_name[name]
                tally[0] += value
                tally[1] += 1
                tally[2] = value
            elif name not in IGNORED:
                for inner, own, _ in entries({name: value}):
                    self.add_one(inner, own)

    def add_one(self, name: str, value: Any) -> None:
        if type(value) not in PLAIN:
            is_numpy = isinstance(value, (numpy.generic, numpy.ndarray))
            if not (is_numpy and value.size == 1 and value.dtype.kind in "biuf"):
                return
            value = value.item()
        has_room = name in self.by_name or len(self.by_name) < MAX_NAMES
        if has_room and abs(value) < math.inf:
            total, count, _ = self.by_name.get(name, (0.0, 0, 0.0))
            self.by_name[name] = [total + value, count + 1, value]

    def take(self) -> list[Any]:
        """Returns the episode's entries, and starts again."""
        tallies = [
            reported(name, *map(float, tally))
            for name, tally in self.by_name.items()
            if math.isfinite(tally[0])
        ]
        self.by_name.clear()
        return tallies


class BatchTallies:
    """The same for all the copies of a batch at once."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.by_name: dict[str, Any] = {}
        # Stable-Baselines3 gives a dict for each copy.
        self.each: list[Tallies] = []

    def add(self, info: Any, copies: Any = slice(None)) -> None:
        """Only these `copies` have taken a step that counts."""
        if isinstance(info, (list, tuple)) and len(info) == self.count:
            self.each = self.each or [Tallies() for _ in info]
            for copy in numpy.arange(self.count)[copies]:
                self.each[copy].add(info[copy])
            return
        # Beside the last info of the copies that have ended lies the first of their next episode.
        ended = info.get("_final_info") if isinstance(info, Mapping) else None
        if ended is not None:
            self.add_entries(info["final_info"], ended, copies)
            info = {
                key: value for key, value in info.items() if "final_info" not in key
            }
        self.add_entries(info, None if ended is None else ~ended, copies)

    def add_entries(self, info: Any, shared: Any, copies: Any) -> None:
        for name, value, mask in entries(info):
            if not isinstance(value, (numpy.ndarray, numpy.generic, float, int)):
                continue
            values = numpy.ravel(value)
            if values.dtype.kind not in "biuf" or len(values) not in (1, self.count):
                continue
            if name not in self.by_name and len(self.by_name) < MAX_NAMES:
                self.by_name[name] = numpy.zeros((3, self.count))
            if (tally := self.by_name.get(name)) is None:
                continue
            counts = numpy.zeros(self.count, bool)
            counts[copies] = True
            for condition in (numpy.isfinite(values), mask, shared):
                if condition is not None:
                    counts &= condition
            numpy.add(tally[0], values, out=tally[0], where=counts)
            tally[1] += counts
            numpy.copyto(tally[2], values, where=counts)

    def has_any(self) -> bool:
        return bool(self.by_name or self.each)

    def take(self, copy: int) -> list[Any]:
        """Returns the entries of one copy's episode, and starts it again."""
        tallies = self.each[copy].take() if self.each else []
        for name, tally in self.by_name.items():
            total, count, last = tally[:, copy].tolist()
            if count and math.isfinite(total):
                tallies.append(reported(name, total, count, last))
            tally[:, copy] = 0
        return tallies
