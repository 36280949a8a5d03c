"""A task file, which gives a MuJoCo model its start, its reward and its end."""

from __future__ import annotations

import ast
import difflib
import functools
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy
from mujoco.batch import DATA_FIELDS

from policy_bridge.loading import load_file
from policy_bridge.spaces import Refusal

DEFAULT_SECONDS = 10.0
MAX_EPISODE_STEPS = 100_000
# Each function with the parameters that it is always given.
FUNCTIONS = {
    "start": ("sim", "copies", "random"),
    "reward": ("sim",),
    "end": ("sim",),
    "info": ("sim",),
}
SETTINGS = ("SUBSTEPS", "SECONDS")
NAMED = ("actuator", "body", "geom", "joint", "sensor", "site", "tendon")


def check_nothing_is_misnamed(path: str, defined: dict[str, Any]) -> None:
    """What the file defines and never uses was meant for us to read."""
    nodes = list(ast.walk(ast.parse(Path(path).read_bytes())))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name in defined:
            takes_sim = [own.arg for own in node.args.args[:1]] == ["sim"]
            if takes_sim and node.name not in {*used, *FUNCTIONS}:
                raise Refusal(
                    f"nothing calls {node.name} in {path}: "
                    f"name it as one of {', '.join(FUNCTIONS)}, or remove it"
                )
    missing = [name for name in SETTINGS if name not in defined]
    for name in sorted({name.id for name in names} & defined.keys() - used):
        if near := difflib.get_close_matches(name.upper(), missing, 1, 0.8):
            raise Refusal(f"nothing reads {name} in {path}; did you mean {near[0]}?")


class TaskFile:
    def __init__(self, path: str, timestep: float) -> None:
        if not path.endswith(".py"):
            raise Refusal(
                f"the task {path} must be a Python file, whose name ends in .py"
            )
        self.path = path
        module = load_file(Path(path))
        self.functions = {
            name: getattr(module, name) for name in FUNCTIONS if hasattr(module, name)
        }
        if "reward" not in self.functions:
            raise Refusal(f"{path} has no function reward(sim)")
        check_nothing_is_misnamed(path, vars(module))
        self.constant_results: dict[str, Any] = {}
        self.defaults: dict[str, float] = {}
        self.keywords = {name: self.keywords_of(name) for name in self.functions}

        self.substeps = getattr(module, "SUBSTEPS", 1)
        if type(self.substeps) is not int or self.substeps < 1:
            raise Refusal(f"SUBSTEPS in {path} must be a whole number from 1")
        self.period = self.substeps * timestep
        seconds = getattr(module, "SECONDS", DEFAULT_SECONDS)
        is_number = isinstance(seconds, (int, float))
        if not (is_number and 0.5 < seconds / self.period <= MAX_EPISODE_STEPS):
            raise Refusal(
                f"SECONDS in {path} must be from 1 to {MAX_EPISODE_STEPS} "
                f"control periods of {self.period:g} s"
            )
        self.episode_steps = round(seconds / self.period)

    def keywords_of(self, name: str) -> list[str]:
        """A further parameter with a number for its default is an argument of the task."""
        usual = FUNCTIONS[name]
        function = self.functions[name]
        parameters = (
            inspect.signature(function).parameters if callable(function) else {}
        )
        further = list(parameters.values())[len(usual) :]
        are_numbers = all(type(own.default) in (int, float) for own in further)
        if len(parameters) < len(usual) or not are_numbers:
            raise Refusal(
                f"{name} in {self.path} must be a function {name}({', '.join(usual)}), "
                "and any further parameter must have a number as its default"
            )
        for own in further:
            self.defaults.setdefault(own.name, own.default)
        return [own.name for own in further]

    def shapes_only_the_reward(self, argument: str) -> bool:
        users = {name for name, own in self.keywords.items() if argument in own}
        return bool(users) and users <= {"reward", "info"}

    def call(
        self, name: str, values: dict[str, Any], *usual: Any, copies: Any = ...
    ) -> Any:
        """`values` has an array for each of the task's arguments, with an entry for each copy."""
        if name not in self.functions:
            return None
        keywords = {key: values[key][copies] for key in self.keywords[name]}
        return self.functions[name](*usual, **keywords)

    def column(self, value: Any, count: int, label: str) -> Any:
        """One number for each copy."""
        if value is None:
            raise Refusal(f"{label} in {self.path} returns nothing")
        array = numpy.asarray(value)
        is_numeric = array.dtype.kind in "biuf"
        if is_numeric and array.shape == (count,):
            return array
        if not array.ndim and count > 1:
            first = self.constant_results.setdefault(label, value)
            if isinstance(value, (numpy.generic, numpy.ndarray)) or value != first:
                raise Refusal(
                    f"{label} in {self.path} gave one number for all {count} copies: "
                    "pass axis=1 to sum, norm, any and their like"
                )
        if not is_numeric or array.shape not in ((), (count, 1)):
            raise Refusal(
                f"{label} in {self.path} gave {array.dtype} of the shape {array.shape}, "
                f"and must give a number for each of the {count} copies. "
                "A joint's or a sensor's value is a column, so take its [:, 0]"
            )
        return array.reshape(count) if array.ndim else numpy.full(count, array)

    def columns(
        self, terms: Any, count: int, label: str, prefix: str
    ) -> dict[str, Any]:
        if not isinstance(terms, Mapping):
            raise Refusal(f"{label} in {self.path} must give a dict")
        return {
            f"{prefix}{key}": self.column(own, count, f"{label}[{key!r}]")
            for key, own in terms.items()
        }


class Simulation:
    """MuJoCo's `Batch` as a task sees it. Looking a name up would take longer than a small step."""

    def __init__(self, batch: Any) -> None:
        vars(self)["_batch"] = batch
        for kind in NAMED:
            vars(self)[kind] = functools.cache(functools.partial(Named, batch, kind))

    def __getattr__(self, name: str) -> Any:
        value = current(self._batch, lambda: getattr(self._batch, name))
        # Each of these is a live view, and so is looked up only once.
        if name in DATA_FIELDS:
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        raise Refusal(f"write sim.{name}[copies] = ..., so that the other copies go on")


class Named:
    def __init__(self, batch: Any, kind: str, key: str | int) -> None:
        try:
            vars(self).update(_batch=batch, _view=getattr(batch, kind)(key))
        except KeyError as error:
            raise Refusal(f"the model has no such {kind}: {error.args[0]}") from None
        vars(self)["_data"] = dir(getattr(batch.get_data(0), kind)(key))

    def __getattr__(self, name: str) -> Any:
        value = current(self._batch, lambda: getattr(self._view, name))
        # A constant of the model may yet get a value for each copy, and so is not kept.
        if name in self._data:
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        raise Refusal(f"write .{name}[copies] = ..., so that the other copies go on")


def current(batch: Any, read: Any) -> Any:
    """MuJoCo fills a derived field only from the call after the one that first reads it."""
    value = read()
    if isinstance(value, numpy.ndarray) and not value.flags.writeable:
        known = vars(batch).setdefault("fields_read", set())
        if (address := value.__array_interface__["data"][0]) not in known:
            known.add(address)
            state = batch.state.copy()
            batch.forward()
            batch.state[...] = state
    return value
