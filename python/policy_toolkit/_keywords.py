"""Writes keyword arguments as the values that their flags would be typed with."""

from __future__ import annotations

import ast
import os
from collections.abc import Mapping
from typing import Any

from .errors import InputError


def to_keywords(arguments: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """An argument that is None is left out, and so keeps its default."""
    return [
        (key, values_of(key, value))
        for key, value in arguments.items()
        if value is not None
    ]


def values_of(key: str, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        write = WRITERS.get(key, text)
        return [f"{name}={write(own)}" for name, own in value.items()]
    value = plain(value)
    if not isinstance(value, (list, tuple)):
        return [text(value)]
    if key == "input_shape" and all(isinstance(size, int) for size in value):
        return [text(value)]
    return [text(item) for item in value]


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays become Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def text(value: Any) -> str:
    value = plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, (list, tuple)):
        return "x".join(map(text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def literal(value: Any) -> str:
    """A policy file records an environment's arguments, so they must survive as text."""
    value = os.fspath(value) if isinstance(value, os.PathLike) else plain(value)
    try:
        if not isinstance(value, float):
            ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        raise InputError(
            f"`env_arg` cannot hold {value!r:.100}, which is not a Python literal: "
            "pass a function that makes the environment with it"
        ) from None
    return repr(value)


def span(value: Any) -> str:
    """A float keeps its point, which tells a range of fractions from one of whole numbers."""
    value = plain(value)
    is_pair = isinstance(value, (list, tuple))
    return "..".join(str(plain(end)) for end in value) if is_pair else str(value)


WRITERS = {"env_arg": literal, "randomize": span, "curriculum": span, "vary": span}
