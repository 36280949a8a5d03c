"""Answers the requests for a batched simulator."""

from __future__ import annotations

import json
import random
import sys
from typing import Any

import numpy
from gymnasium.spaces import Box

from policy_bridge import protocol
from policy_bridge.arguments import listed_for_batch
from policy_bridge.batch_wrappers import container_call, unwrap
from policy_bridge.batches import Step
from policy_bridge.exchange import Exchange
from policy_bridge.info import BatchTallies
from policy_bridge.pictures import displayed, whole_bytes
from policy_bridge.protocol import REQUEST, STEP, SUCCESS, with_length
from policy_bridge.rendering import image_reply, rendered
from policy_bridge.spaces import batch_of, to_numpy
from policy_bridge.timing import period
from policy_bridge.wrappers import Machine

IGNORES_SEED = (
    "note: one seed starts the batch in two different ways, so runs cannot be repeated, "
    "and the gate's two policies play different episodes"
)
LACKS_LAST = (
    "warning: the batch gives no last observation where it cuts an episode short, "
    "so the one before it stands in"
)
NO_INFO = SUCCESS + bytes(4)


class BatchWorker:
    def __init__(self, env: Any, make: Any, order: dict[str, Any]) -> None:
        """`make` has made `env`."""
        self.env, self.make = env, make
        self.batch, self.core, stand_in = unwrap(env, order["allowed_wrappers"])
        self.count = self.batch.count
        self.machine = Machine(stand_in, [])
        self.observations, self.actions = self.machine.layouts(
            order["ignores_action_start"]
        )
        self.picture = self.machine.picture()
        self.kind = numpy.uint8 if self.picture else numpy.float32
        self.exchange = Exchange(
            order["memory"],
            self.count,
            self.actions.size,
            self.observations.size,
            self.kind,
        )
        # Most simulators observe and take flat Boxes of floats, which need no layout.
        is_flat = is_flat_box(self.machine.observation_space)
        self.flat_shape = self.exchange.observations.shape if is_flat else None
        space = self.machine.action_space
        self.takes_rows = is_flat_box(space) and space.dtype == numpy.float32
        self.tallies = BatchTallies(self.count)
        self.has_warned = not self.batch.owes_last_observations

    def answer(self, request: bytes) -> bytes:
        kind, first, _, seed, _ = REQUEST.unpack_from(request)
        if len(request) > REQUEST.size:
            self.set_arguments(json.loads(request[REQUEST.size :]))
        if kind == STEP:
            rows = self.exchange.actions
            actions = rows.copy() if self.takes_rows else self.actions.from_rows(rows)
            step = self.batch.step(actions)
            self.share(step)
            return self.report(step) if step.info or self.tallies.has_any() else NO_INFO
        if kind == protocol.RESET:
            self.restart(seed)
        elif kind == protocol.RENDER:
            return SUCCESS + image_reply(self.image(first))
        else:
            return SUCCESS + self.describe()
        return SUCCESS

    def set_arguments(self, arguments: dict[str, dict[str, float]]) -> None:
        for name, by_copy in arguments.items():
            copies = numpy.array([int(copy) for copy in by_copy])
            values = numpy.array(list(by_copy.values()))
            self.core.set_arguments(copies, **{name: values})

    def report(self, step: Step) -> bytes:
        """Adds up a step's info, and replies with that of the episodes which it ended."""
        self.tallies.add(step.info, slice(None) if step.idle is None else ~step.idle)
        if not self.tallies.has_any():
            return NO_INFO
        ended = (step.terminated | step.truncated).nonzero()[0].tolist()
        infos = {copy: own for copy in ended if (own := self.tallies.take(copy))}
        return SUCCESS + with_length(json.dumps(infos)) if infos else NO_INFO

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def describe(self) -> bytes:
        if self.restart(0).tobytes() != self.restart(0).tobytes():
            print(IGNORES_SEED, file=sys.stderr)
        description = self.machine.described(self.observations, self.actions)
        description.update(
            period=period(self.machine.env, None),
            copies=self.count,
            arguments=listed_for_batch(self.make, self.core),
            are_action_bounds_loose=self.batch.are_action_bounds_loose,
        )
        return with_length(json.dumps(description))

    def restart(self, seed: int) -> Any:
        """Returns the observations, as they are shared."""
        random.seed(seed)
        numpy.random.seed(seed)
        self.tallies = BatchTallies(self.count)
        observations, started = self.batch.restart(seed)
        self.share(Step(observations, 0, False, False, started))
        return self.exchange.observations

    def share(self, step: Step) -> None:
        """Each call of NumPy counts here, as the simulator has just emptied the caches."""
        exchange = self.exchange
        if count := len(step.restarted):
            exchange.last_observations[:count] = self.last_observations(step)
        exchange.observations[...] = self.to_rows(step.observations, self.count)
        exchange.rewards[...] = step.rewards
        exchange.terminated[...] = step.terminated
        exchange.truncated[...] = step.truncated
        exchange.started[...] = step.started

    def to_rows(self, observations: Any, count: int) -> Any:
        if (
            type(observations) is numpy.ndarray
            and observations.shape == self.flat_shape
        ):
            return observations
        if not self.picture:
            return self.observations.to_rows(observations, count)
        shape = self.machine.observation_space.shape
        pixels = whole_bytes(batch_of(observations, count, shape, "observation"))
        return numpy.frombuffer(pixels, numpy.uint8).reshape(count, -1)

    def last_observations(self, step: Step) -> Any:
        if isinstance(step.last, list):
            return [self.to_row(to_numpy(last)) for last in step.last]
        if step.last is not None:
            return self.to_rows(step.last, self.count).take(step.restarted, axis=0)
        if not self.has_warned and step.truncated.any():
            self.has_warned = True
            print(LACKS_LAST, file=sys.stderr)
        # rsl_rl too takes the value of the observation before the step.
        return self.exchange.observations.take(step.restarted, axis=0)

    def to_row(self, observation: Any) -> Any:
        if self.picture:
            return self.to_rows([observation], 1)[0]
        return numpy.frombuffer(self.observations.to_bytes(observation), self.kind)

    def image(self, copy: int) -> Any:
        if container_call(self.core) and hasattr(self.core, "envs"):
            image = rendered(self.core.envs[copy])
        else:
            method = "get_images" if hasattr(self.core, "get_images") else "render"
            image = rendered(self.core, method)
            # A simulator draws each of its copies, or the first few, or one view of them all.
            if (
                isinstance(image, (list, tuple))
                or len(getattr(image, "shape", ())) == 4
            ):
                image = image[copy] if copy < len(image) else None
        if image is None:
            return displayed(self.picture, self.exchange.observations[copy])
        return image


def is_flat_box(space: Any) -> bool:
    return isinstance(space, Box) and len(space.shape) == 1
