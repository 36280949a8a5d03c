"""Exports the patterns that published policies have: states, samples, clocks, and mixed inputs and actions."""

import numpy as np
import onnxruntime
import torch
from import_cases import imported, main, refused, uniform
from onnxruntime import quantization
from torch import nn


class Function(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*inputs)


def mlp(inputs, outputs):
    net = nn.Sequential(nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, outputs))
    net[2].weight.data *= 4
    net[2].bias.data *= 0
    return net


def export(file, function, parts, inputs, outputs):
    """`inputs` gives the shape of each input by its name."""
    example = tuple(torch.zeros(shape) for shape in inputs.values())
    module = Function(function, *parts).eval()
    torch.onnx.export(
        module,
        example,
        file,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=17,
        dynamo=False,
    )
    return file


def each(function):
    return lambda rows: function(torch.tensor(rows)).numpy()


def episode(step, state):
    """`step` takes a row, the state and the row's index, and gives the action and the next state."""

    def play(rows):
        actions, own = [], state
        for index, row in enumerate(torch.tensor(rows)):
            action, own = step(row[None], own, index)
            actions.append(action.numpy())
        return actions

    return play


def states():
    net = mlp(12, 2)

    def shifting(obs, buffer):
        buffer = torch.cat([buffer[:, 4:], obs], 1)
        return net(buffer), buffer

    file = export(
        "buffer.onnx", shifting, [net], {"obs": (1, 4), "a": (1, 12)}, ["action", "b"]
    )
    play = episode(lambda obs, buffer, _: shifting(obs, buffer), torch.zeros(1, 12))
    yield imported(file, uniform(4), play)
    file = export(
        "stated.onnx", shifting, [net], {"obs": (1, 4), "a": (1, 12)}, ["action", "b"]
    )
    yield imported(file, uniform(4), play, "--state a=b")
    file = export(
        "stateless.onnx",
        shifting,
        [net],
        {"obs": (1, 4), "a": (1, 12)},
        ["action", "b"],
    )
    yield imported(
        file,
        uniform(16),
        each(lambda x: shifting(x[:, :4], x[:, 4:])[0]),
        "--state none",
    )
    yield refused(file, "has no output `c`", "--state a=c --env Pendulum-v1")

    cell, head, start = nn.GRUCell(4, 6), mlp(6, 2), torch.randn(1, 6) / 2

    def resetting(obs, state, is_first):
        state = cell(obs, state * (1 - is_first) + start * is_first)
        return head(state), state

    inputs = {"obs": (1, 4), "state_in": (1, 6), "is_first": (1, 1)}
    file = export(
        "learned_start.onnx", resetting, [cell, head], inputs, ["action", "state_out"]
    )
    yield imported(
        file,
        uniform(4),
        episode(
            lambda obs, state, index: resetting(obs, state, float(index == 0)),
            0 * start,
        ),
    )


def doubtful_states():
    cell, head = nn.LSTMCell(4, 6), mlp(6, 2)

    def remembering(obs, *state):
        state = cell(obs, state)
        return head(state[0]), *state

    inputs = {"obs": (1, 4), "a": (1, 6), "b": (1, 6)}
    file = export(
        "unnamed.onnx",
        remembering,
        [cell, head],
        inputs,
        ["output_0", "output_1", "output_2"],
    )

    def step(obs, state, _):
        action, *state = remembering(obs, *state)
        return action, state

    yield imported(file, uniform(4), episode(step, [torch.zeros(1, 6)] * 2))

    net = mlp(4 + 4, 2)

    def recalling(past, obs):
        action = net(torch.cat([obs, past], 1)).tanh()
        return action, torch.cat([past[:, 2:], action / 4], 1)

    inputs = {"action_history_in": (1, 4), "obs": (1, 4)}
    file = export(
        "past_actions.onnx", recalling, [net], inputs, ["output", "action_history_out"]
    )
    yield imported(
        file,
        uniform(4),
        episode(lambda obs, past, _: recalling(past, obs), torch.zeros(1, 4)),
    )

    estimator, actor = mlp(7, 3), mlp(7, 2)

    def estimating(obs, command):
        speed = estimator(torch.cat([obs, command], 1))
        return actor(torch.cat([obs, speed], 1)), speed

    file = export(
        "command.onnx",
        estimating,
        [estimator, actor],
        {"obs": (1, 4), "command": (1, 3)},
        ["action", "output_1"],
    )
    yield imported(file, uniform(7), each(lambda x: estimating(x[:, :4], x[:, 4:])[0]))


