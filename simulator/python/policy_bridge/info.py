"""Adds up the numbers in an environment's `info`, for each episode."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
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
        # One table has a row for each name, as a call of NumPy costs more than a small batch's sums.
        self.rows: dict[str, int] = {}
        self.table = numpy.zeros((3, 0, count))
        self.sums, self.counts, self.lasts = self.table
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
        columns = {}
        for name, value, mask in entries(info):
            if not isinstance(value, (numpy.ndarray, numpy.generic, float, int)):
                continue
            values = numpy.ravel(value)
            if values.dtype.kind not in "biuf" or len(values) not in (1, self.count):
                continue
            for condition in (mask, shared):
                if condition is not None:
                    values = numpy.where(condition, values, numpy.nan)
            columns[name] = values
        self.add_columns(columns, copies)

    def add_columns(self, columns: Mapping[str, Any], copies: Any) -> None:
        """Each column has a number for each copy, or one for all. Only the finite ones count."""
        if not columns:
            return
        if not columns.keys() <= self.rows.keys():
            self.make_room(columns)
        given = numpy.full(self.sums.shape, numpy.nan)
        for name, column in columns.items():
            if (row := self.rows.get(name)) is not None:
                given[row] = column
        have_stepped = numpy.zeros(self.count, bool)
        have_stepped[copies] = True
        are_counted = numpy.isfinite(given) & have_stepped
        numpy.add(self.sums, given, out=self.sums, where=are_counted)
        self.counts += are_counted
        numpy.copyto(self.lasts, given, where=are_counted)

    def make_room(self, names: Iterable[str]) -> None:
        for name in names:
            if len(self.rows) < MAX_NAMES:
                self.rows.setdefault(name, len(self.rows))
        if new := len(self.rows) - len(self.sums):
            self.table = numpy.pad(self.table, ((0, 0), (0, new), (0, 0)))
            self.sums, self.counts, self.lasts = self.table

    def has_any(self) -> bool:
        return bool(self.rows or self.each)

    def take(self, copy: int) -> list[Any]:
        """Returns the entries of one copy's episode, and starts it again."""
        tallies = self.each[copy].take() if self.each else []
        for name, total, count, last in zip(self.rows, *self.table[..., copy].tolist()):
            if count and math.isfinite(total):
                tallies.append(reported(name, total, count, last))
        self.table[..., copy] = 0
        return tallies
