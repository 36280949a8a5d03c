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
from typing import IO, Any

import numpy

from policy_bridge.loading import maker
from policy_bridge.spaces import Layout, Refusal
from policy_bridge.wrappers import Machine

DESCRIBE, MAKE, RESET, STEP, STEP_ALL = range(5)
REQUEST = struct.Struct("=IIQ")
OUTCOME = struct.Struct("=d??")
# Most wrappers that change something do so at once, and are refused before a run starts.
TRIAL_STEPS = 100
LONGEST_UNLIMITED_EPISODE = 100_000
# In seconds. Such an environment is made anew for each use, and any other is kept.
QUICK_TO_MAKE = 0.1


class Worker:
    def __init__(self, order: dict[str, Any]) -> None:
        self.make_env = maker(order["name"], order["arguments"])
        self.allowed = order["allowed_wrappers"]
        self.copies: list[Machine] = []
        self.lengths: list[int] = []
        self.seconds_to_make = 0.0
        self.is_used = False
        first = Machine(self.make_env(), self.allowed)
        self.copies.append(first)
        self.spaces = (first.observation_space, first.action_space)
        self.observations = Layout(first.observation_space, "observation")
        self.actions = Layout(first.action_space, "action")

    def make(self, count: int) -> bytes:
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
        self.lengths = [0] * count
        return b""

    def close(self) -> None:
        while self.copies:
            self.copies.pop().env.close()

    def describe(self) -> bytes:
        first = self.copies[0]
        if first.is_guarded:
            self.try_out(first)
        metadata = first.env.metadata
        description = {
            "period": period(first.env),
            "observations": self.observations.fields(metadata),
            "actions": self.actions.fields(metadata),
            **first.described(),
        }
        text = json.dumps(description).encode()
        return struct.pack("=I", len(text)) + b"\0" + text

    def try_out(self, copy: Machine) -> None:
        self.is_used = True
        copy.action_space.seed(0)
        copy.reset(0)
        for _ in range(TRIAL_STEPS):
            _, _, terminated, truncated, _ = copy.step(copy.action_space.sample())
            if terminated or truncated:
                copy.reset(0)

    def reset(self, index: int, seed: int) -> bytes:
        # For environments that draw from the global generators.
        random.seed(seed)
        numpy.random.seed(seed)
        self.lengths[index], self.is_used = 0, True
        observation = self.copies[index].reset(seed)
        return OUTCOME.pack(0, False, False) + self.observations.to_bytes(observation)

    def step(self, first: int, count: int, requests: IO[bytes]) -> bytes:
        rows = numpy.frombuffer(requests.read(4 * count * self.actions.size), "f4")
        actions = self.actions.from_rows(rows.reshape(count, -1))
        to_bytes, reply = self.observations.to_bytes, []
        for index, action in enumerate(actions, first):
            copy = self.copies[index]
            observation, reward, terminated, truncated, _ = copy.step(action)
            reply.append(OUTCOME.pack(scalar(reward), terminated, truncated))
            reply.append(to_bytes(observation))
            if not copy.has_time_limit:
                self.count_step(index)
        return b"".join(reply)

    def count_step(self, index: int) -> None:
        self.lengths[index] += 1
        if self.lengths[index] > LONGEST_UNLIMITED_EPISODE:
            raise Refusal(
                f"an episode has not ended after {LONGEST_UNLIMITED_EPISODE} steps: give "
                "it a time limit, as with --env-arg max_episode_steps=1000"
            )

    def answer(self, request: bytes, requests: IO[bytes]) -> bytes:
        kind, number, seed = REQUEST.unpack(request)
        if kind == STEP_ALL:
            return self.step(0, number, requests)
        if kind == STEP:
            return self.step(number, 1, requests)
        if kind == RESET:
            return self.reset(number, seed)
        return self.make(number) if kind == MAKE else self.describe()


def scalar(reward: Any) -> float:
    """A reward that is worked out from an action often keeps its shape of (1,)."""
    if isinstance(reward, (float, int)):
        return reward
    values = numpy.ravel(reward)
    if values.size != 1 or values.dtype.kind not in "biuf":
        raise Refusal(f"its reward is {reward!r:.200}, which is not one number")
    return float(values[0])


def period(env: Any) -> float:
    """The seconds between two actions, or zero."""
    seconds = env.metadata.get("period", getattr(env.unwrapped, "dt", None))
    if isinstance(seconds, (float, int, numpy.floating)):
        return float(seconds)
    rate = env.metadata.get("render_fps")
    return 1 / rate if rate else 0.0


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
    if isinstance(error, ModuleNotFoundError):
        text += (
            f"{sys.executable} lacks it: pass --python with an interpreter that has it"
        )
    return text


def serve(order: dict[str, Any], requests: IO[bytes], channel: int) -> None:
    sys.stdout = Printed()
    with open(channel, "wb", closefd=False) as replies:
        try:
            worker = Worker(order)
            while request := requests.read(REQUEST.size):
                replies.write(b"\0" + worker.answer(request, requests))
                replies.flush()
        except BaseException as error:  # noqa: BLE001
            # Without a word, if it is the parent that has gone.
            with contextlib.suppress(OSError):
                replies.write(explain(error).encode(errors="replace"))
                replies.flush()
            os._exit(1)
    worker.close()
