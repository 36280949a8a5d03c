"""Layers that go between an environment's wrappers, to see what passes."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy
from gymnasium import ActionWrapper, ObservationWrapper

from policy_bridge.spaces import Refusal


@dataclass
class Traffic:
    observation: Any = None
    actions: list[Any] = field(default_factory=list)
    # What to pass on in place of the action that comes.
    replacement: Any = None


class Unseen(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The wrapper above can still read and set the attributes of the one below."""

    def __init__(self, env: Any, traffic: Traffic) -> None:
        super().__init__(env)
        self._traffic = traffic

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_traffic" in vars(self) and name not in vars(self):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)


class Tap(Unseen):
    """Lies beneath a wrapper, and remembers what passes."""

    def reset(self, **arguments: Any) -> Any:
        result = checked_start(self.env.reset(**arguments))
        self._traffic.observation = deepcopy(result[0])
        return result

    def step(self, action: Any) -> Any:
        traffic = self._traffic
        traffic.actions.append(snapshot(action))
        result = self.env.step(
            action if traffic.replacement is None else traffic.replacement
        )
        traffic.observation = deepcopy(result[0])
        return result


class Guard(Unseen):
    """Lies above an unknown wrapper, and fails if that changes what its tap saw."""

    def __init__(self, wrapper: Any, traffic: Traffic) -> None:
        super().__init__(wrapper, traffic)
        for side, kind in [
            ("action", ActionWrapper),
            ("observation", ObservationWrapper),
        ]:
            above, below = (
                getattr(env, f"{side}_space") for env in (wrapper, wrapper.env)
            )
            if isinstance(wrapper, kind) or above != below:
                raise refusal(wrapper, f"{side}s")

    def reset(self, **arguments: Any) -> Any:
        return self._checked(self.env.reset(**arguments))

    def step(self, action: Any) -> Any:
        chosen = snapshot(action)
        self._traffic.actions.clear()
        result = self.env.step(action)
        if self._traffic.actions != [chosen]:
            raise refusal(self.env, "actions")
        return self._checked(result)

    def _checked(self, result: Any) -> Any:
        if snapshot(result[0]) != snapshot(self._traffic.observation):
            raise refusal(self.env, "observations")
        return result


def refusal(wrapper: Any, what: str) -> Refusal:
    name = type(wrapper).__name__
    return Refusal(
        f"its wrapper {name} changes {what} in a way that a policy file cannot hold, so "
        "the chip would see other numbers than training did. If the wrapper stands for the "
        f"real machine, or your firmware will do the same, pass --allow-wrapper {name}"
    )


def checked_start(result: Any) -> Any:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise Refusal("its reset must return (observation, info), as in Gymnasium")
    return result


def snapshot(value: Any) -> Any:
    """A copy to compare, as a wrapper may change an array in place."""
    if isinstance(value, dict):
        return {key: snapshot(member) for key, member in value.items()}
    if isinstance(value, tuple):
        return [snapshot(member) for member in value]
    return numpy.asarray(value, dtype=numpy.float32).tobytes()
