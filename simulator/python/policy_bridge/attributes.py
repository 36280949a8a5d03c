"""Carries what use has changed in one copy of an environment over to another copy.

This is how a curriculum of the environment's own reaches evaluations and checkpoints.
Only plain data is carried, as JSON: unlike a pickle, it cannot name code to run.
"""

from __future__ import annotations

import contextlib
import json
import sys
import sysconfig
from collections import deque
from enum import Enum
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy

MAX_DEPTH = 3
MAX_ITEMS = 4096
MAX_CHARACTERS = 1 << 17
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, deque)}
MUTABLE = {list, set, deque, dict, numpy.ndarray}
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
MISSING = object()


class NotPlain(Exception):
    """A value cannot be carried."""


class Attributes:
    """Those of an environment, its wrappers, their helpers, classes and modules."""

    def __init__(self, layers: list[Any], carries_classes: bool) -> None:
        """Classes and modules are left out where all copies share them anyway."""
        self.layers = layers
        self.carries_classes = carries_classes
        self.packages = {package_of(type(layer)) for layer in layers} - {"gymnasium"}
        self.own_kinds: dict[type, bool] = {SimpleNamespace: True}
        self.is_tracked = False
        # The values after the first reset, encoded, and those before the latest one.
        self.first: dict[str, str] | None = None
        self.latest: dict[str, dict[str, Any]] = {}
        # The values before the first write, in a copy that is not tracked.
        self.unwritten: dict[str, str] = {}
        self.replaced: list[tuple[Any, str, Any]] = []

    def is_own(self, kind: type) -> bool:
        """Whether a class is a part of the environment, and not of a library."""
        if kind not in self.own_kinds:
            file = getattr(sys.modules.get(kind.__module__), "__file__", None)
            is_local = file is not None and not file.startswith(LIBRARIES)
            is_local = is_local and package_of(kind) not in ("gymnasium", "numpy")
            is_own = is_local or package_of(kind) in self.packages
            self.own_kinds[kind] = is_own and not issubclass(kind, Enum)
        return self.own_kinds[kind]

    def owners(self) -> dict[str, Any]:
        """Everything that has attributes to carry, by a path that all copies share."""
        found = {str(index): layer for index, layer in enumerate(self.layers)}
        for layer in self.layers if self.carries_classes else []:
            for kind in filter(self.is_own, type(layer).__mro__):
                found[f"{kind.__module__}:{kind.__qualname__}"] = kind
                found[f"{kind.__module__}:"] = sys.modules.get(kind.__module__, kind)
        seen, level = {id(owner) for owner in found.values()}, dict(found)
        for _ in range(MAX_DEPTH):
            level = {
                f"{path}.{name}": value
                for path, owner in level.items()
                for name, value in vars(owner).items()
                if self.is_own(type(value))
                and id(value) not in seen
                and hasattr(value, "__dict__")
            }
            seen.update(map(id, level.values()))
            found.update(level)
        return found

    def values(self) -> dict[str, dict[str, Any]]:
        """A shallow copy, which is quick enough to take at every reset."""
        return {
            path: {
                name: value.copy() if is_small_container(value) else value
                for name, value in vars(owner).items()
                if not name.startswith("__")
            }
            for path, owner in self.owners().items()
        }

    def before_reset(self) -> None:
        if self.is_tracked and self.first is not None:
            self.latest = self.values()

    def after_reset(self) -> None:
        if self.is_tracked and self.first is None:
            self.first = encode_all(self.values())

    def read(self) -> str:
        """What had changed when the present episode was about to start, or nothing."""
        first, latest = self.first or {}, encode_all(self.latest)
        changed = {key: text for key, text in latest.items() if first.get(key) != text}
        return json.dumps(changed) if changed else ""

    def inherit(self, earlier: Attributes) -> None:
        """Takes what use has changed in a copy that had other arguments.

        What those decide differs from the start, and so is left as it is.
        """
        before, first = earlier.first or earlier.unwritten, self.first or {}
        changed = {
            key: text
            for key, text in encode_all(earlier.values()).items()
            if before.get(key) != text and before.get(key) == first.get(key)
        }
        self.write(json.dumps(changed if before else {}))
        self.replaced[:0] = [own for own in earlier.replaced if is_shared(own[0])]

    def write(self, changed: str) -> None:
        if self.first is None and not self.replaced:
            self.unwritten = encode_all(self.values())
        owners = self.owners()
        for key, text in json.loads(changed).items():
            path, _, name = key.rpartition(" ")
            if path not in owners or name.startswith("__"):
                continue
            owner = owners[path]
            with contextlib.suppress(NotPlain):
                # Plain data takes the place only of plain data, and never of a method.
                present = getattr(owner, name, None)
                encode(present)
                value = decode(json.loads(text), present)
                self.replaced.append((owner, name, vars(owner).get(name, MISSING)))
                assign(owner, name, value)

    def restore(self) -> None:
        """Undoes every write, as classes, modules and some copies are used again."""
        while self.replaced:
            assign(*self.replaced.pop())
        self.is_tracked, self.first, self.latest = False, None, {}


