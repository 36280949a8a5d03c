"""Lists the keyword arguments that an environment takes, with their present values."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

# These set how it is run, and not what it simulates.
NOT_PHYSICAL = {
    "camera_id",
    "disable_env_checker",
    "max_episode_steps",
    "max_geom",
    "num_envs",
    "render_mode",
    "seed",
    "self",
}
ALREADY_MADE = "the environment has already been made, so pass its class or a function"


def signatures(creator: Any) -> Iterator[tuple[Any, inspect.Signature]]:
    """A class that takes **kwargs is taken to pass them on to its base."""
    kinds = creator.__mro__ if isinstance(creator, type) else ()
    functions = [kind for kind in kinds if "__init__" in vars(kind)] or [creator]
    for owner in functions:
        with contextlib.suppress(TypeError, ValueError):
            signature = inspect.signature(vars(owner)["__init__"] if kinds else owner)
            yield owner, signature
            if not passes_on(signature):
                return


def passes_on(signature: inspect.Signature) -> bool:
    return any(own.kind is own.VAR_KEYWORD for own in signature.parameters.values())


def creator_of(make: Any, core: Any) -> tuple[Any, dict[str, Any]]:
    """The class or the function that takes the arguments, and those that it is given."""
    if isinstance(make, partial) and make.func is not gymnasium.make:
        return make.func, make.keywords
    spec = getattr(core, "spec", None)
    entry_point = getattr(spec, "entry_point", None) or type(core)
    if isinstance(entry_point, str):
        entry_point = load_env_creator(entry_point)
    return entry_point, getattr(spec, "kwargs", {})


def listed(make: Any, core: Any) -> list[dict[str, Any]]:
    """`make` has made the environment whose innermost part is `core`."""
    creator, given = creator_of(make, core)
    fixed_because = ALREADY_MADE if hasattr(creator, "gives_copies") else None
    found = list(signatures(creator))
    if not isinstance(creator, type) and all(passes_on(own) for _, own in found):
        found += signatures(type(core))
    parameters: dict[str, tuple[Any, Any]] = {}
    for owner, signature in found:
        # The size of a rendered picture, and the like, would only clutter a stress test.
        is_library = getattr(owner, "__name__", "") in ("MujocoEnv", "EzPickle")
        for name, own in signature.parameters.items() if not is_library else ():
            if own.kind in (own.POSITIONAL_OR_KEYWORD, own.KEYWORD_ONLY):
                parameters.setdefault(name, (own.default, own.annotation))
    for name in given:
        parameters.setdefault(name, (given[name], None))
    return [
        described(name, given.get(name, default), is_whole(default, annotation))
        | {"fixed_because": fixed_because}
        for name, (default, annotation) in parameters.items()
        if name not in NOT_PHYSICAL
    ]


def listed_for_batch(make: Any, core: Any) -> list[dict[str, Any]]:
    """A batch is made once, so only what its `set_arguments` takes can differ between episodes."""
    method = getattr(core, "set_arguments", None)
    taken = list(inspect.signature(method).parameters.values())[1:] if method else []
    takes_any = any(own.kind is own.VAR_KEYWORD for own in taken)
    names = [own.name for own in taken if own.kind is not own.VAR_KEYWORD]
    arguments = {name: described(name, None, False) for name in names}
    for argument in listed(make, core):
        name = argument["name"]
        advice = (
            f"give the batched simulator a method set_arguments(copies, {name}=None), "
            "or give a function that makes one copy"
        )
        fixed_because = None if takes_any or name in names else advice
        arguments[name] = argument | {"fixed_because": fixed_because}
    return list(arguments.values())


def is_whole(default: Any, annotation: Any) -> bool:
    written = getattr(annotation, "__name__", str(annotation))
    return written == "int" or (type(default) is int and "float" not in written)


def described(name: str, value: Any, whole: bool) -> dict[str, Any]:
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
    number = float(value) if is_number and math.isfinite(value) else None
    return {"name": name, "value": number, "is_whole": whole, "fixed_because": None}
