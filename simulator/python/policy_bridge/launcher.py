"""What a worker runs first, before any import that could hang or print.

Standard input is the socket for requests. Standard output is one that stays open for as
long as the parent lives.
"""

import faulthandler
import os
import signal
import sys


def start_watchdog() -> None:
    """It is a process, as a thread could not stop native code that hangs."""
    if os.fork() == 0:
        os.close(0)
        try:
            os.read(1, 1)
        finally:
            os.killpg(0, signal.SIGKILL)


def launch() -> None:
    # The current folder must not hide the modules that the bridge itself needs.
    sys.path[:] = [folder for folder in sys.path if folder]
    import json
    import types

    start_watchdog()
    channel = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(channel)
    faulthandler.register(signal.SIGUSR1, channel, chain=True)

    with open(channel, "rb", closefd=False) as requests:
        start = json.loads(requests.readline())
        sys.modules["policy_bridge"] = types.ModuleType("policy_bridge")
        try:
            for name, source in start["modules"]:
                module = types.ModuleType(f"policy_bridge.{name}")
                sys.modules[module.__name__] = module
                exec(compile(source, "<bridge>", "exec"), vars(module))  # noqa: S102
        except ImportError as error:
            needs = "needs Gymnasium 1.0 or later, and NumPy"
            os.write(channel, f"{sys.executable} {needs}: {error}".encode())
            sys.exit(1)
        sys.modules["policy_bridge.worker"].serve(start["order"], requests, channel)


if __name__ == "__main__":
    launch()
