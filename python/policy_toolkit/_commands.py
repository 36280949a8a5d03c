"""The `trainer` and `policy` commands that the package installs."""

import signal
import sys

from . import _native


def trainer() -> int:
    return run("trainer")


def policy() -> int:
    return run("policy")


def run(name: str) -> int:
    # Python's handler would wait for the command to return before it did anything.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(name, sys.argv)
