"""Gymnasium's spaces as lists of fields, and their values as rows of floats."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy
from gymnasium import spaces

DEFAULT_FRACTION_BITS = 16
# A bound past this stands for none.
MAX_REAL_BOUND = 1e9
MAX_FLOAT = 1e38
# Only a critic reads such a part of a Dict.
PRIVILEGED_KEY = re.compile("(critic|privileged)(_.*)?")


class Refusal(Exception):
    """A mistake that a traceback would not help to explain."""


def finite(value: float) -> float:
    """JSON has no infinity."""
    return max(-MAX_FLOAT, min(float(value), MAX_FLOAT))


def to_numpy(value: Any) -> Any:
    """A tensor may be on a GPU, or be a part of a graph."""
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def batch_of(value: Any, count: int, shape: tuple[int, ...], label: str) -> Any:
    """An array with a row for each of `count` copies, each of which has this shape."""
    array = numpy.asarray(to_numpy(value))
    if array.shape != (count, *shape):
        is_same = squeezed(array.shape[1:]) == squeezed(shape)
        if array.shape[:1] != (count,) or not is_same:
            raise Refusal(
                f"its {label} has the shape {array.shape}, "
                f"and {count} copies need {(count, *shape)}"
            )
    return array


def squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def inner_bounds(box: Any) -> tuple[Any, Any]:
    """The widest bounds that 32-bit floats can give without leaving a box."""
    exact_low, exact_high = box.low.astype(float), box.high.astype(float)
    with numpy.errstate(over="ignore"):
        low, high = exact_low.astype(numpy.float32), exact_high.astype(numpy.float32)
    return (
        numpy.where(low < exact_low, numpy.nextafter(low, high), low),
        numpy.where(high > exact_high, numpy.nextafter(high, low), high),
    )


class Part:
    """A space that holds no other spaces."""

    def __init__(self, space: Any, label: str) -> None:
        kinds = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
        if not isinstance(space, kinds):
            raise Refusal(
                f"its {label} is a {type(space).__name__} space. Box, Discrete, "
                "MultiDiscrete and MultiBinary work, alone or in one Dict or Tuple"
            )
        self.space: Any = space
        self.label = label
        self.shape = tuple(space.shape or ())
        self.size = math.prod(self.shape)
        self.is_single = isinstance(space, spaces.Discrete)
        self.is_float = numpy.issubdtype(self.space.dtype, numpy.floating)
        self.is_wide = self.is_float and self.space.dtype.itemsize > 4
        self.start = numpy.ravel(getattr(space, "start", 0))
        self.first = int(self.start[0])
        self.choices = None
        if isinstance(space, spaces.Discrete):
            self.choices = numpy.array([space.n])
        elif isinstance(space, spaces.MultiDiscrete):
            self.choices = space.nvec.ravel()

    def fields(self, are_actions: bool) -> Iterator[dict[str, Any]]:
        if isinstance(self.space, spaces.Box):
            box = self.space
            lows, highs = inner_bounds(box) if are_actions else (box.low, box.high)
            # With no fraction bits, a policy file gives whole numbers.
            scale = {"fraction_bits": 0} if are_actions and not self.is_float else {}
            for low, high in zip(lows.flat, highs.flat):
                yield {"low": finite(low), "high": finite(high), **scale}
        elif self.choices is not None:
            for choices in self.choices:
                yield {"low": 0, "high": 0, "choices": int(choices)}
        else:
            for _ in range(self.size):
                yield {"low": 0, "high": 1, "choices": 2 if are_actions else None}

    def to_bytes(self, value: Any) -> bytes:
        array = numpy.asarray(value, numpy.float32)
        if array.shape != self.shape and squeezed(array.shape) != squeezed(self.shape):
            raise Refusal(
                f"its {self.label} has the shape {array.shape}, "
                f"and its space has {self.shape}"
            )
        if self.choices is not None:
            array = self.indices(array.ravel())
        return array.tobytes()

    def to_rows(self, values: Any, count: int) -> Any:
        """A row of floats for each copy of a batch."""
        array = batch_of(values, count, self.shape, self.label)
        rows = array.astype(numpy.float32, copy=False).reshape(count, self.size)
        return rows if self.choices is None else self.indices(rows)

    def indices(self, values: Any) -> Any:
        indices = (values - self.start).astype(numpy.float32)
        is_outside = (indices < 0) | (indices >= self.choices)
        if is_outside.any():
            shown = values[is_outside][0]
            raise Refusal(f"its {self.label} {shown:g} is not in {self.space}")
        return indices

    def from_rows(self, rows: Any) -> Any:
        """The values of all the rows, as one array."""
        if self.is_single:
            return (rows[:, 0].astype(numpy.int64) + self.first).astype(
                self.space.dtype
            )
        if not self.is_float:
            rows = rows.round() + self.start
        values = rows.astype(self.space.dtype)
        if len(self.shape) != 1:
            values = values.reshape((len(rows), *self.shape))
        if self.is_wide:
            # An imported or an older policy may have the nearest floats as its bounds.
            values = values.clip(self.space.low, self.space.high)
        return values

    def each_from_rows(self, rows: Any) -> Any:
        """A value for each row."""
        values = self.from_rows(rows)
        return values if self.shape or self.is_single else map(numpy.asarray, values)


class Layout:
    """A whole space. `side` is "observation" or "action"."""

    def __init__(self, space: Any, side: str) -> None:
        self.side = side
        self.is_tuple = isinstance(space, spaces.Tuple)
        members: dict[Any, Any] = {None: space}
        if isinstance(space, spaces.Dict):
            members = dict(space.spaces)
        elif self.is_tuple:
            members = dict(enumerate(space.spaces))
        self.parts = {
            key: Part(member, side if key is None else f"{side} {key!r}")
            for key, member in members.items()
        }
        self.only = self.parts.get(None)
        self.size = sum(part.size for part in self.parts.values())
        marked = {key for key in members if PRIVILEGED_KEY.fullmatch(str(key))}
        has_groups = side == "observation" and len(marked) < len(members)
        self.privileged = marked if has_groups else set()

    def fields(self, metadata: Mapping[str, Any]) -> list[dict[str, Any]]:
        fields: list[dict[str, Any]] = []
        for key, part in self.parts.items():
            for index, field in enumerate(part.fields(self.side == "action")):
                name = f"{self.side}_{len(fields)}"
                if isinstance(key, str):
                    name = key if part.size == 1 else f"{key}_{index}"
                bits = fraction_bits(field["low"], field["high"])
                field["is_privileged"] = key in self.privileged
                fields.append({"name": name, "unit": "", "fitting_bits": bits, **field})
        names = [field["name"] for field in fields]
        for attribute, kind, key in [
            ("name", str, f"{self.side}_names"),
            ("unit", str, f"{self.side}_units"),
            ("fraction_bits", int, f"{self.side}_fraction_bits"),
        ]:
            given = self.by_name(metadata.get(key, {}), names, fields, key)
            for name, field in zip(names, fields):
                # A key without its number stands for all of its values.
                whole = (
                    given.get(name.rpartition("_")[0]) if attribute != "name" else None
                )
                for value in (whole, given.get(name)):
                    if value is not None:
                        field[attribute] = kind(value)
        if not all(0 <= field.get("fraction_bits", 0) < 32 for field in fields):
            raise Refusal(f"its {self.side}'s fraction bits must be from 0 to 31")
        if len({field["name"] for field in fields}) < len(fields):
            raise Refusal(f"two of its {self.side}'s fields have the same name")
        return fields

    def by_name(
        self, given: Any, names: list[str], fields: list[dict[str, Any]], key: str
    ) -> Mapping[str, Any]:
        """A list describes the values of one space, beside any privileged ones."""
        if isinstance(given, Mapping):
            return given
        if self.privileged and len(self.parts) == len(self.privileged) + 1:
            names = [
                name for name, own in zip(names, fields) if not own["is_privileged"]
            ]
        elif not self.only and not self.is_tuple:
            raise Refusal(
                f"metadata[{key!r}] must be a dict with keys among {names}, "
                "as a Dict space may have reordered its own"
            )
        if isinstance(given, (str, int)) or len(given) != len(names):
            raise Refusal(f"metadata[{key!r}] must be a list of {len(names)}")
        return dict(zip(names, given))

    def to_bytes(self, value: Any) -> bytes:
        if self.only:
            return self.only.to_bytes(value)
        return b"".join(map(Part.to_bytes, self.parts.values(), self.members(value)))

    def to_rows(self, values: Any, count: int) -> Any:
        """A row of floats for each copy of a batch."""
        if self.only:
            return self.only.to_rows(values, count)
        pairs = zip(self.parts.values(), self.members(values))
        return numpy.hstack([part.to_rows(member, count) for part, member in pairs])

    def members(self, value: Any) -> list[Any]:
        try:
            return [value[key] for key in self.parts]
        except (LookupError, TypeError):
            raise Refusal(
                f"its {self.side} is {value!r:.200}, "
                f"and its space has the keys {list(self.parts)}"
            ) from None

    def first_allowed(self, mask: bytes) -> Any:
        """The action that takes the first choice which the mask allows in each field."""
        indices = []
        for field in self.fields({}):
            choices = field.get("choices") or 0
            indices.append(max(mask[:choices].find(1), 0))
            mask = mask[choices:]
        return next(iter(self.from_bytes(numpy.array(indices, "f").tobytes())))

    def from_bytes(self, floats: bytes) -> Any:
        """A value for each row."""
        if self.only and self.only.is_single and not self.only.first:
            return map(self.only.space.dtype.type, memoryview(floats).cast("f"))
        rows = numpy.frombuffer(floats, numpy.float32).reshape(-1, self.size)
        if self.only:
            return self.only.each_from_rows(rows)
        values = zip(*map(Part.each_from_rows, self.parts.values(), self.blocks(rows)))
        return [self.joined(members) for members in values]

    def from_rows(self, rows: Any) -> Any:
        """The values of all the rows, as a batched simulator takes them."""
        if self.only:
            return self.only.from_rows(rows)
        return self.joined(map(Part.from_rows, self.parts.values(), self.blocks(rows)))

    def blocks(self, rows: Any) -> Any:
        ends = numpy.cumsum([part.size for part in self.parts.values()])
        return numpy.split(rows, ends[:-1], axis=1)

    def joined(self, members: Iterable[Any]) -> Any:
        return tuple(members) if self.is_tuple else dict(zip(self.parts, members))


def fraction_bits(low: float, high: float) -> int:
    """The usual scale, unless the bounds do not fit it."""
    real = [abs(bound) for bound in (low, high) if abs(bound) <= MAX_REAL_BOUND]
    return min(DEFAULT_FRACTION_BITS, 31 - int(max(real, default=0)).bit_length())
