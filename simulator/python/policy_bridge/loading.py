"""Makes an environment from its name and its keyword arguments."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from policy_bridge.spaces import Refusal


def parse_arguments(written: list[str]) -> dict[str, Any]:
    """A value is a Python literal, JSON, or else text. Nothing in it is run."""
    arguments = {}
    for argument in written:
        key, sign, text = (part.strip() for part in argument.partition("="))
        if not sign or not key.isidentifier():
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


def maker(
    name: str, written_arguments: list[str], source: str | None
) -> Callable[[], Any]:
    """`name` is ID, MODULE:ID or FILE.py:ID. The id is a registered one, or a class.

    A benchmark task comes with the `source` of the module that has its class.
    """
    place, _, env_id = name.rpartition(":")
    arguments = {"disable_env_checker": True, **parse_arguments(written_arguments)}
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
    member = getattr(module, env_id, None)
    if isinstance(member, type) and issubclass(member, gymnasium.Env):
        spec = EnvSpec(env_id, entry_point=member)  # type: ignore[arg-type]
        return lambda: gymnasium.make(spec, **arguments)

    def make() -> Any:
        try:
            return gymnasium.make(env_id, **arguments)
        except (
            gymnasium.error.UnregisteredEnv,
            gymnasium.error.DeprecatedEnv,
        ) as error:
            added = ", ".join(sorted(set(gymnasium.registry) - known)) or "nothing"
            hint = f" {place} registers {added}." if place else ""
            if callable(member):
                hint += f" To use a function, call gymnasium.register(ID, {env_id})."
            raise Refusal(f"{error}{hint}") from None

    return make
