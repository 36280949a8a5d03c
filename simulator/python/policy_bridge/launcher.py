"""What a worker runs first, before any import that could hang or print.

Standard input is a pipe that stays open for as long as the parent lives.
"""

import faulthandler
import os
import signal
import sys

REQUESTS, REPLIES = 3, 4


def start_watchdog() -> None:
    """It is a process, as a thread could not stop native code that hangs."""
    if os.fork() == 0:
        os.closerange(1, REPLIES + 1)
        try:
            os.read(0, 1)
        finally:
            os.killpg(0, signal.SIGKILL)


def launch() -> None:
    import json
    import types

    start_watchdog()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for pipe in (REQUESTS, REPLIES):
        os.set_inheritable(pipe, False)
    faulthandler.enable(REPLIES)
    faulthandler.register(signal.SIGUSR1, REPLIES, chain=True)

    with open(REQUESTS, "rb") as requests:
        start = json.loads(requests.readline())
        sys.modules["policy_bridge"] = types.ModuleType("policy_bridge")
        try:
            for name, source in start["modules"]:
                module = types.ModuleType(f"policy_bridge.{name}")
                sys.modules[module.__name__] = module
                exec(compile(source, "<bridge>", "exec"), vars(module))  # noqa: S102
        except ImportError as error:
            needs = "needs Gymnasium 1.0 or later, and NumPy"
            os.write(REPLIES, f"{sys.executable} {needs}: {error}".encode())
            sys.exit(1)
        sys.modules["policy_bridge.worker"].serve(start["order"], requests, REPLIES)


if __name__ == "__main__":
    launch()