def samples():
    net = mlp(5, 7)

    def choose(choice):
        return lambda obs: torch.cat(
            [choice(logits) for logits in net(obs).split([3, 4], 1)], 1
        )

    best = each(choose(lambda logits: logits.argmax(1, keepdim=True)))
    draws = {
        "multinomial": lambda logits: torch.multinomial(logits.softmax(1), 1),
        "gumbel": lambda logits: (
            logits - (-torch.rand_like(logits).log()).log()
        ).argmax(1, keepdim=True),
    }
    for name, draw in draws.items():
        file = export(f"{name}.onnx", choose(draw), [net], {"obs": (1, 5)}, ["action"])
        yield imported(file, uniform(5), best, note="likeliest")

    def gaussian(obs, noise=torch.randn_like):
        mean, log_std = net(obs)[:, :6].chunk(2, 1)
        return (mean + log_std.exp() * noise(mean)).tanh()

    file = export("gaussian.onnx", gaussian, [net], {"obs": (1, 5)}, ["action"])
    yield imported(
        file, uniform(5), each(lambda obs: gaussian(obs, torch.zeros_like)), note="mean"
    )

    def with_deviation(obs):
        return gaussian(obs), net(obs)[:, 3:6]

    file = export(
        "deviation.onnx",
        with_deviation,
        [net],
        {"obs": (1, 5)},
        ["output_0", "output_1"],
    )
    yield refused(file, "not clear which output")

    def expecting(obs):
        return (
            (net(obs)[:, :6].view(1, 2, 3).softmax(2) * torch.arange(3.0))
            .sum(2)
            .argmax(1)
        )

    yield refused(
        export("c51.onnx", expecting, [net], {"obs": (1, 5)}, ["action"]),
        "at the Mul node",
    )

    def mixed(obs):
        values, logits = net(obs).split([3, 4], 1)
        return values.clamp(-3, 3) / 3, logits.argmax(1, keepdim=True)

    file = export(
        "mixed.onnx",
        mixed,
        [net],
        {"obs": (1, 5)},
        ["continuous_actions", "discrete_actions"],
    )
    yield imported(file, uniform(5), each(lambda obs: torch.cat(mixed(obs), 1)))


def inputs():
    eye, net = (
        nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Flatten()),
        mlp(36 + 3, 2),
    )

    def seeing(vector, picture):
        return net(torch.cat([eye(picture / 255), vector], 1))

    file = export(
        "camera.onnx",
        seeing,
        [eye, net],
        {"speed": (1, 3), "camera": (1, 1, 8, 8)},
        ["action"],
    )

    def draw(rng, count):
        return np.hstack([uniform(3)(rng, count), rng.integers(0, 256, (count, 64))])

    yield imported(
        file, draw, each(lambda x: seeing(x[:, :3], x[:, 3:].reshape(-1, 1, 8, 8)))
    )

    walker = mlp(5, 2)

    def gait(x):
        phase = 2 * torch.pi * x[:, :1] / 0.4
        return walker(torch.cat([phase.sin(), phase.cos(), x[:, 1:]], 1))

    def timed(rng, count):
        return np.hstack([rng.uniform(0, 200, (count, 1)), uniform(3)(rng, count)])

    yield imported(
        export("clock.onnx", gait, [walker], {"obs": (1, 4)}, ["action"]),
        timed,
        each(gait),
    )

    mean, deviation = (
        torch.tensor([1.0, -20, 0.01, 5, 300]),
        torch.tensor([0.1, 4, 0.02, 1, 50]),
    )

    def normalized(obs):
        return walker(((obs - mean) / deviation).clamp(-5, 5))

    def normal(rng, count):
        return rng.normal(mean, deviation, (count, 5))

    file = export("normalized.onnx", normalized, [walker], {"obs": (1, 5)}, ["action"])
    yield imported(
        file,
        normal,
        each(normalized),
        note="drawn from the normaliser",
        calibrates=False,
    )
    plain = export("plain.onnx", walker, [walker], {"obs": (1, 5)}, ["action"])
    yield refused(plain, "pass --env, --calibration or both", "")


def quantized():
    class Rows(quantization.CalibrationDataReader):
        def __init__(self):
            self.rows = iter(uniform(5)(np.random.default_rng(1), 2000).astype("f4"))

        def get_next(self):
            return next(({"obs": row[None]} for row in self.rows), None)

    # With all 8 bits, onnxruntime's own sums overflow on processors without VNNI.
    narrow = {"reduce_range": True}
    quantization.quantize_static(
        "plain.onnx", "qdq.onnx", Rows(), per_channel=True, **narrow
    )
    quantization.quantize_static(
        "plain.onnx",
        "operators.onnx",
        Rows(),
        quantization.QuantFormat.QOperator,
        **narrow,
    )
    quantization.quantize_dynamic("plain.onnx", "dynamic.onnx", **narrow)
    for file in ["qdq.onnx", "operators.onnx", "dynamic.onnx"]:
        session = onnxruntime.InferenceSession(file)

        def play(rows, session=session):
            return [session.run(None, {"obs": row[None]})[0] for row in rows]

        # onnxruntime rounds each layer to 8 bits, which the import does not.
        yield imported(file, uniform(5), play, note="already quantized", tolerance=0.02)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    main(lambda: [*states(), *doubtful_states(), *samples(), *inputs(), *quantized()])
