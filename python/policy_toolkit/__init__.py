"""Trains a policy, quantizes it, proves that it still performs, and exports it for a chip.

    import policy_toolkit as pt

    run = pt.train("LunarLander-v2")
    print(pt.evaluate(run.policy, on="qemu:cortex-m4"))
    run.policy.export_source("lib/lander")

Keyword arguments are the flags of the `trainer` and `policy` commands, with underscores.
"""

import importlib.util
import sys

from . import _native
from ._evaluation import Score, Stress, evaluate, record, stress
from ._importing import quantize
from ._policy import Policy, load
from ._reporting import Progress
from ._training import Run, train
from .errors import (
    BudgetError,
    DeviceError,
    DivergedError,
    EnvError,
    Error,
    FileError,
    InputError,
    RefusedError,
)

__all__ = [
    "BudgetError",
    "DeviceError",
    "DivergedError",
    "EnvError",
    "Error",
    "FileError",
    "InputError",
    "Policy",
    "Progress",
    "RefusedError",
    "Run",
    "Score",
    "Stress",
    "evaluate",
    "load",
    "quantize",
    "record",
    "stress",
    "train",
]
__version__ = _native.version

# The user's own packages are here, so this interpreter is the one to run their gym: ids.
if "gymnasium" in sys.modules or importlib.util.find_spec("gymnasium"):
    _native.set_own_interpreter(sys.executable)
