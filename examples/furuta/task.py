"""Swing the rod up and hold it there, with the arm near the middle."""

from typing import Any

import numpy

SUBSTEPS = 10  # The policy acts at 50 Hz.
SECONDS = 8


def start(sim: Any, copies: Any, random: Any) -> None:
    sim.qpos[copies] = random.uniform(-0.3, 0.3, (len(copies), 2))


def reward(sim: Any) -> Any:
    arm, rod = sim.qpos.T
    upright = ((1 - numpy.cos(rod)) / 2) ** 2
    return {
        "upright": upright,
        "straying": -0.1 * upright * arm**2,
        "effort": -0.002 * sim.ctrl[:, 0] ** 2,
    }


def end(sim: Any) -> Any:
    """The cable allows the arm half a turn each way."""
    return abs(sim.joint("arm").qpos) > numpy.pi


def info(sim: Any) -> Any:
    is_up = numpy.cos(sim.qpos[:, 1]) < -0.99
    return {"is_success": is_up & (abs(sim.qvel[:, 1]) < 2)}
