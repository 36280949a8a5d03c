"""Exports recurrent PyTorch networks, and prints each one's actions for the episode in fresh.csv.

With an argument, it prints what onnxruntime makes of that export of ours instead.
"""

import contextlib
import json
import sys
import warnings

import numpy
import onnxruntime
import torch
from torch import nn

EPISODE = numpy.loadtxt("fresh.csv", delimiter=",", dtype=numpy.float32)
UNITS = 10


class Network(nn.Module):
    def __init__(self, core, front=True, batch_first=False, changes=(None, None)):
        super().__init__()
        self.front = (
            nn.Sequential(nn.LazyLinear(core.input_size), nn.Tanh()) if front else None
        )
        self.core, self.head = core, nn.LazyLinear(2)
        self.axis = int(batch_first)
        self.before, self.after = (change or nn.Identity() for change in changes)

    def forward(self, observation, *state):
        values = self.front(observation) if self.front else (observation - 0.5) / 2
        state = state if state[1:] else self.before(state[0])
        outputs, state = self.core(values.unsqueeze(self.axis), state)
        after = state if isinstance(state, tuple) else (self.after(state),)
        return self.head(outputs.squeeze(self.axis)), *after

    def blank(self):
        layers = self.core.num_layers * (1 + self.core.bidirectional)
        return [
            torch.zeros(layers, 1, UNITS)
            for _ in range(1 + isinstance(self.core, nn.LSTM))
        ]


def export(name, network):
    state, actions = network.blank(), []
    with torch.no_grad():
        for row in EPISODE:
            action, *state = network(torch.tensor(row)[None], *state)
            actions += action[0].tolist()
    example = (torch.zeros(1, EPISODE.shape[1]), *network.blank())
    # A state that is changed on its way out could be taken for the action.
    names = None if isinstance(network.after, nn.Identity) else ["action"]
    torch.onnx.export(
        network.eval(), example, f"{name}.onnx", output_names=names, dynamo=False
    )
    return actions


def networks():
    torch.manual_seed(0)
    all_of_them = {
        "gru": Network(nn.GRU(8, UNITS)),
        "lstm": Network(nn.LSTM(8, UNITS, batch_first=True), batch_first=True),
        "stacked": Network(nn.LSTM(EPISODE.shape[1], UNITS, num_layers=2), front=False),
        "unbiased": Network(nn.GRU(8, UNITS, num_layers=2, bias=False)),
        "fading": Network(nn.GRU(8, UNITS), changes=(lambda state: state * 0.5, None)),
        "bent_before": Network(nn.GRU(8, UNITS), changes=(torch.relu, None)),
        "bent_after": Network(nn.GRU(8, UNITS), changes=(None, torch.relu)),
        "both_ways": Network(nn.GRU(8, UNITS, bidirectional=True)),
    }
    actions = {name: export(name, network) for name, network in all_of_them.items()}
    lstm = all_of_them["lstm"]
    names = {
        "input_names": ["obs", "h", "c"],
        "output_names": ["action", "h_next", "c_next"],
    }
    torch.onnx.export(
        lstm,
        (torch.zeros(1, EPISODE.shape[1]), *lstm.blank()),
        "stated.onnx",
        dynamo=False,
        **names,
    )
    return actions


def replay(path):
    session, actions = onnxruntime.InferenceSession(path), []
    memory = numpy.zeros((2, session.get_inputs()[1].shape[1]), numpy.float32)
    for row in EPISODE:
        inputs = {"observation": numpy.stack([-row, row]), "memory": memory}
        action, memory = session.run(["action", "next_memory"], inputs)
        actions += action[1].tolist()
    return actions


warnings.simplefilter("ignore")
with contextlib.redirect_stdout(sys.stderr):
    results = replay(sys.argv[1]) if sys.argv[1:] else networks()
print(json.dumps(results))
