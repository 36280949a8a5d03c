"""Steps MuJoCo's own batch with random controls and no task, and prints the steps per second.

Usage: bare_mujoco.py MODEL COPIES STEPS THREADS
"""

import sys
import time

import mujoco
import numpy
from mujoco.batch import Batch

# The Furuta example's task has as many.
SUBSTEPS = 10

if __name__ == "__main__":
    copies, steps, threads = map(int, sys.argv[2:])
    batch = Batch(mujoco.MjModel.from_xml_path(sys.argv[1]), copies, threads)
    controls, sensors = batch.bind("ctrl"), batch.bind("sensordata")
    low, high = batch.model.actuator_ctrlrange.T
    drawn = numpy.random.default_rng(0).uniform(low, high, (steps, *controls.shape))
    start = time.perf_counter()
    for actions in drawn:
        controls[:] = actions
        batch.step(nstep=SUBSTEPS)
    print(copies * steps / (time.perf_counter() - start))
