"""Shows the progress of a long call, passes it to a callback, and handles Ctrl-C."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy

from . import _native

BAR_WIDTH = 30
# In seconds: how often a bar is drawn again, and how often a file gets a line.
BETWEEN_BARS, BETWEEN_LINES = 0.2, 10.0


@dataclass(frozen=True)
class Progress:
    """What a callback is given after each update of the networks."""

    steps: int
    """The environment steps so far, over all copies."""
    total_steps: int
    """The steps after which training ends at the latest."""
    mean_return: float | None
    """The mean return of the latest training episodes, once one has ended."""
    evaluation_return: float | None
    """The mean return in the latest evaluation, once there has been one."""
    metrics: dict[str, float]
    """The algorithm's losses and diagnostics, under their names in the log."""


class Reporter:
    """The native side calls these methods, always on the thread that made the call."""

    def __init__(
        self, callback: Callable[[Progress], object] | None, quiet: bool
    ) -> None:
        self.callback = callback
        self.quiet = quiet
        self.has_bar = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.bar = ""
        self.evaluation_return: float | None = None
        self.start(0, 0)

    def message(self, line: str, is_warning: bool) -> None:
        if is_warning or not self.quiet:
            print(f"\r{line:{len(self.bar)}}" if self.bar else line, file=sys.stderr)
            self.bar = ""

    def start(self, steps: int, total_steps: int) -> None:
        self.first_step, self.total_steps = steps, total_steps
        self.started = self.shown = time.monotonic()

    def update(
        self, steps: int, mean_return: float | None, metrics: list[tuple[str, float]]
    ) -> bool:
        """Returns whether training is to end here."""
        progress = Progress(
            steps, self.total_steps, mean_return, self.evaluation_return, dict(metrics)
        )
        pause = BETWEEN_BARS if self.has_bar else BETWEEN_LINES
        is_last = steps >= self.total_steps
        if not self.quiet and (is_last or time.monotonic() - self.shown >= pause):
            self.show(progress)
        goes_on = self.callback(progress) if self.callback else None
        return isinstance(goes_on, (bool, numpy.bool_)) and not goes_on

    def evaluation(self, mean_return: float) -> None:
        self.evaluation_return = mean_return

    def finish(self) -> None:
        if self.bar:
            print(file=sys.stderr)
            self.bar = ""

    def show(self, progress: Progress) -> None:
        self.shown = time.monotonic()
        share = min(progress.steps / progress.total_steps, 1)
        speed = (progress.steps - self.first_step) / (self.shown - self.started)
        left = round((1 - share) * progress.total_steps / speed) if speed else 0
        mean = "-" if progress.mean_return is None else f"{progress.mean_return:.1f}"
        status = f"return {mean}  {speed:.0f} steps/s  {left // 60}:{left % 60:02} left"
        if not self.has_bar:
            self.message(f"step {progress.steps}  {status}", is_warning=False)
            return
        filled = "#" * int(share * BAR_WIDTH)
        self.bar = f"{filled:-<{BAR_WIDTH}} {share:4.0%}  {status}".ljust(len(self.bar))
        print(f"\r{self.bar}", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def working(
    quiet: bool, callback: Callable[[Progress], object] | None = None
) -> Iterator[_native.Work]:
    """The first Ctrl-C lets the work store a checkpoint, and a second does not wait.

    Python's own handler would raise in the middle of an environment's step.
    """
    reporter = Reporter(callback, quiet)
    work = _native.Work(reporter)
    is_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        work.stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    is_main = threading.current_thread() is threading.main_thread()
    handles = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if handles:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield work
    finally:
        if handles:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        reporter.finish()
    # The work may have ended before it heard of the request.
    if is_interrupted:
        raise KeyboardInterrupt
