"""Answers the requests for a batched simulator, as simulator/src/python/batched.rs lays out."""

from __future__ import annotations

import json
import random
import sys
from typing import Any

import numpy

from policy_bridge import protocol
from policy_bridge.batch_wrappers import container_call, unwrap
from policy_bridge.batches import Step
from policy_bridge.pictures import displayed, whole_bytes
from policy_bridge.protocol import REQUEST, SUCCESS, with_length
from policy_bridge.rendering import image_reply, rendered
from policy_bridge.spaces import Refusal, batch_of, to_numpy
from policy_bridge.timing import period
from policy_bridge.wrappers import MAX_UNLIMITED_EPISODE, Machine

TERMINATED, TRUNCATED, STARTED = numpy.array([1, 2, 4], numpy.uint8)

IGNORES_SEED = (
    "note: one seed starts the batch in two different ways, so runs cannot be repeated, "
    "and the gate's two policies play different episodes"
)
LACKS_LAST = (
    "warning: the batch gives no last observation where it cuts an episode short, "
    "so the one before it stands in"
)


class BatchWorker:
    def __init__(self, env: Any, order: dict[str, Any]) -> None:
        self.env = env
        self.batch, self.core, stand_in = unwrap(env, order["allowed_wrappers"])
        self.count = self.batch.count
        self.machine = Machine(stand_in, [])
        self.observations, self.actions = self.machine.layouts(
            order["ignores_action_start"]
        )
        self.picture = self.machine.picture()
        self.has_warned = not self.batch.owes_last_observations
        # The latest observations, as they were sent.
        self.sent = b""
        self.steps = 0
        self.has_ended_lately = self.batch.nobody.copy()

    def answer(self, request: bytes) -> bytes:
        kind, first, _, seed, _ = REQUEST.unpack_from(request)
        if kind == protocol.STEP:
            actions = self.actions.batch_from_bytes(request[REQUEST.size :])
            return self.reply(self.batch.step(actions))
        if kind == protocol.RESET:
            return self.restart(seed)
        if kind == protocol.RENDER:
            return SUCCESS + image_reply(self.image(first))
        return SUCCESS + self.describe()

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def describe(self) -> bytes:
        if self.restart(0) != self.restart(0):
            print(IGNORES_SEED, file=sys.stderr)
        description = self.machine.described(self.observations, self.actions)
        description.update(period=period(self.machine.env, None), copies=self.count)
        return with_length(json.dumps(description))

    def restart(self, seed: int) -> bytes:
        random.seed(seed)
        numpy.random.seed(seed)
        observations, started = self.batch.restart(seed)
        self.steps = 0
        nobody = self.batch.nobody
        return self.reply(
            Step(observations, numpy.zeros(self.count), nobody, nobody, started)
        )

    def reply(self, step: Step) -> bytes:
        flags = step.started * STARTED
        last = b""
        ended = step.terminated | step.truncated
        if ended.any():
            flags += step.terminated * TERMINATED + step.truncated * TRUNCATED
            last = self.last_observations(step, ended & step.started)
            self.has_ended_lately |= ended
        self.check_episodes_end()
        self.sent = self.to_bytes(step.observations, self.count)
        return b"".join([SUCCESS, step.rewards, flags, self.sent, SUCCESS, last])

    def to_bytes(self, observations: Any, count: int) -> bytes:
        if self.picture:
            shape = self.machine.observation_space.shape
            return whole_bytes(batch_of(observations, count, shape, "observation"))
        return bytes(self.observations.to_rows(observations, count).tobytes())

    def last_observations(self, step: Step, restarted: Any) -> bytes:
        if not restarted.any():
            return b""
        if isinstance(step.last, list):
            return b"".join(self.one_to_bytes(to_numpy(last)) for last in step.last)
        if step.last is None and step.truncated.any() and not self.has_warned:
            self.has_warned = True
            print(LACKS_LAST, file=sys.stderr)
        # rsl_rl too takes the value of the observation before the step.
        rows = self.sent if step.last is None else self.to_bytes(step.last, self.count)
        return self.rows_of(rows)[restarted].tobytes()  # type: ignore[no-any-return]

    def one_to_bytes(self, observation: Any) -> bytes:
        if self.picture:
            return self.to_bytes([observation], 1)
        return self.observations.to_bytes(observation)

    def rows_of(self, observations: bytes) -> Any:
        return numpy.frombuffer(observations, numpy.uint8).reshape(self.count, -1)

    def check_episodes_end(self) -> None:
        self.steps += 1
        if self.steps % MAX_UNLIMITED_EPISODE == 1:
            if self.steps > 1 and not self.has_ended_lately.all():
                raise Refusal(
                    f"an episode has not ended after {MAX_UNLIMITED_EPISODE} steps: "
                    "give the simulator a time limit"
                )
            self.has_ended_lately[:] = False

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
        if image is None and self.picture:
            return displayed(self.picture, self.rows_of(self.sent)[copy])
        return image
