"""Writes the pickles that the fuzzer starts from into a folder: each kind that an agent's files hold."""

import io
import pickle
import sys
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import torch

folder = Path(sys.argv[1])
objects = [
    gymnasium.spaces.Box(-1.0, 1.0, (2, 3)),
    gymnasium.spaces.Dict(
        a=gymnasium.spaces.Discrete(3), b=gymnasium.spaces.MultiDiscrete([2, 300])
    ),
    {
        "mean": np.asfortranarray(np.eye(2, 3)),
        "clip": np.float32(10),
        "keys": {None, True, -70000},
    },
]
for protocol in range(2, 6):
    for index, value in enumerate(objects):
        (folder / f"seed-{protocol}-{index}").write_bytes(pickle.dumps(value, protocol))

weights = torch.nn.Sequential(
    torch.nn.Conv2d(1, 2, 2), torch.nn.Linear(2, 2).double()
).state_dict()
torch.save(weights, folder / "seed-legacy", _use_new_zipfile_serialization=False)
saved = io.BytesIO()
torch.save(weights, saved)
(folder / "seed-zipped").write_bytes(zipfile.ZipFile(saved).read("archive/data.pkl"))
