"""Lays out one observation, or a batch of them, as a policy's rows of floats."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy
from numpy.typing import NDArray

from .errors import InputError


def to_floats(values: Any, label: str) -> NDArray[numpy.float32]:
    """A tensor may be on a GPU, or be a part of a graph."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().numpy()
    try:
        return numpy.asarray(values, numpy.float32, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} is not an array of numbers: {error}") from None


class Layout:
    """The fields that a policy observes, as its inspection lists them."""

    def __init__(self, inspection: Mapping[str, Any]) -> None:
        self.fields = inspection["observations"]
        self.inputs: int = inspection["inputs"]
        self.image = inspection.get("image")

    def rows(self, observation: Any) -> tuple[NDArray[numpy.float32], bool]:
        """The rows, and whether they are a batch."""
        if isinstance(observation, Mapping):
            # rsl_rl's simulators have this group for the policy, beside any for a critic.
            if (
                "policy" in set(observation.keys())
                and "policy" not in self.fields[0]["name"]
            ):
                return self.rows(observation["policy"])
            return self.joined(
                [(observation[key], n) for key, n in self.keys(observation)]
            )
        if isinstance(observation, tuple) and self.is_tuple_space(observation):
            return self.joined([(member, numpy.size(member)) for member in observation])
        values = to_floats(observation, "the observation")
        is_choice = self.inputs == 1 and self.fields[0]["choices"] is not None
        is_batch = has_rows(values, self.inputs, is_choice, "the observation")
        if self.image:
            self.check_axes(values.shape[is_batch:])
        return values.reshape(-1, self.inputs), is_batch

    def is_tuple_space(self, observation: tuple[Any, ...]) -> bool:
        """A tuple that holds a whole observation's values is no batch."""
        return sum(map(numpy.size, observation)) == self.inputs

    def keys(self, observation: Mapping[str, Any]) -> list[tuple[str, int]]:
        """The key and the width of each member, in the order of the fields."""
        widths: dict[str, int] = {}
        given = list(observation.keys())
        for field in self.fields:
            name = field["name"]
            key = name if name in given else name.rpartition("_")[0]
            if key not in given:
                raise InputError(
                    f"the observation has the keys {given}, and none is for the "
                    f"policy's `{name}`: pass a flat array, in the order of its fields"
                )
            widths[key] = widths.get(key, 0) + field["count"]
        return list(widths.items())

    def joined(
        self, members: list[tuple[Any, int]]
    ) -> tuple[NDArray[numpy.float32], bool]:
        label = "a member of the observation"
        arrays = [(to_floats(member, label), width) for member, width in members]
        batched = [has_rows(array, width, False, label) for array, width in arrays]
        blocks = [array.reshape(-1, width) for array, width in arrays]
        if len({len(block) for block in blocks}) > 1:
            raise InputError("the observation's members are batches of different sizes")
        return numpy.hstack(blocks), any(batched)

    def check_axes(self, shape: tuple[int, ...]) -> None:
        """A picture with its channels on another axis has just as many values."""
        given, own = (
            [size for size in sizes if size > 1] for sizes in (shape, self.image or ())
        )
        if len(given) > 1 and given != own:
            raise InputError(
                f"the picture has the shape {shape}, and the policy takes {tuple(own)}"
            )


def has_rows(values: NDArray[Any], width: int, is_choice: bool, label: str) -> bool:
    """Whether the values are a batch. One choice is a scalar, so a list of one is a batch."""
    if values.ndim >= 2 and math.prod(values.shape[1:]) == width and len(values):
        return True
    if values.ndim == 1 and width == 1 and (len(values) > 1 or is_choice):
        return True
    if values.size != width:
        raise InputError(
            f"{label} has the shape {values.shape}, and the policy takes {width} values, "
            "or a batch of such rows"
        )
    return False
