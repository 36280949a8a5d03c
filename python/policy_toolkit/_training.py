"""Trains a policy, and describes the run."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from ._environments import opened
from ._keywords import to_keywords
from ._notebook import framed
from ._policy import Policy
from ._reporting import Progress, working


@dataclass(frozen=True)
class Run:
    """A finished run. A notebook shows it as its report."""

    policy: Policy
    """The quantized policy. Its `float_policy` is the one that was trained."""
    mean_return: float
    """The quantized policy's mean return, on episodes that played no part in choosing it."""
    float_mean_return: float
    """The float policy's mean return on the same episodes."""
    gate: str
    """The gate's verdict: "passed", "actions_differ", "inconclusive", or if forced "refused"."""
    steps: int
    """The environment steps, over all copies."""
    path: Path
    """The run's folder."""
    log: dict[str, NDArray[numpy.float64]] = field(repr=False)
    """The columns of `log.csv`, such as "steps" and "mean_return". NaN marks a gap."""
    result: dict[str, Any] = field(repr=False)
    """All that `trainer --json` prints."""

    def _repr_html_(self) -> str | None:
        # The page is read anew, as a stress test adds to it.
        page = self.path / "report.html"
        is_ours = self.result["report_html"] and page.is_file()
        return framed(page.read_text("utf-8")) if is_ours else None


def train(
    env: Any = None,
    *,
    steps: float | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
    callback: Callable[[Progress], object] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains a policy, quantizes it, and checks that it still performs.

    Args:
        env: An id that `trainer --env` takes, an environment, a batched simulator, or a
            function or a class that makes either. A resumed run of an id needs none.
        steps: The environment steps to train for.
        seed: The same seed gives the same policy.
        out: The run's folder. By default it is a new one in ./runs.
        resume: The folder of a run to continue.
        callback: Is given a `Progress` after each update. If it returns False, training
            ends there and the policy is exported. An exception of its own is raised once a
            checkpoint is stored.
        quiet: Shows nothing but warnings.
        **settings: Any other flag of `trainer`, such as `algo="sac"`, `hidden=[32, 32]`,
            `env_arg={"mass": 1.2}` or `max_flash="16K"`.

    Raises:
        KeyboardInterrupt: After Ctrl-C, once a checkpoint is stored.
        Error: With the command line's message. Any checkpoint is kept.
    """
    keywords = to_keywords(
        {"steps": steps, "seed": seed, "out": out, "resume": resume, **settings}
    )
    with working(quiet, callback) as work, opened(env) as native_env:
        model, printed = work.train(native_env, keywords)
    result = json.loads(printed)
    folder = Path(result["run_dir"]).resolve()
    # A task that trains two policies names their reports otherwise.
    report = folder / "quantization.json"
    return Run(
        policy=Policy(
            model, json.loads(report.read_bytes()) if report.exists() else None
        ),
        mean_return=result["mean_return"],
        float_mean_return=result["float_mean_return"],
        gate=result["gate"],
        steps=result["steps"],
        path=folder,
        log=read_columns(folder / "log.csv"),
        result=result,
    )


def read_columns(path: Path) -> dict[str, NDArray[numpy.float64]]:
    with path.open(newline="") as file:
        columns = zip(*csv.reader(file))
        return {
            name: numpy.array([float(cell or "nan") for cell in cells])
            for name, *cells in columns
        }
