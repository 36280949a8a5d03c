"""Exports seeded random graphs with both of PyTorch's exporters.

For each seed it writes `SEED-calibration.csv`, `SEED-fresh.csv` and the two ONNX files. It prints each
file's operators, and onnxruntime's actions on both sets of rows, with any state fed back.

Usage: random_graphs.py FOLDER FIRST_SEED COUNT
"""

import contextlib
import json
import logging
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn
from torch.nn import functional

CALIBRATION_ROWS, FRESH_ROWS = 2000, 300
ACTIVATIONS = [
    nn.ReLU,
    nn.Tanh,
    nn.ELU,
    nn.SiLU,
    nn.Sigmoid,
    nn.GELU,
    nn.LeakyReLU,
    nn.Softplus,
    nn.Softsign,
    nn.Identity,
]


class Graph(nn.Module):
    """Each step reads some earlier values and gives one more. The action reads all that no step does."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.rng = rng = random.Random(seed)
        self.parts, self.steps, self.unread, self.next_states = (
            nn.ModuleList(),
            [],
            set(),
            [],
        )
        self.observed = [(rng.randint(3, 12),) for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.4:
            self.observed.insert(
                0, (rng.randint(1, 3), rng.randint(4, 7), rng.randint(4, 7))
            )
        self.cell = rng.choice([None, None, None, gru, lstm, gated])
        units = rng.randint(3, 8)
        states = [(units,)] * {None: 0, lstm: 2}.get(self.cell, 1)
        self.shapes = self.observed + states
        self.values = [2 * torch.rand(64, *shape) - 1 for shape in self.shapes]
        self.unread = set(range(len(self.observed)))
        # A state is out of the other steps' reach until its cell has run.
        self.states = list(range(len(self.observed), len(self.shapes)))
        self.vector()
        count = rng.randint(3, 8)
        for step in range(count):
            if self.cell and step == count // 2:
                self.next_states = self.cell(self, self.vector(), *self.states)
            kind = (
                IMAGE_STEPS if self.of_rank(4) and rng.random() < 0.5 else VECTOR_STEPS
            )
            rng.choice(kind)(self)
        ends = [self.add(lambda x: x.flatten(1), end) for end in sorted(self.unread)]
        self.action = self.linear(
            self.add(lambda *x: torch.cat(x, 1), *ends), rng.randint(1, 4)
        )

    def forward(self, *inputs):
        values = list(inputs)
        for function, operands in self.steps:
            values.append(function(*[values[operand] for operand in operands]))
        return tuple(values[value] for value in [self.action, *self.next_states])

    def add(self, function, *operands):
        self.steps.append((function, operands))
        self.values.append(function(*[self.values[operand] for operand in operands]))
        self.unread -= set(operands)
        self.unread.add(len(self.values) - 1)
        return len(self.values) - 1

    def part(self, module):
        """Keeps a module, with gains and biases that differ from channel to channel."""
        for values in [*module.parameters(), *module.buffers()]:
            if values.is_floating_point():
                values.data *= (
                    1.7 if values.dim() > 1 else 0.6 + 0.8 * torch.rand_like(values)
                )
        for name, values in module.named_parameters():
            if "bias" in name:
                values.data += 0.2 * torch.randn_like(values)
        self.parts.append(module.eval())
        return module

    def of_rank(self, rank):
        found = [
            index for index, value in enumerate(self.values) if value.dim() == rank
        ]
        return [index for index in found if index not in self.states]

    def pick(self, rank):
        return self.rng.choice(self.of_rank(rank)[-4:])

    def width(self, value):
        return self.values[value].shape[1]

    def linear(self, value, width):
        return self.add(self.part(nn.Linear(self.width(value), width)), value)

    def activated(self, value):
        return self.add(self.part(self.rng.choice(ACTIVATIONS)()), value)

    def vector(self, width=None, least=1):
        """Returns a vector of this width: one that there is, or else a new layer's."""
        fitting = [
            v
            for v in self.of_rank(2)
            if width in (None, self.width(v)) and self.width(v) >= least
        ]
        if len(self.steps) > 0 and fitting and self.rng.random() < 0.6:
            return self.rng.choice(fitting[-4:])
        return self.activated(
            self.linear(self.pick(2), width or self.rng.randint(max(least, 6), 24))
        )

    def spread(self):
        """Returns a vector that is never near zero as a whole, where any norm is steep."""
        return self.linear(self.vector(), self.rng.randint(8, 24))


def gru(g, value, state):
    return [g.add(g.part(nn.GRUCell(g.width(value), g.width(state))), value, state)]


