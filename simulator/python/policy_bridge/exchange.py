"""The memory through which a batch's steps pass, as simulator/src/python/exchange.rs lays it out."""

from __future__ import annotations

import mmap
import os
from typing import Any

import numpy


class Exchange:
    """Each attribute is an array with a row for each copy."""

    def __init__(
        self, descriptor: int, count: int, actions: int, observations: int, kind: Any
    ) -> None:
        """A row of observations has so many values of this `kind`."""
        observed = numpy.dtype(kind).itemsize * observations
        size = count * (8 + 4 * actions + 2 * observed + 3)
        os.ftruncate(descriptor, size)
        memory = mmap.mmap(descriptor, size)
        end = 0

        def part(kind: Any, *row: int) -> Any:
            nonlocal end
            array = numpy.ndarray((count, *row), kind, memory, end)
            end += array.nbytes
            return array

        self.rewards = part(numpy.float64)
        self.actions = part(numpy.float32, actions)
        self.observations = part(kind, observations)
        self.last_observations = part(kind, observations)
        self.terminated = part(bool)
        self.truncated = part(bool)
        self.started = part(bool)
