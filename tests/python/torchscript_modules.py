"""Saves TorchScript modules as robotics libraries do, and files that are something else."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import torch
from import_cases import imported, main, refused, uniform
from torch import nn

TRUSTED = "--python ./python"


def actor(inputs):
    return nn.Sequential(
        nn.Linear(inputs, 24), nn.LayerNorm(24), nn.ELU(), nn.Linear(24, 3)
    )


class Remembering(nn.Module):
    """Keeps its state in buffers, which start from learned values."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.LSTM(5, 8), actor(8)
        self.register_buffer("start", torch.rand(1, 1, 8))
        self.register_buffer("hidden", torch.ones(1, 1, 8))
        self.register_buffer("cell", torch.ones(1, 1, 8))

    def forward(self, x):
        out, (hidden, cell) = self.memory(x.unsqueeze(0), (self.hidden, self.cell))
        self.hidden[:] = hidden
        self.cell[:] = cell
        return self.actor(out.squeeze(0))

    @torch.jit.export
    def reset_memory(self):
        self.hidden[:] = self.start
        self.cell[:] = 0.0


class Recalling(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = actor(5 + 3)
        self.register_buffer("last_action", torch.zeros(1, 3))

    def forward(self, x):
        action = self.actor(torch.cat([x, self.last_action], 1)).tanh()
        self.last_action[:] = action
        return action


class WithHistory(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.actor = nn.Conv1d(4, 2, 3), actor(4 + 6)

    def forward(self, observation, history):
        latent = self.encoder(history.transpose(1, 2)).flatten(1).tanh()
        return self.actor(torch.cat([observation, latent], 1))


def play(module, *shapes):
    def act(row):
        parts = torch.tensor(row).split([int(np.prod(shape)) for shape in shapes])
        return module(*[part.view(shape) for part, shape in zip(parts, shapes)]).numpy()

    return lambda rows: [act(row) for row in rows]


def modules():
    plain = actor(7).eval()
    torch.jit.trace(plain, torch.zeros(1, 7)).save("traced.pt")
    yield imported("traced.pt", uniform(7), play(plain, (1, 7)), TRUSTED, "[[1, 7]]")
    yield refused("traced.pt", "loading one can run any code")

    remembering = Remembering().eval()
    torch.jit.script(remembering).save("remembering.pt")
    remembering.reset_memory()
    yield imported("remembering.pt", uniform(5), play(remembering, (1, 5)), TRUSTED)

    recalling = Recalling().eval()
    torch.jit.script(recalling).save("recalling.pt")
    yield imported(
        "recalling.pt", uniform(5), play(recalling, (1, 5)), f"{TRUSTED} --state none"
    )

    history = WithHistory().eval()
    torch.jit.script(history).save("history.jit")
    flags = f"{TRUSTED} --input-shape 1x4,1x5x4"
    yield imported("history.jit", uniform(24), play(history, (1, 4), (1, 5, 4)), flags)
    yield refused(
        "history.jit", "pass --input-shape", f"{TRUSTED} --calibration history.jit.csv"
    )


def other_files():
    weights = actor(3).state_dict()
    torch.save(weights, "checkpoint.pt")
    torch.save(weights, "old.pth", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile("baselines.zip", "w") as archive:
        for name in ["data", "parameter_list", "parameters"]:
            archive.writestr(name, "{}")
    np.save("weights.npy", np.zeros(3))
    Path("agent.pkl").write_bytes(pickle.dumps({"weights": [1.0]}))
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    os.mkdir("saved")
    Path("saved/saved_model.pb").touch()
    for file, what in [
        ("checkpoint.pt", "a bare PyTorch checkpoint"),
        ("old.pth", "a bare PyTorch checkpoint"),
        ("baselines.zip", "first Stable Baselines, for TensorFlow"),
        ("weights.npy", "a NumPy array"),
        ("agent.pkl", "a Python pickle"),
        ("pointer.onnx", "git lfs pull"),
        ("saved", "a TensorFlow SavedModel"),
        ("lander.policy", "a .policy file already"),
    ]:
        yield refused(file, what)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    main(lambda: [*modules(), *other_files()])
