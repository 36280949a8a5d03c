"""Answers the requests for copies of an environment that are made one by one."""

from __future__ import annotations

import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy

from policy_bridge import protocol
from policy_bridge.arguments import listed
from policy_bridge.info import Tallies
from policy_bridge.pictures import displayed, picture_bytes
from policy_bridge.protocol import OUTCOME, REQUEST, STEP, SUCCESS, with_length
from policy_bridge.rendering import image_reply, rendered, why_not_watched
from policy_bridge.spaces import Refusal
from policy_bridge.timing import period
from policy_bridge.wrappers import Machine

# Most wrappers that change something do so at once, and are refused before a run starts.
TRIAL_STEPS = 100
# In seconds. Such an environment is made anew for each use, and any other is kept.
QUICK_TO_MAKE = 0.1
IGNORES_SEED = (
    "warning: one seed starts two different episodes, so runs cannot be repeated and the "
    "gate needs more episodes. Call super().reset(seed=seed), and draw from self.np_random"
)


class Worker:
    def __init__(
        self, env: Any, make: Callable[..., Any], order: dict[str, Any]
    ) -> None:
        """`env` is the first copy, and `make` gives more."""
        self.make_env = make
        self.allowed = order["allowed_wrappers"]
        self.is_hosted = order["is_hosted"]

        self.steppers: list[Any] = []
        self.tallies = [Tallies()]
        self.seconds_to_make = 0.0
        self.is_used = False
        self.last_picture = None
        first = Machine(env, self.allowed, self.is_hosted)
        self.copies = [first]
        self.spaces = (first.observation_space, first.action_space)
        self.observations, self.actions = first.layouts(order["ignores_action_start"])
        self.picture = first.picture()
        self.observed = (self.observations.only or self.observations).to_bytes
        if self.picture:
            self.observed = partial(picture_bytes, first.observation_space)
        self.has_tail = bool(self.picture or first.action_masks)
        self.to_bytes: Any = bytes if self.has_tail else self.observed
        self.choices = sum(
            field.get("choices") or 0 for field in self.actions.fields({})
        )

    def stepper(self, copy: Machine) -> Any:
        step = copy.stepper()

        def step_to_bytes(action: Any) -> Any:
            observation, reward, terminated, truncated, info = step(action)
            row = self.row(copy, observation, bool(info and info.get("lost_life")))
            return row, reward, terminated, truncated, info

        return step_to_bytes if self.has_tail else step

    def row(self, copy: Machine, observation: Any, has_lost_life: bool) -> bytes:
        """A picture or a mask brings a tail: whether a life was lost, and any mask."""
        self.last_picture = observation
        tail = bytes([has_lost_life]) + copy.mask(self.choices)
        return self.observed(observation) + (tail if self.has_tail else b"")

    def make(self, count: int) -> bytes:
        for copy in self.copies:
            copy.attributes.restore()
        # Some keep traces of earlier episodes, as Box2D's world does.
        if self.is_used and self.seconds_to_make < QUICK_TO_MAKE:
            self.close()
        while len(self.copies) < count:
            start = time.perf_counter()
            self.copies.append(self.new_copy(b""))
            seconds = time.perf_counter() - start
            self.seconds_to_make = min(seconds, self.seconds_to_make or seconds)
        self.steppers = [self.stepper(copy) for copy in self.copies]
        self.tallies = [Tallies() for _ in self.copies]
        return b""

    def new_copy(self, arguments: bytes) -> Machine:
        """`arguments` is JSON, or empty."""
        env = self.make_env(**json.loads(arguments or "{}"))
        copy = Machine(env, self.allowed, self.is_hosted)
        copy.arguments = arguments
        spaces = (copy.observation_space, copy.action_space)
        if spaces != self.spaces:
            raise Refusal(f"one copy has the spaces {self.spaces}, and one {spaces}")
        return copy

    def remake(self, index: int, arguments: bytes) -> None:
        """Only its constructor can be trusted to work out all that follows from an argument."""
        old, new = self.copies[index], self.new_copy(arguments)
        if old.attributes.is_tracked or old.attributes.replaced:
            new.attributes.is_tracked = True
            self.start(new, 0)
            new.attributes.inherit(old.attributes)
        old.env.close()
        self.copies[index], self.steppers[index] = new, self.stepper(new)

    def close(self) -> None:
        while self.copies:
            self.copies.pop().env.close()
        self.is_used = False

    def describe(self) -> bytes:
        first = self.copies[0]
        if len({self.reset(0, 0) for _ in range(2)}) > 1:
            print(IGNORES_SEED, file=sys.stderr)
        if first.is_guarded:
            list(self.try_out(first))
        description = first.described(self.observations, self.actions)
        trial = self.try_out(first) if self.allowed else None
        description["period"] = period(first.env, trial)
        description["arguments"] = listed(self.make_env, first.env.unwrapped)
        description["why_not_watched"] = why_not_watched(
            first.env, bool(self.picture), self.is_hosted
        )
        return with_length(json.dumps(description))

    def try_out(self, copy: Machine) -> Iterator[bool | None]:
        """Acts at random. Yields None for a reset, and whether each step was the last."""
        copy.action_space.seed(0)
        has_ended = True
        for _ in range(TRIAL_STEPS):
            if has_ended:
                copy.reset(0)
                yield None
            action = copy.action_space.sample()
            if copy.action_masks:
                action = self.actions.first_allowed(copy.mask(self.choices))
            _, _, terminated, truncated, _ = copy.step(action)
            has_ended = bool(terminated or truncated)
            yield has_ended

    def reset(self, index: int, seed: int, arguments: bytes = b"") -> bytes:
        if arguments != self.copies[index].arguments:
            self.remake(index, arguments)
        # For environments that draw from the global generators, which a batch shares.
        if len(self.steppers) <= 1 or not self.is_used:
            random.seed(seed)
            numpy.random.seed(seed)
        self.is_used = True
        self.tallies[index].take()
        copy = self.copies[index]
        observation = self.start(copy, seed)
        return OUTCOME.pack(0, False, False, False) + self.row(copy, observation, False)

    def start(self, copy: Machine, seed: int) -> Any:
        copy.attributes.before_reset()
        observation = copy.reset(seed)
        copy.attributes.after_reset()
        return observation

    def write(self, index: int, attributes: bytes) -> None:
        copy = self.copies[index]
        # Many build themselves in their first reset, which would undo the attributes.
        if not copy.has_started:
            self.reset(index, 0, copy.arguments)
        copy.attributes.write(attributes.decode())

    def render(self, index: int) -> bytes:
        """An environment that draws nothing may still observe a picture."""
        image = rendered(self.copies[index].env)
        if image is None:
            image = displayed(self.picture, self.last_picture)
        return image_reply(image)

    def answer(self, request: bytes) -> bytes:
        """Steps are answered right here, as each call would cost a few percent."""
        kind, first, count, seed, _ = REQUEST.unpack_from(request)
        body = request[REQUEST.size :]
        reply = [SUCCESS]
        if kind == STEP:
            pack, to_bytes = OUTCOME.pack, self.to_bytes
            actions = self.actions.from_bytes(body)
            copies = zip(self.steppers[first:], self.tallies[first:], actions)
            for step, tallies, action in copies:
                observation, reward, terminated, truncated, info = step(action)
                if info:
                    tallies.add(info)
                if not isinstance(reward, float):
                    reward = scalar(reward)
                outcome = pack(reward, terminated, truncated, tallies.by_name)
                reply += outcome, to_bytes(observation)
        elif kind == protocol.RESET:
            reply.append(self.reset(first, seed, body))
        elif kind == protocol.INFO:
            reply.append(with_length(json.dumps(self.tallies[first].take())))
        elif kind == protocol.TRACK:
            for copy in self.copies:
                copy.attributes.is_tracked = True
        elif kind == protocol.READ:
            reply.append(with_length(self.copies[first].attributes.read()))
        elif kind == protocol.WRITE:
            self.write(first, body)
        elif kind == protocol.RENDER:
            reply.append(self.render(first))
        else:
            reply.append(self.make(count) if kind == protocol.MAKE else self.describe())
        return b"".join(reply)


def scalar(reward: Any) -> float:
    """A reward that is worked out from an action often keeps its shape of (1,)."""
    if isinstance(reward, int):
        return reward
    values = numpy.ravel(reward)
    if values.size != 1 or values.dtype.kind not in "biuf":
        raise Refusal(f"its reward is {reward!r:.200}, which is not one number")
    return float(values[0])
