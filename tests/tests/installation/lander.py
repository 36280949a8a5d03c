"""What a user does first with the installed package."""

from pathlib import Path

import policy_toolkit as pt

run = pt.train("LunarLander-v2")
on_chip = pt.evaluate(run.policy, episodes=20, on="qemu:cortex-m4")
assert run.gate == "passed"
assert on_chip.mean_return >= 250
assert on_chip == pt.evaluate(run.policy, episodes=20)
run.policy.export_source("lib/lander")
assert Path(pt.__file__).with_name("py.typed").exists()
assert Path(pt.__file__).with_name("_native.pyi").exists()