def lstm(g, value, output, memory):
    cell = g.part(nn.LSTMCell(g.width(value), g.width(output)))
    both = g.add(lambda x, h, c: torch.cat(cell(x, (h, c)), 1), value, output, memory)
    return [g.add(lambda x, half=half: x.chunk(2, 1)[half], both) for half in range(2)]


def gated(g, value, state):
    both = g.add(lambda x, h: torch.cat([x, h], 1), value, state)
    gate, new = (g.linear(both, g.width(state)) for _ in range(2))
    return [
        g.add(
            lambda z, n, h: z.sigmoid() * h + (1 - z.sigmoid()) * n.tanh(),
            gate,
            new,
            state,
        )
    ]


def layer_norm(g):
    value = g.spread()
    g.activated(
        g.add(
            g.part(
                nn.LayerNorm(g.width(value), elementwise_affine=g.rng.random() < 0.8)
            ),
            value,
        )
    )


def spelled_layer_norm(g):
    def norm(x):
        centred = x - x.mean(-1, keepdim=True)
        return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()

    g.add(norm, g.spread())


def rms_norm(g):
    value = g.spread()
    gains = g.part(nn.RMSNorm(g.width(value)))
    g.add(
        lambda x: x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * gains.weight,
        value,
    )


def l2_norm(g):
    g.add(
        g.rng.choice(
            [functional.normalize, lambda x: x / x.norm(dim=-1, keepdim=True)]
        ),
        g.spread(),
    )


def pairwise(g):
    first = g.vector()
    combine = g.rng.choice(
        [torch.add, torch.sub, torch.mul, torch.mul, lambda a, b: a * b.sigmoid()]
    )
    g.add(combine, first, g.vector(g.width(first)))


def broadcast_product(g):
    g.add(torch.mul, g.vector(), g.linear(g.vector(), 1))


def wave(g):
    function, rate = g.rng.choice([torch.sin, torch.cos]), g.rng.uniform(0.5, 4)
    g.add(lambda x: function(rate * x + 0.3), g.vector())


def scale(g):
    value = g.vector()
    gain, shift = (torch.randn(g.width(value)) for _ in range(2))
    g.add(
        g.rng.choice(
            [
                lambda x: x * gain + shift,
                lambda x: 0.5 - x / 3,
                lambda x: x.clamp(-0.6, 0.8),
            ]
        ),
        value,
    )


def per_channel(g, rank=2):
    value = g.pick(rank)
    norm = nn.BatchNorm1d if rank == 2 else nn.BatchNorm2d
    g.add(g.part(g.rng.choice([nn.PReLU, nn.PReLU, norm])(g.width(value))), value)


def join(g):
    g.add(lambda *x: torch.cat(x, 1), g.vector(), g.vector())


def rearrange(g):
    value = g.vector(least=4)
    chosen = g.rng.choices(range(g.width(value)), k=3)
    moves = [
        lambda x: x[:, 1:-1],
        lambda x: x[:, ::2],
        lambda x: x[:, chosen],
        lambda x: x.flip(1),
        lambda x: x.roll(1, 1),
        lambda x: x.split([1, x.shape[1] - 1], 1)[1],
        lambda x: functional.pad(x, (2, 1)),
    ]
    g.add(g.rng.choice(moves), value)


def convolve_1d(g):
    channels, length = g.rng.choice([1, 2, 4]), g.rng.randint(5, 8)
    groups, stride, padding = (
        g.rng.choice([1, channels]),
        g.rng.randint(1, 2),
        g.rng.randint(0, 1),
    )
    layer = g.part(
        nn.Conv1d(channels, 4, 3, stride, padding, g.rng.randint(1, 2), groups)
    )
    views = [
        lambda x: x.view(-1, channels, length),
        lambda x: x.view(-1, length, channels).transpose(1, 2),
    ]
    view = g.rng.choice(views)
    g.add(lambda x: layer(view(x)).relu().flatten(1), g.vector(channels * length))


def unflatten(g):
    g.add(lambda x: x.view(-1, 2, 3, 4), g.vector(24))


