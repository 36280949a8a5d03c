"""Checks an ONNX file, runs it in onnxruntime, and prints its `action` and its `output` as JSON.

Usage: picture_outputs.py MODEL OBSERVATIONS.csv
"""

import json
import sys

import numpy
import onnx
import onnxruntime


def main():
    path, observations = sys.argv[1:]
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    batch = numpy.loadtxt(observations, dtype=numpy.float32, delimiter=",")
    results = session.run(["action", "output"], {"observation": batch})
    json.dump([result.ravel().tolist() for result in results], sys.stdout)


if __name__ == "__main__":
    main()