def is_shared(owner: Any) -> bool:
    return isinstance(owner, (type, ModuleType))


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_small_container(value: Any) -> bool:
    if type(value) not in MUTABLE:
        return False
    return (value.size if isinstance(value, numpy.ndarray) else len(value)) <= MAX_ITEMS


def assign(owner: Any, name: str, value: Any) -> None:
    if not is_shared(owner):
        vars(owner).pop(name, None)
        vars(owner).update({} if value is MISSING else {name: value})
    elif value is MISSING:
        delattr(owner, name)
    else:
        setattr(owner, name, value)


def encode_all(values: dict[str, dict[str, Any]]) -> dict[str, str]:
    encoded = {}
    for path, own in values.items():
        for name, value in own.items():
            with contextlib.suppress(NotPlain, RecursionError):
                text = json.dumps(encode(value))
                if len(text) <= MAX_CHARACTERS:
                    encoded[f"{path} {name}"] = text
    return encoded


def is_scalar(value: Any) -> bool:
    """Text counts only if it is a word, which cannot be a path or a command line."""
    if type(value) is str:
        return not value or value.replace("-", "").replace("_", "").isalnum()
    return value is None or type(value) in (bool, int, float)


def encode(value: Any) -> Any:
    """A scalar stands for itself, and anything else is a list that starts with its kind."""
    kind = type(value)
    if is_scalar(value):
        return value
    if isinstance(value, Enum):
        return ["enum", value.name]
    if kind in MUTABLE and not is_small_container(value):
        raise NotPlain
    if isinstance(value, (numpy.ndarray, numpy.generic)) and value.dtype.kind in "biuf":
        form = "array" if isinstance(value, numpy.ndarray) else "number"
        return [form, value.tolist(), value.dtype.name]
    if kind is dict:
        return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
    if kind in SEQUENCES.values():
        items = [encode(item) for item in value]
        return [kind.__name__, items, getattr(value, "maxlen", None)]
    raise NotPlain


def decode(encoded: Any, present: Any = None) -> Any:
    """`present` is the value that is to be replaced, which gives an enum its class."""
    if is_scalar(encoded):
        return encoded
    match encoded:
        case ["enum", name] if isinstance(present, Enum):
            return type(present)[name]
        case ["array" | "number" as form, items, dtype]:
            if numpy.dtype(dtype).kind in "biuf":
                array = numpy.array(items, dtype)
                return array if form == "array" else array[()]
        case ["dict", pairs]:
            return {decode(key): decode(item) for key, item in pairs}
        case ["deque", items, length]:
            return deque(map(decode, items), length)
        case [kind, items, _] if kind in SEQUENCES:
            return SEQUENCES[kind](map(decode, items))
    raise NotPlain
