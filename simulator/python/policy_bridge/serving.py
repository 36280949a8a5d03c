"""Opens a worker, and passes it requests: from a pipe, or from calls in this process."""

from __future__ import annotations

import contextlib
import importlib
import os
import select
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from io import BufferedReader
from typing import Any

import gymnasium

from policy_bridge.batch_worker import BatchWorker
from policy_bridge.batches import is_batch
from policy_bridge.loading import function_maker, maker, parse_arguments
from policy_bridge.protocol import REQUEST
from policy_bridge.rendering import make_rendering
from policy_bridge.spaces import Refusal
from policy_bridge.worker import Worker

# In seconds. Waking up would cost a tenth of a quick simulator's time.
AWAKE = 0.001


def open_worker(
    make: Callable[..., Any], order: dict[str, Any]
) -> Worker | BatchWorker:
    if order["renders"]:
        make = partial(make_rendering, make)
    env = make()
    if is_batch(env):
        return BatchWorker(env, make, order)
    if not isinstance(env, gymnasium.Env):
        raise Refusal(
            f"it is a {type(env).__name__}, and must be Gymnasium's Env or VectorEnv, "
            "or the VecEnv of Stable-Baselines3 or of rsl_rl"
        )
    return Worker(env, make, order)


def open_named(order: dict[str, Any], install: Callable[[Any], Any]) -> Any:
    if mjcf := order.get("mjcf"):
        if order["renders"] and sys.platform == "linux" and "DISPLAY" not in os.environ:
            os.environ.setdefault("MUJOCO_GL", "osmesa")
        importlib.import_module("mujoco.batch")
        arguments = parse_arguments(order["arguments"], are_keywords=False)
        return install(mjcf["modules"]).MjcfWorker(
            mjcf["model"], mjcf["task"], arguments
        )
    arguments = parse_arguments(order["arguments"])
    make = maker(order["name"], arguments, order["source"], order["copies"])
    return open_worker(make, {**order, "is_hosted": False})


def serve(
    order: dict[str, Any],
    requests: BufferedReader,
    replies: int,
    install: Callable[[Any], Any],
) -> None:
    """Answers a parent process until it closes its pipe. `install` loads more modules."""
    sys.stdout = Printed()
    try:
        worker = open_named(order, install)
        await_request = waker(requests) if isinstance(worker, BatchWorker) else None
        while request := requests.read1():
            if len(request) < REQUEST.size:
                request += requests.read(REQUEST.size - len(request))
            if (
                missing := REQUEST.size
                + REQUEST.unpack_from(request)[-1]
                - len(request)
            ):
                request += requests.read(missing)
            send(replies, worker.answer(request))
            if await_request:
                await_request()
    except BaseException as error:  # noqa: BLE001
        text = explain(error)
        if isinstance(error, ModuleNotFoundError):
            text += f"{sys.executable} lacks it: pass --python with an interpreter that has it"
        # Without a word, if it is the parent that has gone.
        with contextlib.suppress(OSError):
            send(replies, text.encode(errors="replace"))
        os._exit(1)
    worker.close()


def waker(requests: BufferedReader) -> Callable[[], None]:
    """Returns what waits a moment for a request, without sleeping."""
    pipes = select.poll()
    pipes.register(requests, select.POLLIN)

    def await_request() -> None:
        end = time.perf_counter() + AWAKE
        while not pipes.poll(0) and time.perf_counter() < end:
            os.sched_yield()

    return await_request


def answerer(
    order: dict[str, Any],
    function: Callable[..., Any] | str,
    on_failure: Callable[[BaseException], None],
) -> Callable[[bytes], bytes]:
    """Returns what answers requests in this process. An empty one closes the copies."""
    worker: Worker | BatchWorker | None = None

    def answer(request: bytes) -> bytes:
        nonlocal worker
        try:
            if not request:
                # The caller owns a batched simulator, which is not ours to close.
                if isinstance(worker, Worker):
                    worker.close()
                return b""
            if not worker:
                arguments = parse_arguments(order["arguments"])
                if isinstance(function, str):
                    make = maker(function, arguments, None, order["copies"])
                else:
                    make = function_maker(function, arguments, order["copies"])
                worker = open_worker(make, {**order, "is_hosted": True})
            return worker.answer(request)
        except BaseException as error:  # noqa: BLE001
            if not isinstance(error, Refusal):
                on_failure(error)
            return explain(error).encode(errors="replace")

    return answer


def send(replies: int, message: bytes) -> None:
    while message:
        message = message[os.write(replies, message) :]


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
            "Gymnasium's step must return (observation, reward, terminated, truncated, info), "
            "with one truth value for each ending"
        )
    return text
