"""Turns an id, an environment or a function into what the native calls take."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from .errors import EnvError, InputError

TRIAL_STEPS = 200
PASS_A_FUNCTION = (
    "pass a function that makes one, such as `lambda: gymnasium.make(...)`"
)


class Hosted:
    """An environment that runs in this interpreter, and the first exception that it raised."""

    def __init__(self, env: Any) -> None:
        self.failure: BaseException | None = None
        self.make: Any
        if isinstance(env, str):
            self.name = self.make = env.removeprefix("gym:")
        elif is_environment(env):
            spec = getattr(env, "spec", None)
            self.name = getattr(spec, "id", None) or type(core_of(env)).__name__
            self.make = giver(env) if is_batch(env) else copier(env)
        elif callable(env):
            named = env.func if isinstance(env, functools.partial) else env
            self.name = getattr(named, "__name__", type(named).__name__).strip("<>")
            self.make = checked(env)
        else:
            raise InputError(
                f"`env` is a {type(env).__name__}, and must be an id, an environment, "
                "or a function that makes one"
            )

    def on_failure(self, error: BaseException) -> None:
        self.failure = self.failure or error


@contextlib.contextmanager
def opened(env: Any) -> Iterator[Any]:
    """Gives the native form of `env`, and chains any exception of its own to ours."""
    if env is None or (isinstance(env, str) and not is_registered_here(env)):
        yield env
        return
    with own_random_state():
        hosted = Hosted(env)
        try:
            yield (hosted.name, hosted.make, hosted.on_failure)
        except EnvError as error:
            if isinstance(hosted.failure, (KeyboardInterrupt, InputError)):
                raise hosted.failure from None
            raise error from hosted.failure


@contextlib.contextmanager
def own_random_state() -> Iterator[None]:
    """Episodes seed the global generators, and the caller's later draws must not repeat."""
    torch = sys.modules.get("torch")
    states = (
        random.getstate(),
        numpy.random.get_state(),
        torch and torch.get_rng_state(),
    )
    try:
        yield
    finally:
        random.setstate(states[0])
        numpy.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])


def is_registered_here(env: str) -> bool:
    """Another process would know only the ids that Gymnasium itself registers."""
    gymnasium = sys.modules.get("gymnasium")
    if not (gymnasium and env.startswith("gym:")):
        return False
    if not (spec := gymnasium.registry.get(env.removeprefix("gym:"))):
        return False
    is_listed = f'"{spec.id}"' in inspect.getsource(gymnasium.envs)
    return not (is_listed and str(spec.entry_point).startswith("gymnasium."))


def is_environment(env: Any) -> bool:
    return hasattr(env, "step") and not isinstance(env, type)


def is_batch(env: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")
    return hasattr(env, "num_envs") and not (
        gymnasium and isinstance(env, gymnasium.Env)
    )


def core_of(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def refuse_arguments(arguments: dict[str, Any]) -> None:
    if arguments.keys() - {"render_mode"}:
        raise InputError(
            "the environment has already been made, so leave `env_arg` out, "
            "or pass its class or a function"
        )


def giver(env: Any) -> Callable[..., Any]:
    """A batched simulator is used itself."""

    def make(**arguments: Any) -> Any:
        refuse_arguments(arguments)
        return env

    return make


def copier(env: Any) -> Callable[..., Any]:
    """Training needs many copies, each as `env` was when it was given."""
    try:
        pristine = copy.deepcopy(env)
    except Exception as error:
        raise InputError(
            f"the environment cannot be copied ({error}): {PASS_A_FUNCTION}"
        ) from error
    # The copy plays first, so that it shows if it still reads from the original.
    in_copy, in_original = trial(copy.deepcopy(pristine)), trial(env)
    if in_copy != in_original and in_original == trial(env):
        raise InputError(
            "a copy of the environment does not act as it does, as happens when Box2D's or "
            "MuJoCo's is changed after it is made, or a wrapper's function refers to it: "
            f"{PASS_A_FUNCTION}"
        )

    def make(**arguments: Any) -> Any:
        refuse_arguments(arguments)
        return copy.deepcopy(pristine)

    # The bridge then knows that no argument can be varied.
    make.gives_copies = True  # type: ignore[attr-defined]
    return make


def trial(env: Any) -> list[bytes]:
    """What a short episode of random actions shows, up to any exception."""
    seen = []
    random.seed(0)
    numpy.random.seed(0)
    # Whatever is wrong with the environment itself is reported once it is in use.
    with contextlib.suppress(Exception):
        space = copy.deepcopy(env.action_space)
        space.seed(0)
        seen.append(pickle.dumps(env.reset(seed=0)[0]))
        for _ in range(TRIAL_STEPS):
            observation, reward, terminated, truncated, _ = env.step(space.sample())
            seen.append(pickle.dumps((observation, reward)))
            if terminated or truncated:
                break
    return seen


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Copies that were all one object would step in each other's episodes."""
    latest: list[Any] = []

    @functools.wraps(function, updated=())
    def make(**arguments: Any) -> Any:
        env = function(**arguments)
        if not is_batch(env) and any(core_of(env) is core for core in latest):
            raise InputError(
                "the function returns the same environment each time: "
                "have it make a new one, or pass the environment itself"
            )
        latest[:] = [core_of(env)]
        return env

    return make