def convolve(g):
    value = g.pick(4)
    channels = g.width(value)
    groups = g.rng.choice([1, channels, 2 - channels % 2])
    kernel = g.rng.choice([1, 3, (1, 3)])
    padding = {1: 0, 3: 1, (1, 3): (0, 1)}[kernel]
    outputs = groups * g.rng.randint(1, max(2, 6 // groups))
    layer = nn.Conv2d(
        channels, outputs, kernel, g.rng.randint(1, 2), padding, groups=groups
    )
    g.activated(g.add(g.part(layer), value))


def upsample(g):
    value = g.pick(4)
    if g.values[value][0].numel() < 200:
        g.add(g.part(nn.ConvTranspose2d(g.width(value), 2, 2, 2)), value)


def pad(g):
    value = g.pick(4)
    modes = ["constant", "replicate"] + ["reflect"] * (
        min(g.values[value].shape[2:]) > 1
    )
    mode, sides = g.rng.choice(modes), [g.rng.randint(0, 1) for _ in range(4)]
    g.add(lambda x: functional.pad(x, sides, mode), value)


def pool(g):
    pools = [
        nn.MaxPool2d(3, 2, 1),
        nn.AvgPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(1),
        lambda x: x.mean((2, 3)),
    ]
    g.add(g.rng.choice(pools), g.pick(4))


def residual(g):
    value = g.pick(4)
    branch = g.activated(
        g.add(g.part(nn.Conv2d(g.width(value), g.width(value), 3, 1, 1)), value)
    )
    g.add(
        g.rng.choice([torch.add, torch.mul, lambda *x: torch.cat(x, 1)]), value, branch
    )


def modulate(g):
    value, combine = g.pick(4), g.rng.choice([torch.add, torch.mul])
    g.add(
        lambda x, each: combine(x, each[:, :, None, None]),
        value,
        g.vector(g.width(value)),
    )


def norm_of_pixels(g):
    value = g.pick(4)
    layer, norm = g.part(nn.Conv2d(g.width(value), 8, 1)), g.part(nn.LayerNorm(8))
    g.add(lambda x: norm(layer(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2), value)


def flatten(g):
    views = [lambda x: x.flatten(1), lambda x: x.permute(0, 2, 3, 1).flatten(1)]
    g.linear(g.add(g.rng.choice(views), g.pick(4)), 8)


VECTOR_STEPS = [
    Graph.vector,
    layer_norm,
    spelled_layer_norm,
    rms_norm,
    l2_norm,
    pairwise,
    pairwise,
    broadcast_product,
    wave,
    scale,
    per_channel,
    join,
    rearrange,
    convolve_1d,
    unflatten,
]
IMAGE_STEPS = [
    convolve,
    convolve,
    convolve,
    upsample,
    pad,
    pool,
    residual,
    modulate,
    norm_of_pixels,
    flatten,
    lambda g: per_channel(g, 4),
]


def export(graph, path, is_dynamo):
    states = [f"state_{index}" for index in range(len(graph.states))]
    names = [f"obs_{index}" for index in range(len(graph.observed))]
    # The newer exporter prints its progress.
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(
            graph,
            tuple(torch.zeros(1, *shape) for shape in graph.shapes),
            path,
            input_names=names + [f"{state}_in" for state in states],
            output_names=["action"] + [f"{state}_out" for state in states],
            opset_version=18 if is_dynamo else graph.rng.choice([13, 17]),
            dynamo=is_dynamo,
            **({"external_data": False, "verbose": False} if is_dynamo else {}),
        )


def play(graph, path, rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [given.name for given in session.get_inputs()]
    ends = np.cumsum([np.prod(shape) for shape in graph.observed])
    states = [np.zeros((1, *graph.shapes[state]), "f4") for state in graph.states]
    actions = []
    for row in rows:
        parts = [
            part.reshape(1, *shape)
            for part, shape in zip(np.split(row, ends), graph.observed)
        ]
        action, *states = session.run(
            None, dict(zip(names, parts + states, strict=True))
        )
        actions.append(action.ravel().tolist())
    return actions


def cases(folder, seed):
    graph = Graph(seed).eval()
    width = sum(int(np.prod(shape)) for shape in graph.observed)
    draw = np.random.default_rng(seed).uniform
    sets = {"calibration": CALIBRATION_ROWS, "fresh": FRESH_ROWS}
    rows = {
        name: draw(-1, 1, (count, width)).astype("f4") for name, count in sets.items()
    }
    for name, own in rows.items():
        np.savetxt(folder / f"{seed}-{name}.csv", own, "%.8g", ",")
    for is_dynamo in [False, True]:
        path = folder / f"{seed}-{'dynamo' if is_dynamo else 'script'}.onnx"
        export(graph, path, is_dynamo)
        operators = sorted({node.op_type for node in onnx.load(path).graph.node})
        actions = {name: play(graph, path, own) for name, own in rows.items()}
        yield {"seed": seed, "file": path.name, "operators": operators, **actions}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    first, count = map(int, sys.argv[2:])
    found = [
        case
        for seed in range(first, first + count)
        for case in cases(Path(sys.argv[1]), seed)
    ]
    json.dump(found, sys.stdout)
