"""Prints the nanoseconds that one action of the lander takes from Python, as JSON.

The callers take turns, and each gets its input in the form that it takes fastest.
"""

import json
import statistics
import timeit
from pathlib import Path

import numpy
import onnxruntime
import policy_toolkit as pt

MODELS = Path(__file__).parents[2] / "models"
CALLS, ROUNDS = 5000, 31


def main():
    observation = numpy.array([0.1, 0.6, -0.2, -0.5, 0.1, 0.1, 0, 0], numpy.float32)
    policy = pt.load(MODELS / "LunarLander-v2.policy")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODELS / "LunarLander-v2.onnx", options)
    inputs, outputs = {"observation": observation[None]}, ["action"]
    binding = session.io_binding()
    binding.bind_cpu_input("observation", inputs["observation"])
    binding.bind_output("action")
    calls = {
        "`policy.act`": lambda: policy.act(observation),
        "onnxruntime's `run`": lambda: session.run(outputs, inputs),
        "Its `run_with_iobinding`, with no input bound and no output read": lambda: (
            session.run_with_iobinding(binding)
        ),
    }
    rounds = [
        [timeit.timeit(call, number=CALLS) / CALLS * 1e9 for call in calls.values()]
        for _ in range(ROUNDS)
    ]
    print(json.dumps(list(zip(calls, map(statistics.median, zip(*rounds))))))


if __name__ == "__main__":
    main()
