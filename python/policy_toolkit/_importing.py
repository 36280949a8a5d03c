"""Quantizes a policy that was trained elsewhere."""

from __future__ import annotations

import contextlib
import csv
import json
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._environments import opened
from ._keywords import to_keywords
from ._observations import to_floats
from ._policy import Policy
from ._reporting import working
from .errors import InputError


def quantize(
    model: Any,
    env: Any = None,
    *,
    calibration: Any = None,
    quiet: bool = False,
    **options: Any,
) -> Policy:
    """Quantizes a model, and checks that the result still performs.

    Given a live model, the gate compares with that model's own outputs.

    Args:
        model: A `torch.nn.Module`, a model of Stable-Baselines3, or the path of a file that
            `policy import` reads.
        env: Anything that `train` takes. The gate calibrates and compares returns there. With
            no `calibration` either, a model of Stable-Baselines3 uses its own.
        calibration: Observations, one in each row, or the path of a CSV file of them.
        quiet: Shows nothing but warnings.
        **options: Any other flag of `policy import`, such as `head="tanh"` or `max_flash="16K"`.
            `normalize` may be a `VecNormalize`, and `input_range` a dict of bounds by name. For a
            module, `example` gives its arguments and `output` the action's index or key.

    Raises:
        RefusedError: If the gate refuses the result, unless `force` is set.
    """
    with contextlib.ExitStack() as stack:
        work = stack.enter_context(working(quiet))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        original: Any = None
        rows = None
        if isinstance(calibration, (str, os.PathLike)):
            options["calibration"] = calibration
        elif calibration is not None:
            calibration = to_floats(calibration, "`calibration`")
            rows = rows_of(calibration)
        if isinstance(model, (str, os.PathLike)):
            path = Path(model)
        elif hasattr(model, "predict") and hasattr(model, "get_env"):
            from ._stable_baselines import LiveAgent

            original = LiveAgent(model, env, calibration is None, options)
            path, env = original.export(folder, options), original.env
        elif is_module(model):
            from ._torch import LiveModule, evaluating

            stack.enter_context(evaluating(model))
            original = LiveModule.of(model, env, calibration, options)
            path = original.export(folder, options)
        else:
            raise InputError(
                f"`model` is a {type(model).__name__}, and must be a torch.nn.Module, "
                "a model of Stable-Baselines3, or the path of a file"
            )
        write_inputs(folder, options)
        native_env = stack.enter_context(opened(env))
        outputs = original.outputs if original else None
        made, report = work.quantize(
            path, native_env, rows, outputs, to_keywords(options)
        )
    return Policy(made, json.loads(report))


def is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(model, torch.nn.Module))


def rows_of(rows: Any) -> Any:
    if not rows.ndim or not rows.size:
        raise InputError("`calibration` must have one observation in each row")
    return rows.reshape(len(rows), -1)


def write_inputs(folder: Path, options: dict[str, Any]) -> None:
    """Puts files in the place of the options that the command reads from one."""
    if hasattr(options.get("normalize"), "save"):
        options["normalize"].save(str(folder / "statistics.pkl"))
        options["normalize"] = folder / "statistics.pkl"
    ranges = options.get("input_range")
    if ranges is not None and not isinstance(ranges, (str, os.PathLike)):
        if isinstance(ranges, Mapping):
            ranges = [(name, *bounds) for name, bounds in ranges.items()]
        options["input_range"] = folder / "input_range.csv"
        with options["input_range"].open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(ranges)
