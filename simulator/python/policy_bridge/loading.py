"""Makes an environment from its name and its keyword arguments."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import inspect
import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from policy_bridge.batches import is_batch_class
from policy_bridge.spaces import Refusal

# An environment need not draw, and every worker would repeat Gymnasium's complaint.
warnings.filterwarnings("ignore", ".*metadata doesn't include `render_modes`")

# A batched simulator is given this many copies if nothing else says how many.
DEFAULT_COPIES = 256


def parse_arguments(written: list[str], are_keywords: bool = True) -> dict[str, Any]:
    """A value is a Python literal, JSON, or else text. Nothing in it is run."""
    arguments = {}
    for argument in written:
        key, sign, text = (part.strip() for part in argument.partition("="))
        if not sign or (are_keywords and not key.isidentifier()):
            raise Refusal(f"the keyword argument `{argument}` is not KEY=VALUE")
        arguments[key] = parse_value(text)
    return arguments


def parse_value(text: str) -> Any:
    for parse in (ast.literal_eval, json.loads, float):
        with contextlib.suppress(SyntaxError, ValueError):
            return parse(text)
    return text


def load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise Refusal(f"there is no file {path.absolute()}")
    sys.path.insert(0, str(path.absolute().parent))
    # Under its own name, so that an entry point can name it, unless that is taken.
    name = f"local_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader, "the name ends in .py"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def function_maker(
    function: Callable[..., Any], arguments: dict[str, Any], copies: int | None
) -> Callable[..., Any]:
    """A function or a class that has the parameter `num_envs` is given the copies."""
    size = inspect.signature(function).parameters.get("num_envs")
    if size and (copies or size.default is size.empty):
        arguments = {"num_envs": copies or DEFAULT_COPIES, **arguments}
    return partial(function, **arguments)


def batch_maker(
    env_id: str, arguments: dict[str, Any], copies: int | None
) -> Callable[..., Any] | None:
    """An id that has both forms is batched only if `num_envs` is an argument."""
    spec = gymnasium.registry.get(env_id)
    if not spec:
        return None
    if spec.vector_entry_point and ("num_envs" in arguments or not spec.entry_point):
        entry_point: Any = spec.vector_entry_point
    elif isinstance(spec.entry_point, (str, type)):
        entry_point = spec.entry_point
    else:
        return None
    creator = entry_point if callable(entry_point) else load_env_creator(entry_point)
    if entry_point is spec.entry_point and not is_batch_class(creator):
        return None
    registered = dict(spec.kwargs)
    if spec.max_episode_steps:
        registered["max_episode_steps"] = spec.max_episode_steps
    copies = copies or registered.get("num_envs")
    if "num_envs" in inspect.signature(creator).parameters:
        registered.pop("num_envs", None)
    elif entry_point is spec.vector_entry_point:
        # Gymnasium always passes this, so many take it among their **kwargs.
        registered["num_envs"] = copies or DEFAULT_COPIES
    return function_maker(creator, {**registered, **arguments}, copies)


def maker(
    name: str, arguments: dict[str, Any], source: str | None, copies: int | None
) -> Callable[..., Any]:
    """`name` is ID, MODULE:ID or FILE.py:ID. The id is a registered one, or a class.

    A benchmark task comes with the `source` of the module that has its class.
    """
    place, _, env_id = name.rpartition(":")
    known = set(gymnasium.registry)
    module = None
    if source:
        module = ModuleType("policy_task")
        exec(compile(source, "<task>", "exec"), vars(module))  # noqa: S102
    elif place.endswith(".py"):
        module = load_file(Path(place).expanduser())
    elif place:
        sys.path.insert(0, os.getcwd())
        module = importlib.import_module(place)

    # Not just any function: a policy file names its environment, and may be a stranger's.
    member: Any = getattr(module, env_id, None)
    if is_batch_class(member):
        return function_maker(member, arguments, copies)
    if make_batch := batch_maker(env_id, arguments, copies):
        return make_batch
    arguments = {"disable_env_checker": True, **arguments}
    if isinstance(member, type) and issubclass(member, gymnasium.Env):
        spec = EnvSpec(env_id, entry_point=member)  # type: ignore[arg-type]
        return partial(gymnasium.make, spec, **arguments)

    def make(**more: Any) -> Any:
        try:
            return gymnasium.make(env_id, **{**arguments, **more})
        except (
            gymnasium.error.UnregisteredEnv,
            gymnasium.error.DeprecatedEnv,
        ) as error:
            added = ", ".join(sorted(set(gymnasium.registry) - known)) or "nothing"
            hint = f" {place} registers {added}." if place else ""
            members = vars(module).items() if place else ()
            classes = [
                name
                for name, own in members
                if isinstance(own, type)
                and issubclass(own, gymnasium.Env)
                and own is not gymnasium.Env
            ]
            if classes:
                hint += f" Its classes are {', '.join(sorted(classes))}."
            if callable(member):
                hint += (
                    f" To use a function, call gymnasium.register(ID, {env_id}), or for"
                    f" a batch gymnasium.register(ID, vector_entry_point={env_id})."
                )
            raise Refusal(f"{error}{hint}") from None

    return make
