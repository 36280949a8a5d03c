"""Reads what a run has stored."""

import json
from pathlib import Path

import numpy


def latest(run):
    return max(Path(run).glob("checkpoints/step-*.safetensors"))


def steps_of(run):
    return int(latest(run).stem.removeprefix("step-"))


def tensor(run, name):
    contents = latest(run).read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    first, last = json.loads(contents[8:end])[name]["data_offsets"]
    return numpy.frombuffer(contents[end + first : end + last], numpy.float32)
