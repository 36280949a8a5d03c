"""What the scripts that make files to import share. Each takes a folder, and prints its cases."""

import contextlib
import json
import os
import sys
import warnings

import numpy as np

CALIBRATION_ROWS, FRESH_ROWS = 1500, 150


def uniform(width, high=1.0):
    return lambda rng, count: rng.uniform(-high, high, (count, width))


def imported(file, draw, play, flags="", note="", calibrates=True, tolerance=0.01):
    """`play` gives the actions of the file's own runtime, for the rows of one episode."""
    rng = np.random.default_rng(0)
    calibration, fresh = (
        draw(rng, count).astype("f4") for count in [CALIBRATION_ROWS, FRESH_ROWS]
    )
    np.savetxt(f"{file}.csv", fresh, "%.9g", ",")
    if calibrates:
        np.savetxt(f"{file}-calibration.csv", calibration, "%.9g", ",")
        flags += f" --calibration {file}-calibration.csv"
    actions = np.reshape(play(fresh), (len(fresh), -1)).astype(float).tolist()
    return {
        "file": file,
        "flags": flags,
        "says": note,
        "actions": actions,
        "tolerance": tolerance,
    }


def refused(file, cause, flags="--env Pendulum-v1"):
    return {
        "file": file,
        "flags": flags,
        "says": cause,
        "actions": None,
        "tolerance": 0,
    }


def main(cases):
    os.chdir(sys.argv[1])
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        found = list(cases())
    json.dump(found, sys.stdout)
