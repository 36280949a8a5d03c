"""Answers the requests that simulator/src/python/process.rs describes."""

from __future__ import annotations

import contextlib
import json
import os
import random
import struct
import sys
import time
import traceback
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from typing import Any

import numpy

from policy_bridge.loading import maker
from policy_bridge.pictures import picture_bytes
from policy_bridge.spaces import Layout, Refusal
from policy_bridge.timing import period
from policy_bridge.wrappers import Machine

DESCRIBE, MAKE, RESET, STEP, TRACK, READ, WRITE = range(7)
REQUEST = struct.Struct("=IIII")
OUTCOME = struct.Struct("=d??")
# Most wrappers that change something do so at once, and are refused before a run starts.
TRIAL_STEPS = 100
# In seconds. Such an environment is made anew for each use, and any other is kept.
QUICK_TO_MAKE = 0.1
IGNORES_SEED = (
    "warning: one seed starts two different episodes, so runs cannot be repeated and the "
    "gate needs more episodes. Call super().reset(seed=seed), and draw from self.np_random"
)


class Worker:
    def __init__(self, order: dict[str, Any]) -> None:
        self.make_env = maker(order["name"], order["arguments"], order["source"])
        self.allowed = order["allowed_wrappers"]
        self.copies: list[Machine] = []
        self.steppers: list[Any] = []
        self.seconds_to_make = 0.0
        self.is_used = False
        first = Machine(self.make_env(), self.allowed)
        self.copies.append(first)
        self.spaces = (first.observation_space, first.action_space)
        self.observations = Layout(first.observation_space, "observation")
        self.actions = Layout(first.action_space, "action")
        if order["ignores_action_start"]:
            for part in self.actions.parts.values():
                part.start, part.first = 0 * part.start, 0
        self.picture = first.picture()
        self.observed = (self.observations.only or self.observations).to_bytes
        if self.picture:
            self.observed = partial(picture_bytes, first.observation_space)
        self.has_tail = bool(self.picture or first.action_masks)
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
            copy = Machine(self.make_env(), self.allowed)
            seconds = time.perf_counter() - start
            self.seconds_to_make = min(seconds, self.seconds_to_make or seconds)
            spaces = (copy.observation_space, copy.action_space)
            if spaces != self.spaces:
                raise Refusal(
                    f"one copy has the spaces {self.spaces}, and one {spaces}"
                )
            self.copies.append(copy)
        self.steppers = [self.stepper(copy) for copy in self.copies]
        return b""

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
        metadata = first.metadata()
        description = {
            "period": period(first.env, self.try_out(first) if self.allowed else None),
            "image": self.picture,
            "observations": [] if self.picture else self.observations.fields(metadata),
            "is_masked": bool(first.action_masks),
            "actions": self.actions.fields(metadata),
            **first.described(),
        }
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

    def reset(self, index: int, seed: int) -> bytes:
        # For environments that draw from the global generators, which a batch shares.
        if len(self.steppers) <= 1 or not self.is_used:
            random.seed(seed)
            numpy.random.seed(seed)
        self.is_used = True
        copy = self.copies[index]
        copy.attributes.before_reset()
        observation = copy.reset(seed)
        copy.attributes.after_reset()
        return OUTCOME.pack(0, False, False) + self.row(copy, observation, False)

    def write(self, index: int, attributes: bytes) -> None:
        copy = self.copies[index]
        # Many build themselves in their first reset, which would undo the attributes.
        if not copy.has_started:
            self.reset(index, 0)
        copy.attributes.write(attributes.decode())

    def serve(self, requests: BufferedReader, replies: int) -> None:
        """Steps are answered right here, as each call would cost a few percent."""
        to_bytes: Any = bytes if self.has_tail else self.observed
        from_bytes, row_bytes = self.actions.from_bytes, 4 * self.actions.size
        pack, start = OUTCOME.pack, REQUEST.size
        while request := requests.read1():
            if len(request) < start:
                request += requests.read(start - len(request))
            kind, first, count, seed = REQUEST.unpack_from(request)
            reply = [b"\0"]
            if kind == STEP:
                if missing := start + count * row_bytes - len(request):
                    request += requests.read(missing)
                for step, action in zip(
                    self.steppers[first:], from_bytes(request[start:])
                ):
                    observation, reward, terminated, truncated, _ = step(action)
                    if not isinstance(reward, float):
                        reward = scalar(reward)
                    reply += pack(reward, terminated, truncated), to_bytes(observation)
            elif kind == RESET:
                reply.append(self.reset(first, seed))
            elif kind == TRACK:
                for copy in self.copies:
                    copy.attributes.is_tracked = True
            elif kind == READ:
                reply.append(with_length(self.copies[first].attributes.read()))
            elif kind == WRITE:
                request += requests.read(start + count - len(request))
                self.write(first, request[start:])
            else:
                reply.append(self.make(count) if kind == MAKE else self.describe())
            send(replies, b"".join(reply))


def with_length(text: str) -> bytes:
    """Two replies: the text's length, and then the text."""
    encoded = text.encode()
    return struct.pack("=I", len(encoded)) + b"\0" + encoded


def send(replies: int, message: bytes) -> None:
    while message:
        message = message[os.write(replies, message) :]


def scalar(reward: Any) -> float:
    """A reward that is worked out from an action often keeps its shape of (1,)."""
    if isinstance(reward, int):
        return reward
    values = numpy.ravel(reward)
    if values.size != 1 or values.dtype.kind not in "biuf":
        raise Refusal(f"its reward is {reward!r:.200}, which is not one number")
    return float(values[0])


class Printed:
    """Stands in for standard output, which now leads to standard error, and says so."""

    has_said_so = False

    def write(self, text: str) -> int:
        if not self.has_said_so:
            self.has_said_so = True
            sys.stderr.write(
                "note: what the environment prints goes to standard error\n"
            )
        return sys.stderr.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def explain(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    frames = error.__traceback__
    while (
        frames and frames.tb_next and frames.tb_frame.f_code.co_filename == "<bridge>"
    ):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    if (
        frames
        and frames.tb_frame.f_code.co_filename == "<bridge>"
        and isinstance(error, (TypeError, ValueError))
    ):
        text += (
            "step must return (observation, reward, terminated, truncated, info), "
            "with one truth value for each ending"
        )
    if isinstance(error, ModuleNotFoundError):
        text += (
            f"{sys.executable} lacks it: pass --python with an interpreter that has it"
        )
    return text


def serve(order: dict[str, Any], requests: BufferedReader, replies: int) -> None:
    sys.stdout = Printed()
    try:
        worker = Worker(order)
        worker.serve(requests, replies)
    except BaseException as error:  # noqa: BLE001
        # Without a word, if it is the parent that has gone.
        with contextlib.suppress(OSError):
            send(replies, explain(error).encode(errors="replace"))
        os._exit(1)
    worker.close()
