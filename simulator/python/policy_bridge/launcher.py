"""What a worker runs first, before any import that could hang or print.

Standard input is a pipe that stays open for as long as the parent lives.
"""

import faulthandler
import gc
import os
import signal
import sys
from typing import Any

REQUESTS, REPLIES, MEMORY = 3, 4, 5


def start_watchdog() -> None:
    """It is a process, as a thread could not stop native code that hangs."""
    if os.fork() == 0:
        os.closerange(1, MEMORY + 1)
        try:
            os.read(0, 1)
        finally:
            os.killpg(0, signal.SIGKILL)


def install(modules: list[list[str]]) -> Any:
    """Returns the last of the bridge's modules. They are loaded once in a process."""
    import types

    sys.modules.setdefault("policy_bridge", types.ModuleType("policy_bridge"))
    for name, source in modules:
        module = types.ModuleType(f"policy_bridge.{name}")
        if sys.modules.setdefault(module.__name__, module) is not module:
            continue
        try:
            exec(compile(source, "<bridge>", "exec"), vars(module))  # noqa: S102
        except ImportError as error:
            del sys.modules[module.__name__]
            needs = "needs Gymnasium 1.0 or later, and NumPy"
            raise ImportError(f"{sys.executable} {needs}: {error}") from None
    return sys.modules[module.__name__]


def hosted(greeting: str, make: Any, on_failure: Any) -> Any:
    """Returns the function that answers a worker's requests in this process."""
    import json

    start = json.loads(greeting)
    return install(start["modules"]).answerer(start["order"], make, on_failure)


def launch() -> None:
    import json

    start_watchdog()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in (REQUESTS, REPLIES, MEMORY):
        os.set_inheritable(descriptor, False)
    faulthandler.enable(REPLIES)
    faulthandler.register(signal.SIGUSR1, REPLIES, chain=True)

    with open(REQUESTS, "rb") as requests:
        start = json.loads(requests.readline())
        # What NumPy and Gymnasium make on import lasts, so collecting it only costs time.
        gc.disable()
        try:
            serving = install(start["modules"])
        except ImportError as error:
            os.write(REPLIES, str(error).encode())
            sys.exit(1)
        gc.freeze()
        gc.enable()
        serving.serve(start["order"], requests, REPLIES, install)


if __name__ == "__main__":
    launch()
